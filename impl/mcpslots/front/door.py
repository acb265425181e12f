"""The daemon's Unix socket, over which a shim hands over its standard input and output."""

import asyncio
import os
import socket
from contextlib import chdir, suppress
from pathlib import Path
from typing import Final, Self

from mcpslots.daemon import handover
from mcpslots.front.http import HttpError
from mcpslots.front.mcp.gateway import Gateway
from mcpslots.host.real.pipes import Pipes

_CHUNK: Final = 64 * 1024


class Door:
    def __init__(self, path: Path, gateway: Gateway) -> None:
        """The folder of `path` must be closed to other users."""
        self.gateway = gateway
        self.visitors: set[_Visitor] = set()
        self._path = path
        self._listener = socket.socket(socket.AF_UNIX)
        path.unlink(missing_ok=True)
        with chdir(path.parent):  # The path of a socket may have only about 100 bytes.
            self._listener.bind(path.name)
        path.chmod(0o600)
        self._listener.listen(socket.SOMAXCONN)
        self._listener.setblocking(False)
        asyncio.get_running_loop().add_reader(self._listener.fileno(), self._accept)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        asyncio.get_running_loop().remove_reader(self._listener.fileno())
        self._path.unlink(missing_ok=True)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            self.visitors.add(_Visitor(self, self._listener.accept()[0]))


class _Visitor:
    def __init__(self, door: Door, connection: socket.socket) -> None:
        self._door, self._connection = door, connection
        self._received, self._descriptors = b"", list[int]()
        self._pipes: Pipes | None = None
        connection.setblocking(False)
        asyncio.get_running_loop().add_reader(connection.fileno(), self._read)

    def _read(self) -> None:
        try:
            data, descriptors, _, _ = socket.recv_fds(self._connection, _CHUNK, 2)
        except BlockingIOError:
            return
        except OSError:
            data, descriptors = b"", []
        self._received += data
        self._descriptors += descriptors
        if self._pipes is not None:
            self._pipes.abort()  # The shim has been killed.
        elif not data:
            self._dismiss("")
        elif (fields := handover.decode(self._received)) is not None:
            self._admit(fields)

    def _admit(self, fields: list[str]) -> None:
        gateway = self._door.gateway
        try:
            client = gateway.open_pipes(gateway.definition(fields[1]))
        except HttpError as error:
            self._dismiss(f"error {error}")
            return
        (source, sink), self._descriptors = self._descriptors, []
        self._pipes = Pipes(
            source, sink, client, lambda: self._dismiss("" if gateway.is_closed else "done")
        )

    def _dismiss(self, last_words: str) -> None:
        asyncio.get_running_loop().remove_reader(self._connection.fileno())
        self._door.visitors.discard(self)
        for descriptor in self._descriptors:
            os.close(descriptor)
        with self._connection, suppress(OSError):
            self._connection.send(last_words.encode(errors="backslashreplace"))
