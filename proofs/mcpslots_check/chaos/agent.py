"""Makes HTTP requests of the daemon over simulated connections, and reads the responses."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import httptools

from mcpslots.front.http import App, Connection
from mcpslots_check.chaos.host.machine import SimulatedMachine
from mcpslots_check.chaos.host.wire import Wire


class Response:
    """A response is read while the daemon writes it, so its callbacks must not call the daemon."""

    def __init__(
        self,
        wire: Wire,
        on_event: Callable[[str], object] | None,
        on_end: Callable[["Response"], object] | None,
    ) -> None:
        self.wire = wire
        self.status = 0
        self.headers: dict[str, str] = {}
        self.body = b""  # For an event stream, this holds only the unfinished event.
        self.events: list[str] = []  # the data of each event
        self.is_over = self.is_whole = False
        self._on_event, self._on_end = on_event, on_end
        self._parser = httptools.HttpResponseParser(self)
        wire.on_write, wire.on_close = self._parser.feed_data, self._end

    def json(self) -> Any:
        return json.loads(self.body)

    def hang_up(self) -> None:
        if not self.is_over:
            self.is_over = True
            self.wire.hang_up()

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode()] = value.decode()

    def on_headers_complete(self) -> None:
        self.status = self._parser.get_status_code()

    def on_body(self, data: bytes) -> None:
        self.body += data
        if self.headers.get("content-type") == "text/event-stream":
            *frames, self.body = self.body.split(b"\n\n")
            for frame in frames:
                if text := frame.partition(b"data: ")[2].decode():
                    self.events.append(text)
                    if self._on_event is not None:
                        self._on_event(text)

    def on_message_complete(self) -> None:
        self.is_whole = True
        self._end()

    def _end(self) -> None:
        if not self.is_over:
            self.is_over = True
            if self._on_end is not None:
                self._on_end(self)


class Agent:
    """An HTTP client that, like a real one, reuses a connection once its response is over."""

    def __init__(self, machine: SimulatedMachine, app: App) -> None:
        self.cut: Callable[[bytes], Iterable[bytes]] = lambda data: [data]  # into separate reads
        self._machine, self._app = machine, app
        self._latest: list[Response] = []  # the latest response on each connection

    def request(
        self,
        method: str,
        path: str,
        body: str = "",
        headers: Mapping[str, str] = {},
        on_event: Callable[[str], object] | None = None,
        on_end: Callable[[Response], object] | None = None,
    ) -> Response:
        self._latest = [it for it in self._latest if not it.wire.is_closing()]
        if free := next((it for it in self._latest if it.is_over), None):
            self._latest.remove(free)
        wire = free.wire if free else self._machine.connect(Connection(self._machine, self._app))
        self._latest.append(response := Response(wire, on_event, on_end))
        content = body.encode()
        head = (
            f"{method} {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
            f"content-length: {len(content)}\r\n"
        ) + "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        for piece in self.cut(f"{head}\r\n".encode() + content):
            wire.send(piece)
        return response

    def close(self, *, even_busy: bool = False) -> None:
        for response in self._latest:
            if response.is_over or even_busy:
                response.is_over = True
                response.wire.hang_up()
