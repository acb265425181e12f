"""Gives a server the folder, the priority, the processors and the limits of its client.

A process without privileges can only give such things up. So the daemon cannot pass on more than
it has got from the client that started it.
"""

import errno
import os
import sys
from contextlib import suppress
from typing import Final

from mcpslots.core.heritage import Heritage

if sys.platform != "win32":
    import resource

# For lack of these, a server may fail. Terminals and editors differ in the other limits, and in
# how far above `_PLENTY` the counts lie.
_AMOUNTS: Final = {"CPU": "processor time", "FSIZE": "file size", "AS": "memory", "DATA": "memory"}
_COUNTS: Final = {"NOFILE": "open files", "NPROC": "processes"}
_PLENTY: Final = 4096


def take_all_allowed() -> None:
    """Free the user's daemon of the restrictions that it has inherited and may lift."""
    for name in _AMOUNTS:
        number = getattr(resource, f"RLIMIT_{name}")
        with suppress(ValueError, OSError):
            resource.setrlimit(number, (resource.getrlimit(number)[1],) * 2)
    if hasattr(os, "sched_setaffinity"):
        with suppress(OSError):
            os.sched_setaffinity(0, range(os.sysconf("SC_NPROCESSORS_CONF")))


def shortfall(heritage: Heritage) -> str | None:
    """Say what a server would lack if this process started it, if that is anything of weight."""
    if os.getpriority(os.PRIO_PROCESS, 0) > max(heritage.niceness or 0, 0):
        return "the daemon has a lower priority than its client"
    if heritage.processors and not os.sched_getaffinity(0).intersection(heritage.processors):
        return "the daemon may use none of its client's processors"
    wanted = {number: _amount(soft) for number, soft, _ in heritage.limits}
    for name, what in (_AMOUNTS | _COUNTS).items():
        number = getattr(resource, f"RLIMIT_{name}")
        most = _amount(resource.getrlimit(number)[1])
        if most < wanted.get(number, 0) and (name in _AMOUNTS or most < _PLENTY):
            return f"the daemon has a lower limit on {what} than its client"
    return None


def check_folder(path: str, heritage: Heritage) -> None:
    found = os.stat(path)
    if heritage.folder not in (None, (found.st_dev, found.st_ino)):
        cause = "it has been replaced since the client started; start the client again"
        raise OSError(errno.ESTALE, cause, path)


def assume(heritage: Heritage) -> None:
    """This runs in the child, which has entered its folder. It takes as much as it may."""
    check_folder(".", heritage)
    if heritage.niceness is not None:
        with suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, 0, heritage.niceness)
    if heritage.processors:
        os.sched_setaffinity(0, heritage.processors)
    for number, *wanted in heritage.limits:
        present = resource.getrlimit(number)
        soft, hard = (min(limit, present[1], key=_amount) for limit in wanted)
        if (soft, hard) != present:
            resource.setrlimit(number, (soft, hard))


def _amount(limit: int) -> int:
    return limit % 2**64  # On Linux, no limit is -1.
