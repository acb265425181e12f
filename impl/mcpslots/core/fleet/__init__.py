"""One budget for several daemons, kept in etcd.

A daemon that wants a slot writes a *claim*. etcd numbers its writes, so the claims form one line
that all daemons see in the same order (`ledger`). The first claims in the line, as many as the cap,
hold the slots, and the rest wait. Nobody can get ahead of a claim, so a daemon that has once seen
its claim among the first may rely on that, however old its news is. Daemons that ask at the same
moment need no second try.

Claims hang on their daemon's lease, and vanish with it. The daemon's servers must have ended by
then, and its own clock tells it when (`member`). The scheduler's slots are granted and revoked by
what the member knows (`scheduler`).
"""
