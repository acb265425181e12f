"""The life of a workspace's daemon: claim the workspace, listen, serve until a signal, and stop."""

import asyncio
import signal
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address
from os import getpid
from pathlib import Path
from typing import Any, Final, cast

import uvloop

from mcpslots.config.server import ServerConfig
from mcpslots.core.scheduler.effects import Limits
from mcpslots.core.state import Settings
from mcpslots.daemon.locate import DaemonAddress, announce, catalog_path, claim, socket_path
from mcpslots.front.door import Door
from mcpslots.front.guard import Guard
from mcpslots.front.http import Connection
from mcpslots.front.listener import allow_many_connections, listen, local_host
from mcpslots.front.notices import logger
from mcpslots.front.service import Service
from mcpslots.host.real.folder import PrivateFolder
from mcpslots.host.real.machine import Machine, define

_CONNECTION_GRACE: Final = 2.0
_BACKLOG: Final = 2048


@dataclass(frozen=True, kw_only=True)
class Daemon:
    servers: Sequence[ServerConfig]
    limits: Limits
    settings: Settings
    workspace: Path
    hostname: str
    port: int
    token: str | None = field(repr=False)
    allowed_hosts: Sequence[str]
    session_timeout: float
    trace: Path | None

    def run(self, on_ready: Callable[[DaemonAddress], None]) -> None:
        """Raises LocateError or OSError before any server has started."""
        allow_many_connections()
        with (
            claim(self.workspace),
            listen(self.hostname, self.port, authenticated=self.token is not None) as listener,
        ):
            uvloop.run(self._serve(listener, on_ready))

    async def _serve(
        self, listener: socket.socket, on_ready: Callable[[DaemonAddress], None]
    ) -> None:
        loop, stop, stopped = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stop.set)
        bound, port = listener.getsockname()[:2]
        address = DaemonAddress(
            str(self.workspace), local_host(listener), port, getpid(), self.token
        )
        loopback_only = ip_address(bound).is_loopback
        names = [self.hostname, *self.allowed_hosts]
        host = Machine()
        service = Service(
            host,
            str(self.workspace),
            [define(server, self.workspace) for server in self.servers],
            self.limits,
            self.settings,
            Guard(token=self.token, loopback_only=loopback_only, host_names=names),
            self.session_timeout,
            self.trace,
            PrivateFolder(catalog_path()),
        )
        http = await loop.create_server(
            lambda: cast(Any, Connection(host, service)), sock=listener, backlog=_BACKLOG
        )
        with Door(socket_path(self.workspace), service.gateway) as door:
            with announce(address):
                if not loopback_only:
                    logger.warning("other machines can reach %s, and nothing is encrypted", bound)
                on_ready(address)
                await stop.wait()
            service.shut_down(stopped.set)
            await stopped.wait()
            http.close()
            for connection in tuple(service.connections):
                connection.transport.close()
            # A client that reads nothing must not hold the exit up.
            deadline = loop.time() + _CONNECTION_GRACE
            while (service.connections or door.visitors) and loop.time() < deadline:
                await asyncio.sleep(0.01)
