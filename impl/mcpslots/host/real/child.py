"""A server's process together with everything that it starts, on the asyncio loop."""

import asyncio
import errno
import os
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final

from mcpslots.core.heritage import FROM_DAEMON, Heritage
from mcpslots.host.interface import ChildListener
from mcpslots.host.real.watcher import WATCHER

CHUNK: Final = 64 * 1024
# This is enough to empty the largest pipe. A helper that goes on writing must not keep us reading.
CHUNKS_AFTER_EXIT: Final = 16


class ProcessGroup:
    def __init__(
        self,
        command: Sequence[str],
        folder: str,
        env: Mapping[str, str],
        listener: ChildListener,
        heritage: Heritage = FROM_DAEMON,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._listener = listener
        self._leader = leader = WATCHER.spawn(command, Path(folder), env, heritage)
        assert leader.stdin and leader.stdout and leader.stderr
        self.pid = leader.pid
        self._stdin, self._pipes = leader.stdin, (leader.stdin, leader.stdout, leader.stderr)
        self._outputs = {
            leader.stdout.fileno(): listener.on_output,
            leader.stderr.fileno(): listener.on_stderr,
        }
        self._unsent = bytearray()
        self._is_flush_due = self._has_exited = False
        # asyncio's own subprocesses report an exit only once all pipes have closed.
        try:
            threading.Thread(target=self._reap, name=f"reap-{self.pid}", daemon=True).start()
        except RuntimeError:
            with leader:
                self.signal(kill=True)
            WATCHER.forget(self.pid)
            raise OSError(errno.EAGAIN, "the system allows no further thread") from None
        for pipe in self._pipes:
            os.set_blocking(pipe.fileno(), False)
        for descriptor, consume in self._outputs.items():
            self._loop.add_reader(descriptor, self._read, descriptor, consume)
        # A loop that ends cancels its tasks, and so takes the processes with it.
        self._guard = asyncio.Task(self._kill_when_cancelled())

    @property
    def unsent(self) -> int:
        return len(self._unsent)

    def write(self, data: bytes) -> None:
        # The messages of one turn of the loop go out together, which spares the server wake-ups.
        self._unsent += data
        if not self._is_flush_due:
            self._is_flush_due = True
            self._loop.call_soon(self._flush, False)

    def close_input(self) -> None:
        if not self._stdin.closed:
            self._flush(False)
            self._loop.remove_writer(self._stdin.fileno())
            self._unsent.clear()
            self._stdin.close()

    def signal(self, *, kill: bool) -> None:
        self._signal(signal.SIGKILL if kill else signal.SIGTERM)

    def is_gone(self) -> bool:
        return self._has_exited and not (self._signal(0) and _has_live_member(self.pid))

    def release(self) -> None:
        self.close_input()
        for descriptor in self._outputs:
            self._loop.remove_reader(descriptor)
        self._outputs = {}
        for pipe in self._pipes:
            pipe.close()
        WATCHER.forget(self.pid)
        self._guard.cancel()

    def _flush(self, is_watched: bool) -> None:
        if self._stdin.closed:
            return
        try:
            del self._unsent[: os.write(self._stdin.fileno(), self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()
            self._listener.on_closed("input")
        self._is_flush_due = bool(self._unsent)
        if self._unsent and not is_watched:
            self._loop.add_writer(self._stdin.fileno(), self._flush, True)
        elif is_watched and not self._unsent:
            self._loop.remove_writer(self._stdin.fileno())

    def _read(self, descriptor: int, consume: Callable[[bytes], None]) -> bool:
        try:
            data = os.read(descriptor, CHUNK)
        except BlockingIOError:
            return False
        if data:
            consume(data)
        else:
            self._loop.remove_reader(descriptor)
            if consume == self._listener.on_output:
                self._listener.on_closed("output")
        return bool(data)

    def _reap(self) -> None:
        status = self._leader.wait()
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._note_exit, status)

    def _note_exit(self, status: int) -> None:
        # Its last replies and complaints may still be in the pipes.
        for descriptor, consume in self._outputs.items():
            for _ in range(CHUNKS_AFTER_EXIT):
                if not self._read(descriptor, consume):
                    break
        self._has_exited = True
        if self._outputs:
            self._listener.on_exit(status)

    def _signal(self, number: int) -> bool:
        try:
            os.killpg(self.pid, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True

    async def _kill_when_cancelled(self) -> None:
        try:
            await self._loop.create_future()
        except asyncio.CancelledError:
            if self._outputs:
                self.signal(kill=True)
                self.release()


def _has_live_member(group: int) -> bool:
    """Zombies do not count: in a container without an init process, nobody reaps them."""
    import psutil  # Only servers that leave helpers behind need it.

    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getpgid(pid) == group and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                return True
    return False
