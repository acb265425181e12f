"""The way from one machine to the members of the simulated etcd, and what goes wrong on it."""

import json
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Final
from urllib.parse import urlsplit

from mcpslots_check.chaos.fleet.etcd import EtcdError, SimulatedEtcd
from mcpslots_check.chaos.host.web import Exchange

MEMBERS: Final = ("etcd-1:2379", "etcd-2:2379", "etcd-3:2379")
_LONGEST_DETOUR: Final = 20.0


@dataclass
class Route:
    etcd: SimulatedEtcd
    chance: Random
    down: set[str]  # the members that refuse connections; all routes have the same set
    is_cut: bool = False  # nothing passes, and nothing says so
    mishaps: float = 0  # the share of requests that are lost, unanswered, late or doubled
    # The time, the URL and the body of each so far.
    requests: list[tuple[float, str, str]] = field(default_factory=list)

    def __call__(self, exchange: Exchange) -> None:
        url = urlsplit(exchange.request.url)
        path, chance, later = url.path.removeprefix("/v3/"), self.chance, self.etcd.clock.call_later
        self.requests.append((self.etcd.clock.time, url.geturl(), exchange.request.body.decode()))
        exchange.latency = chance.uniform(0.001, 0.02)
        if self.is_cut:
            return
        if url.netloc in self.down:
            exchange.refuse()
        elif path == "watch":
            later(exchange.latency, self._watch, exchange, url.netloc)
        else:
            mishap = chance.random() < self.mishaps and chance.choice(
                ["lost", "mute", "late", "twice"]
            )
            if mishap in ("late", "twice"):
                later(
                    chance.uniform(0, _LONGEST_DETOUR),
                    self._serve,
                    exchange,
                    path,
                    mishap == "late",
                )
            if mishap not in ("lost", "late"):
                later(exchange.latency, self._serve, exchange, path, mishap != "mute")

    def _serve(self, exchange: Exchange, path: str, answers: bool) -> None:
        try:
            status, reply = 200, self.etcd.call(path, json.loads(exchange.request.body))
        except EtcdError as error:
            status, reply = error.status, error.body
        if answers and not self.is_cut:
            exchange.respond(status, json.dumps(reply).encode())

    def _watch(self, exchange: Exchange, member: str) -> None:
        if exchange.is_open:
            exchange.begin(200, {"content-type": "application/json"})
            send = partial(self._pass_on, exchange, member)
            watcher = self.etcd.watch(json.loads(exchange.request.body), send)
            if watcher in self.etcd.watchers:
                exchange.on_hang_up = partial(self.etcd.watchers.remove, watcher)

    def _pass_on(self, exchange: Exchange, member: str, message: object) -> None:
        """A stream has no gaps. One that has lost a message stays silent, or breaks."""
        if member in self.down:
            exchange.cut()
        elif self.is_cut:
            exchange.latency = float("inf")
        elif exchange.latency < float("inf"):
            exchange.event(json.dumps(message))
