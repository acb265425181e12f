"""A child process that can be ended with everything that it started."""

import os
import signal
import sys
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from subprocess import Popen

import psutil

KILL_ROUNDS = 100


class ProcessTree:
    """Descendants are known by their parent, their process group and a variable that they inherit.

    The variable finds those that left the group and lost their parent. `spawn` must start the
    process with the environment that it is given, and in a session of its own.
    """

    def __init__(
        self, spawn: Callable[[Mapping[str, str]], Popen[bytes]], environment: Mapping[str, str]
    ) -> None:
        self._mark = f"MCPSLOTS_TREE_{uuid.uuid4().hex.upper()}"
        self._older = set(psutil.pids())
        self._is_killed = False
        self.process = spawn({**environment, self._mark: "1"})
        self._known: set[psutil.Process] = set()
        with suppress(psutil.NoSuchProcess):  # Windows keeps no trace of one that has exited
            self._known.add(psutil.Process(self.process.pid))

    def members(self) -> set[psutil.Process]:
        """All that were ever seen, because an orphan can no longer be found from its parent."""
        visited: set[psutil.Process] = set()
        # Each call of `children` scans the process table, and the oldest covers most of the rest.
        for process in sorted(self._known, key=lambda process: process.pid):
            if process not in visited and is_alive(process):
                with suppress(psutil.Error):
                    visited.update(process.children(recursive=True))
        self._known |= visited
        return self._known

    def members_and_orphans(self) -> set[psutil.Process]:
        """Slower than `members`: it reads the environment of every new process on the machine."""
        for pid in set(psutil.pids()) - self._older:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if self._mark in process.environ():
                    self._known.add(process)
        return self.members()

    def kill(self) -> None:
        # Only once, because the group's number may later be someone else's.
        if self._is_killed:
            return
        self.members()
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        # Again and again, for whatever they started meanwhile.
        killed: set[psutil.Process] = set()
        for _ in range(KILL_ROUNDS):
            if not (left := self.members_and_orphans() - killed):
                break
            for process in left:
                with suppress(psutil.Error):
                    process.kill()
            killed |= left
        self.process.wait()
        self._is_killed = True


def status_of(process: psutil.Process) -> str:
    with suppress(psutil.NoSuchProcess):
        if process.is_running():  # and its number has not gone to another
            return process.status()
    return psutil.STATUS_DEAD


def is_alive(process: psutil.Process) -> bool:
    return status_of(process) not in (psutil.STATUS_DEAD, psutil.STATUS_ZOMBIE)
