"""Reads the ledger, which is the file in which the servers of probe.py record their lives."""

import asyncio
import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from mcpslots_check.audit import probe
from mcpslots_spec.scenario import Kind
from mcpslots_spec.view import Process


class Ledger:
    """When a ledger is closed, or the audit dies, every probe that is left ends itself."""

    def __init__(self, path: Path) -> None:
        self._path = str(path)
        # Closing any other descriptor of this file would drop the lock.
        self._file = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        fcntl.lockf(self._file, fcntl.LOCK_EX, 1, probe.AUDIT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._kill()
        os.close(self._file)

    def server(self, name: str, kind: Kind) -> dict[str, object]:
        """Return the entry in `mcpServers` that starts a probe."""
        arguments = ["-I", "-S", probe.__file__, self._path, name, kind]
        return {"command": sys.executable, "args": arguments}

    def processes(self) -> list[Process]:
        return [process for process, _, _ in self._read()]

    async def kill(self, name: str, *, for_good: bool) -> None:
        """Kill a server's processes and wait for their end. With `for_good`, later ones crash."""
        if for_good:
            probe.append(self._file, {"broken": name})
        for life in self._kill(name):
            while probe.is_alive(self._file, life):
                await asyncio.sleep(0.01)

    def _kill(self, name: str | None = None) -> list[int]:
        killed = []
        for process, pid, life in self._read():
            if process.alive and name in (None, process.name):
                with suppress(psutil.Error):
                    # The recorded id may belong to another process by now, or in our namespace.
                    candidate = psutil.Process(pid)
                    if self._path in candidate.cmdline():
                        candidate.kill()
                        killed.append(life)
        return killed

    def _read(self) -> Iterator[tuple[Process, int, int]]:
        records: list[Any] = probe.read(self._file)
        ready = {record.get("ready") for record in records}
        for record in records:
            if life := record.get("born"):
                alive = probe.is_alive(self._file, life)
                process = Process(record["name"], tuple(record["beside"]), life in ready, alive)
                yield process, record["pid"], life
