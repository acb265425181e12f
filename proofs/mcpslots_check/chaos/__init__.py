"""Runs the whole daemon on a simulated host, with faults that are drawn from a seed."""
