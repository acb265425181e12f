"""Every decision of the pool and the daemon, as plain data and functions without I/O or a clock.

Start with `hub.py`. The state is a tree of dataclasses, so the checker can copy and compare it.
"""
