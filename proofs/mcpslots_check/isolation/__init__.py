"""Checks the real hub against the model in which every client has a private server."""
