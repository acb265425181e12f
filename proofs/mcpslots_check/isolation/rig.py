"""The real hub between modelled clients and modelled servers. The rig carries out its effects."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from mcpslots.core import effects as fx
from mcpslots.core import events
from mcpslots.core.fields import Common, Unordered
from mcpslots.core.hub import Hub
from mcpslots.core.scheduler.effects import CancelTimer, Key, SetTimer, Timer
from mcpslots.protocol.messages import Message
from mcpslots_check.explore.world import Move, Violation, require
from mcpslots_check.isolation import observer
from mcpslots_check.isolation.client import ModelledClient, parse
from mcpslots_check.isolation.observer import owner_of
from mcpslots_check.isolation.properties import STEP_CHECKS
from mcpslots_check.isolation.server import ModelledServer, Traits
from mcpslots_check.isolation.setting import Setting
from mcpslots_check.pool.properties import EFFECTS
from mcpslots_check.pool.words import view_words, words
from mcpslots_spec import capacity

# These timers only end a wait that is short in any case, so a run is not at rest while one is set.
_SHORT_TIMERS = ("settle", "reconnect", "retry")


@dataclass(slots=True)
class Process:
    server: ModelledServer
    output: deque[str] = field(default_factory=deque)  # said, and not yet read by the hub
    is_stopping: bool = False
    cause: str | None = None


@dataclass(slots=True)
class Rig:
    scenario: Common[Setting]
    hub: Hub
    traits: Traits
    extras: list[str]
    clients: dict[str, ModelledClient] = field(default_factory=dict)
    scripts: dict[str, tuple[str, ...]] = field(default_factory=dict)
    processes: Unordered[dict[Key, Process]] = field(default_factory=dict)
    timers: set[Timer] = field(default_factory=set)
    tasks: dict[str, frozenset[str]] = field(default_factory=dict)  # on disk, by server
    is_undisturbed: bool = True  # Every client has only read, and no process has ended.
    told: Common[list[Any]] = field(default_factory=list)  # the effects of the latest step

    def submit(self, event: events.Event) -> None:
        """Give the hub an event, and carry out its effects."""
        try:
            effects = self.hub.handle(event, 0)
        except Exception as error:
            raise Violation([EFFECTS.id], f"The hub raised {error!r}.") from error
        responses = []
        for effect in effects:
            self.told.append(effect)
            if type(effect) is fx.Write:
                self._write(effect.key, parse(effect.text))
            elif (type(effect) is fx.Tell or type(effect) is fx.Reply) and effect.text:
                if response := observer.hear(self.clients[effect.client], effect.text):
                    responses.append(events.FromClient(effect.client, parse(response)))
            elif type(effect) is SetTimer:
                self.timers.add(effect.timer)
            elif type(effect) is CancelTimer:
                self.timers.discard(effect.timer)
            elif type(effect) is fx.Launch:
                if effect.key in self.processes:
                    raise Violation([EFFECTS.id], f"{words(effect.key)} has a process already.")
                self.processes[effect.key] = Process(ModelledServer(self.traits))
            elif type(effect) is fx.Halt:
                self._halt(effect, event)
        for following in responses:
            self.submit(following)

    def happenings(self) -> Iterator[Move]:
        for key, process in sorted(self.processes.items()):
            if process.is_stopping:
                yield Move("exit", (key,))
            elif process.output:
                yield Move("read", (key,))
            else:
                yield from (Move("go on", (key, id)) for id in process.server.able_jobs)
        for name, client in self.clients.items():
            if client.questions and client.phase != "gone":
                yield Move("answer", (name,))
        yield from (
            Move("timer", (it,)) for it in sorted(self.timers, key=str) if it.kind in _SHORT_TIMERS
        )

    def lacks_room(self) -> bool:
        """Whether every slot has a running server, so that a call may be waiting for its timer."""
        cap = self.scenario.limits.cap
        is_full = cap is not None and len({key.name for key in self.processes}) >= cap
        return is_full and any(
            table.queue for table in self.hub.state.scheduler.table.scopes.values()
        )

    def capacity_view(self) -> capacity.View:
        limits = self.scenario.limits
        cap = limits.cap if self.scenario.settings.pooling else None
        processes = (capacity.Process(key.name, "running") for key in self.processes)
        return capacity.View(
            capacity.Limits(limits.mode, cap, limits.processes, limits.starts), tuple(processes)
        )

    def _write(self, key: Key, message: Message) -> None:
        process = self.processes.get(key)
        if process is None or process.is_stopping:
            raise Violation([EFFECTS.id], f"{words(key)} is written to, but does not run.")
        output, ran = process.server.receive(message, self.tasks.get(key.name, frozenset()))
        process.output += output
        if ran is not None:
            observer.note_run(self.clients, ran)
            if ran.verb == "start task":
                self.tasks[key.name] = self.tasks.get(key.name, frozenset()) | {ran.mark}
            owners = set(map(owner_of, process.server.marks))
            if len(owners) > 1 and observer.holders_of(self.clients, process.server):
                self._fail_step(wrote_where_others_were_served=True)

    def _halt(self, effect: fx.Halt, event: events.Event) -> None:
        process = self.processes.get(effect.key)
        if process is None or process.is_stopping:
            raise Violation([EFFECTS.id], f"{words(effect.key)} is stopped, but does not run.")
        is_asked = type(event) in (events.Failed, events.Restart, events.Rest)
        is_asked |= type(event) is events.Sleep and event.may_lose_state
        if not is_asked and observer.holders_of(self.clients, process.server):
            self._fail_step(stopped_with_state=True)
        process.is_stopping, process.cause, self.is_undisturbed = True, effect.cause, False
        process.output.clear()
        observer.note_end(self.clients, process.server)
        for client in self.clients.values() if effect.key.transport == "http" else ():
            client.record.is_owed_warning = False  # It gets a warning in its log instead.

    def _fail_step(self, **facts: bool) -> None:
        require("capacity", STEP_CHECKS, capacity.Step(self.capacity_view(), **facts), view_words)  # type: ignore[arg-type]
