"""Decides which processes start, wait and stop, under the budget. It knows no client or message."""
