"""The ways in: each turns bytes or Python calls into the hub's events, and its effects back."""
