"""The watcher's program for a daemon in a fleet. It also ends the servers at a deadline.

A shell has no steady clock, so this runs in a Python of its own, with the standard library alone.
Each line of its input has the deadline, and then all current groups as negative numbers.
"""

import os
import select
import signal
import time
from contextlib import suppress

# Linux's monotonic clock stands still while the machine sleeps, but etcd's lease runs on.
_CLOCK = "CLOCK_BOOTTIME" if hasattr(time, "CLOCK_BOOTTIME") else "CLOCK_MONOTONIC"
_LOOK_AGAIN = 0.1  # A wait does not count the machine's sleep either.
_GRACE = 1.0  # between SIGTERM and SIGKILL, once the daemon is gone


def uptime() -> float:
    """Seconds on a clock that never jumps, and that all processes of the machine have in common."""
    return time.clock_gettime(getattr(time, _CLOCK))


def _send(groups: set[int], number: int) -> None:
    for group in groups:
        with suppress(OSError):
            os.kill(group, number)


def _watch() -> None:
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    deadline, unread = 0.0, b""
    groups: set[int] = set()
    killed: set[int] = set()  # Each is killed once, since its id may be used again.
    while True:
        now = uptime()
        wait = max(0, min(deadline - now, _LOOK_AGAIN)) if groups - killed else None
        if select.select([0], [], [], wait)[0]:
            if not (data := os.read(0, 1 << 16)):
                break
            *lines, unread = (unread + data).split(b"\n")
            if lines:
                first, *others = lines[-1].split()
                deadline, groups = float(first), set(map(int, others))
                killed &= groups
        elif now >= deadline:
            _send(groups - killed, signal.SIGKILL)
            killed = groups.copy()
    if groups := groups - killed:
        _send(groups, signal.SIGTERM)
        time.sleep(max(0, min(deadline - uptime(), _GRACE)))
        _send(groups, signal.SIGKILL)


if __name__ == "__main__":
    _watch()
