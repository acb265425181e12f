"""A host on which nothing real is started and no time passes.

Each class has two sides. One is what `mcpslots.host.interface` promises to the daemon. The other
is for whoever plays the world: a program, a remote site or a client. That side learns at once what
the daemon does, and the daemon learns of its doings in a later turn of the clock.
"""
