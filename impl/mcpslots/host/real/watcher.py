"""Ends the servers' process groups when their owner dies, even by SIGKILL.

One `sh` per owner reads a pipe, on which each line lists all current groups. The pipe closes
when the owner is gone, and the watcher then kills the groups of the last line.
"""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Lock, get_ident

_SCRIPT = """
trap '' HUP INT TERM
while read -r line; do groups=$line; done
[ -n "$groups" ] && { kill -s TERM -- $groups; sleep 1; kill -s KILL -- $groups; }
"""


class Watcher:
    """Its process runs only while there is a group to watch."""

    def __init__(self) -> None:
        self._lock = Lock()  # pools may run on several threads
        self._groups: set[int] = set()
        self._shell: subprocess.Popen[bytes] | None = None
        self._spawning_thread: int | None = None
        # Descriptors that it keeps open, so that a lock on them lasts until the groups are dead.
        self.kept: tuple[int, ...] = ()

    def spawn(
        self, command: Sequence[str], cwd: Path, env: Mapping[str, str], umask: int = -1
    ) -> subprocess.Popen[bytes]:
        """Start a process with three pipes, as the leader of a new, watched group."""
        with self._lock:
            pipe = self._pipe()
            self._spawning_thread = get_ident()
            try:
                process = subprocess.Popen(
                    command,
                    cwd=cwd,
                    env=env,
                    umask=umask,
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    start_new_session=True,
                    # The child announces itself, so there is no moment at which it runs unwatched.
                    preexec_fn=lambda: os.write(pipe, self._line(os.getpid())),
                )
                self._groups.add(process.pid)
                return process
            finally:
                self._spawning_thread = None
                self._publish()

    def forget(self, group: int) -> None:
        with self._lock:
            self._groups.discard(group)
            self._publish()

    def disown(self) -> None:
        """In a fork of the owner, which must neither hold the pipe open nor kill these groups."""
        if self._spawning_thread == get_ident():
            return  # a server, which is about to announce itself
        if self._shell is not None and self._shell.stdin is not None:
            self._shell.stdin.close()
            self._shell.poll()  # finds it is no child of this process, so it is let go quietly
        self._lock, self._groups, self._shell = Lock(), set(), None
        self._spawning_thread = None

    def _line(self, *more: int) -> bytes:
        return b" ".join(b"-%d" % group for group in (*self._groups, *more)) + b"\n"

    def _publish(self) -> None:
        if self._groups:
            with suppress(OSError):  # the next change tries again
                os.write(self._pipe(), self._line())
        else:
            self._dismiss()

    def _pipe(self) -> int:
        if self._shell is None or self._shell.poll() is not None:
            self._dismiss()
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT, "mcpslots-watcher"],
                cwd="/",
                env={"PATH": os.environ.get("PATH", os.defpath)},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=self.kept,
                start_new_session=True,
            )
        assert self._shell.stdin is not None
        return self._shell.stdin.fileno()

    def _dismiss(self) -> None:
        if self._shell is not None:
            with self._shell as shell:
                shell.kill()
            self._shell = None


WATCHER = Watcher()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=WATCHER.disown)
