"""Offers the explorer the moves of a scenario."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from mcpslots.core import events
from mcpslots.core.hub import Hub
from mcpslots.core.state import State
from mcpslots_check.explore.world import Move
from mcpslots_check.isolation import checks, moves
from mcpslots_check.isolation.client import ModelledClient
from mcpslots_check.isolation.observer import owner_of
from mcpslots_check.isolation.rig import Rig
from mcpslots_check.isolation.setting import Setting, definition
from mcpslots_check.isolation.words import describe, effect_words
from mcpslots_check.pool.words import overview

_MOVES: dict[str, Callable[..., None]] = {
    "greet": moves.greet,
    "act": moves.act,
    "answer": moves.answer,
    "read": moves.read,
    "go on": moves.go_on,
    "progress": moves.progress,
    "log": moves.log,
    "update": moves.update,
    "crash": moves.crash,
    "expiry": moves.expiry,
    "exit": moves.end,
    "restart": moves.restart,
    "sleep": moves.sleep,
    "confirmed-sleep": moves.confirmed_sleep,
    "upgrade": moves.upgrade,
    "discover": moves.discover,
    "timer": moves.timer,
}


class Scenario(Setting):
    def world(self) -> "HubWorld":
        definitions = [
            definition(name, self.is_remote)
            for name in dict.fromkeys(it.server for it in self.actors)
        ]
        hub = Hub(State.new(self.limits, self.settings, definitions))
        world = HubWorld(self, hub, self.traits, sorted(self.extras.split()))
        for name, actor in zip("abcdefgh", self.actors, strict=False):
            asks = self.traits.asks_roots and actor.profile.era == "handshake"
            world.clients[name] = ModelledClient.new(name, actor.profile, server_asks_roots=asks)
            world.scripts[name] = tuple(step.strip() for step in actor.script.split(",") if step)
            world.submit(events.Join(name, name))
            world.submit(events.Open(name, name, definition(actor.server, self.is_remote)))
        return world


@dataclass(slots=True)
class HubWorld(Rig):
    @property
    def title(self) -> str:
        return f"Scenario: {self.scenario}. A request is named by its client and its id."

    def requests(self) -> Iterator[Move]:
        for name, client in self.clients.items():
            if client.phase == "new" and self.scripts[name]:
                yield Move("greet", (name,))
            elif (
                client.phase == "ready"
                and self.scripts[name]
                and self._can(client, self.scripts[name][0])
            ):
                yield Move("act", (name, self.scripts[name][0]))
        for extra in dict.fromkeys(self.extras):
            yield from (Move(extra, subject) for subject in self.subjects(extra))

    def subjects(self, extra: str) -> list[tuple[Any, ...]]:
        alive = [
            (key, it.server) for key, it in sorted(self.processes.items()) if not it.is_stopping
        ]
        if extra in ("crash", "expiry"):
            return [(key,) for key, server in alive if extra == "crash" or server.era]
        if extra in ("log", "progress", "update") and any(
            it.output for it in self.processes.values()
        ):
            return []  # What a server has said before comes first.
        if extra == "log":
            return [(key, mark) for key, server in alive for mark in dict.fromkeys(server.marks)]
        if extra == "progress":
            return [(key, id) for key, server in alive for id in server.jobs]
        if extra in ("restart", "update", "sleep", "confirmed-sleep"):
            return [()] if alive else []
        if extra == "upgrade":
            return [] if self.processes else [()]
        if extra == "discover":
            return [()]
        return [(timer,) for timer in sorted(self.timers, key=str) if timer.kind == extra]

    def step(self, move: Move) -> None:
        self.told.clear()
        if move.kind in self.extras:
            self.extras.remove(move.kind)
        _MOVES[move.kind if move.kind in _MOVES else "timer"](self, *move.arguments)
        while not self.scenario.is_slow and (quick := self._quick_move()):
            _MOVES[quick.kind](self, *quick.arguments)

    def check(self) -> Iterator[str]:
        return checks.check(self)

    def is_progress(self, owed: str, move: Move) -> bool:
        return False

    def describe(self, move: Move) -> str:
        return describe(self, move)

    def outcome(self) -> str:
        return "; ".join(filter(None, map(effect_words, self.told)))

    def overview(self) -> dict[str, str]:
        phases = {k: "stopping" if it.is_stopping else "alive" for k, it in self.processes.items()}
        return overview(self.hub.state.scheduler.table, phases, self.timers)

    def _can(self, client: ModelledClient, step: str) -> bool:
        if step == "subscribe":
            return all(call.request.verb != step for call in client.record.calls.values())
        if not step.startswith("get "):
            return step != "write" or self.traits.version > 0
        # Nobody can guess a task's id before its server has named it. And a stateless client that
        # has the id may be the starter itself, once that one's connection is gone.
        starter = self.clients[owner_of(step[4:])]
        call = starter.record.calls.get(step[4:])
        may_be_back = (
            starter.phase == "gone" and starter.profile.era == client.profile.era == "stateless"
        )
        return (
            call is not None and any(reply != "error" for reply in call.replies) and not may_be_back
        )

    def _quick_move(self) -> Move | None:
        for key, process in self.processes.items():
            if process.is_stopping or process.output:
                return Move("exit" if process.is_stopping else "read", (key,))
        return None
