"""A modelled server as a simulated site, over streamable HTTP or the older HTTP+SSE."""

from collections.abc import Collection
from functools import partial
from typing import Final

from mcpslots.protocol.eras import INITIALIZE, INITIALIZED
from mcpslots.protocol.headers import SESSION_HEADER
from mcpslots.protocol.messages import CANCELLED, INVALID_PARAMS, Message, failure, request
from mcpslots_check.chaos.host.web import Exchange
from mcpslots_check.chaos.servers import Debt, Life, Server
from mcpslots_check.isolation.client import parse

_LATENCY: Final = (0.001, 0.02, 0.15)


def serve(server: Server, exchange: Exchange) -> None:
    known = (it for it in server.lives if isinstance(it, RemoteLife) and it.web is exchange.web)
    (next(known, None) or RemoteLife(server, exchange)).serve(exchange)


class RemoteLife(Life):
    """One of the daemon's connections to a remote server, with all its requests."""

    def __init__(self, server: Server, first: Exchange) -> None:
        super().__init__(server, int(first.request.url.rpartition("/")[2]))
        self.web, first.web.on_close = first.web, self.end
        self._latency = server.chance.choice(_LATENCY)
        self._is_sse = server.plan.transport == "sse"
        self._posts: dict[object, Exchange] = {}  # by the id of the request
        self._streaming: set[object] = set()
        self._stream: Exchange | None = None
        self._is_expired = self._is_initialized = False

    @property
    def is_alive(self) -> bool:
        return not self.web.is_closed

    def serve(self, exchange: Exchange) -> None:
        exchange.latency, method = self._latency, exchange.request.method
        self.server.active_at = max(self.server.active_at, self.clock.time + self._latency)
        if method == "DELETE":
            self.stop()
        if self.server.suffers("outage"):
            self.doom()
            exchange.refuse()
        elif self.server.suffers("overload"):
            self.doom()
            exchange.respond(503)
        elif self._is_expired or self.stopped is not None:
            self.scene.injected["expired session"] += self._is_expired
            exchange.respond(404 if self._is_expired else 200)
        elif method == "GET":
            self._stream = exchange
            exchange.begin()
            if self._is_sse:
                exchange.event("/messages", "endpoint")
        else:
            self._post(exchange, parse(exchange.request.body.decode()))

    def say(self, text: str, about: object = None, debts: Collection[Debt] = ()) -> None:
        exchange = self._posts.get(about, self._stream if about is None or self._is_sse else None)
        if exchange is None or not exchange.is_open:
            return
        if exchange is self._stream:
            exchange.event(text)
        elif parse(text).method is None and about not in self._streaming:
            is_hello = about == self._greeting and self.model.era == "handshake"
            exchange.respond(200, text.encode(), {SESSION_HEADER: self.label} if is_hello else {})
        else:
            if about not in self._streaming:
                self._streaming.add(about)
                exchange.begin()
            exchange.event(text)
            if parse(text).method is None:
                exchange.end()
        self._sent(text, about, debts, self.clock.time + self._latency)

    def cut(self) -> None:
        for exchange in [it for it in self.web.exchanges if it.is_open]:
            self.scene.injected["lost connection"] += 1
            self.doom()
            exchange.cut()

    def expire(self) -> None:
        if self.model.era == "handshake":
            self._is_expired = True
            self.doom()
            for exchange in list(self.web.exchanges):
                exchange.end()

    def _post(self, exchange: Exchange, message: Message) -> None:
        if message.is_request and not self._is_sse:
            self._posts[message.id] = exchange
            exchange.on_hang_up = partial(self._hang_up, message.id)
        else:
            exchange.respond(202)
        self._is_initialized |= message.method == INITIALIZED
        is_early = self.model.era == "handshake" and not self._is_initialized
        if is_early and message.is_request and message.method not in (INITIALIZE, "ping"):
            # This is what a server of the Python SDK does.
            self.say(failure(message.id_text, INVALID_PARAMS, "Not initialized."), message.id)
        else:
            self.take(message)

    def _hang_up(self, id: int) -> None:
        if self.model.era == "stateless":
            self.take(parse(request(None, CANCELLED, {"requestId": id})))
