"""Generates the cases of the conformance suite. They are the same on every run."""
