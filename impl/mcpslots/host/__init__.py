"""Carries out what the hub decides.

`runtime` and the links reach the world only through a `Host`, so they run unchanged on a simulated
one. `real` is the host of this machine.
"""
