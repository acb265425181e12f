"""The real hub between modelled clients and modelled servers."""

from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from mcpslots.config.server import ServerConfig
from mcpslots.core import effects as fx
from mcpslots.core import events
from mcpslots.core.definition import Definition
from mcpslots.core.failure import Failure
from mcpslots.core.fields import Common, Unordered
from mcpslots.core.hub import Hub
from mcpslots.core.scheduler.effects import CancelTimer, Key, Limits, SetTimer, Timer
from mcpslots.core.state import Settings, State
from mcpslots.protocol.messages import Message
from mcpslots_check.explore.copying import copy
from mcpslots_check.explore.world import Move, Violation, claim, require
from mcpslots_check.isolation import observer
from mcpslots_check.isolation.client import ModelledClient, Profile, parse
from mcpslots_check.isolation.observer import owner_of
from mcpslots_check.isolation.server import ModelledServer, Traits
from mcpslots_check.pool.properties import EFFECTS
from mcpslots_check.pool.words import view_words, words
from mcpslots_check.verify.job import Property
from mcpslots_spec import capacity, pool
from mcpslots_spec import isolation as model

READERS_SHARE = Property(
    "isolation/readers-share", "Clients that greet alike and only read are served by one process."
)
NOTHING_LEFT = claim("pool", pool.nothing_left_behind)
_CAPACITY = (capacity.state_is_never_evicted, capacity.writes_stay_off_shared)
PROPERTIES = (
    *observer.PROPERTIES,
    READERS_SHARE,
    *(claim("capacity", check) for check in (capacity.limits_hold, *_CAPACITY)),
    NOTHING_LEFT,
    EFFECTS,
)
_ONE_REPLY = claim("isolation", model.one_reply_each).id
# These timers only end a wait that is short in any case, so a run is not at rest while one is set.
_SHORT_TIMERS = ("settle", "reconnect", "retry")


class Actor(NamedTuple):
    """A client, and what it does in turn after its greeting. It need not wait for replies.

    A step is a verb of the model, "get MARK", "list", "level", "cancel", "rest" or "leave".
    """

    script: str
    profile: Profile = Profile()
    server: str = "x"


@dataclass(frozen=True)
class Scenario:
    name: str
    actors: tuple[Actor, ...]
    # What else may happen, each as often as it is named: "crash", "restart", "expiry", "upgrade",
    # "log", "progress", "update", "discover", "sleep", "confirmed-sleep", or the firing of a timer
    # of a kind, such as "idle".
    extras: str = ""
    traits: Traits = Traits()  # noqa: RUF009
    limits: Limits = field(default_factory=Limits)
    settings: Settings = field(default_factory=Settings)
    is_slow: bool = False  # Greetings, lists and exits are steps of their own.
    is_remote: bool = False
    labels: bool = False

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

    def swaps(self) -> list[dict[Hashable, Hashable]]:
        return []

    def __str__(self) -> str:
        return self.name


@cache
def definition(name: str, is_remote: bool) -> Definition:
    return Definition(ServerConfig(name, "http" if is_remote else "stdio", command=name))


@dataclass(slots=True)
class Process:
    server: ModelledServer
    output: deque[str] = field(default_factory=deque)  # said, and not yet read by the hub
    is_stopping: bool = False
    cause: str | None = None


@dataclass(slots=True)
class HubWorld:
    scenario: Common[Scenario]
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

    def step(self, move: Move) -> None:
        self.told.clear()
        if move.kind in self.extras:
            self.extras.remove(move.kind)
        handler = getattr(self, f"_{move.kind.replace(' ', '_').replace('-', '_')}", self._timer)
        handler(*move.arguments)
        while not self.scenario.is_slow and (quick := self._quick_move()):
            getattr(self, f"_{quick.kind}")(*quick.arguments)

    def check(self) -> Iterator[str]:
        is_at_rest = next(self.happenings(), None) is None and not self._lacks_room()
        for client in self.clients.values():
            observer.check(client, is_at_rest=is_at_rest and client.phase != "gone")
        require("capacity", [capacity.limits_hold], self._capacity_view(), view_words)
        self._check_sharing()
        if all(client.phase == "gone" for client in self.clients.values()):
            self._check_nothing_left()
        if not is_at_rest and any(client.open_calls for client in self.clients.values()):
            yield _ONE_REPLY

    def is_progress(self, owed: str, move: Move) -> bool:
        return False

    def describe(self, move: Move) -> str:
        subjects = [
            words(it) if not isinstance(it, Timer) else f"the {it.kind} timer"
            for it in move.arguments
        ]
        if move.kind in ("go on", "progress"):
            subjects[1] = (
                self.processes[move.arguments[0]].server.jobs[move.arguments[1]].request.mark
            )
        return _SENTENCES.get(move.kind, "{0} fires").format(*subjects)

    def outcome(self) -> str:
        return "; ".join(filter(None, map(_effect_words, self.told)))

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

    # Clients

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

    def _greet(self, name: str) -> None:
        self._send(name, self.clients[name].greet())

    def _act(self, name: str, step: Any) -> None:
        client, self.scripts[name] = self.clients[name], self.scripts[name][1:]
        self.is_undisturbed &= step in ("read", "list", "level", "cancel", "subscribe")
        if step in ("leave", "rest"):
            observer.excuse([client])
            client.phase, client.is_subscribed = "gone" if step == "leave" else "ready", False
            self.submit(events.Leave(name) if step == "leave" else events.Rest(name))
        elif step == "cancel":
            for call in client.open_calls[-1:]:
                self._send(name, client.cancel(call))
        elif step in ("list", "level"):
            method, params = (
                ("tools/list", {}) if step == "list" else ("logging/setLevel", {"level": "info"})
            )
            self._send(name, client.send_other(method, params))
        else:
            is_get = step.startswith("get ")
            text = client.send("get task", step[4:]) if is_get else client.send(step)
            # The limit on processes refuses at once.
            observer.excuse([client] if self.scenario.limits.processes < len(self.clients) else [])
            self._send(name, text)

    def _answer(self, name: str) -> None:
        self._send(name, self.clients[name].answer())

    def _send(self, name: str, text: str) -> None:
        self.submit(events.FromClient(name, parse(text)))

    # Servers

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

    def _read(self, key: Key) -> None:
        self._say(key, self.processes[key].output.popleft())

    def _go_on(self, key: Key, id: int) -> None:
        self._say(key, self.processes[key].server.go_on(id))

    def _progress(self, key: Key, id: int) -> None:
        server = self.processes[key].server
        mark = server.jobs[id].request.mark
        record = self.clients[owner_of(mark)].record
        if record.calls[mark].runs == 1 and self._is_at(mark, key, id):
            record.missed |= {f"progress of {mark}"}
        self._say(key, server.progress(id))

    def _log(self, key: Key, mark: str) -> None:
        server = self.processes[key].server
        for client in observer.holders_of(self.clients, server):
            client.record.missed |= {f"log of {mark}"}
        self._say(key, server.log(mark))

    def _update(self) -> None:
        alive = [(key, it) for key, it in sorted(self.processes.items()) if not it.is_stopping]
        is_steady = next((it for it in self.happenings() if it.kind != "go on"), None) is None
        for client in self.clients.values():
            if client.is_subscribed and is_steady and not self._lacks_room():
                client.record.missed |= {"update"}
        for key, process in alive:
            for text in process.server.updates():
                self._say(key, text)

    def _say(self, key: Key, text: str) -> None:
        self.submit(events.FromServer(key, parse(text)))

    def _crash(self, key: Key) -> None:
        """It may be any caller's doing. Only a sole caller's private server would have crashed."""
        owners = set(map(owner_of, self.processes[key].server.marks))
        if len(owners) <= 1:
            observer.excuse(it for it in self.clients.values() if it.name in owners or not owners)
        self.submit(events.Failed(key, "it crashed"))

    def _expiry(self, key: Key) -> None:
        owners = set(map(owner_of, self.processes[key].server.marks))
        observer.excuse(self.clients[name] for name in sorted(owners))
        self.submit(events.Failed(key, "it has forgotten the session", is_expiry=True))

    def _exit(self, key: Key) -> None:
        process = self.processes.pop(key)
        if (cause := process.cause) and not process.server.marks:
            observer.excuse(self.clients.values())  # A failed start fails all who wait for it.
        self.submit(events.Exited(key, Failure(cause) if cause else None))

    # Others

    def _restart(self) -> None:
        observer.excuse(self.clients.values())
        self.submit(events.Restart(len(self.extras), self.scenario.actors[0].server))

    def _sleep(self) -> None:
        """Unlike a restart, it is no excuse for failing a call."""
        self.submit(events.Sleep(self.scenario.actors[0].server))

    def _confirmed_sleep(self) -> None:
        self.submit(events.Sleep(self.scenario.actors[0].server, may_lose_state=True))

    def _upgrade(self) -> None:
        self.traits = self.traits._replace(version=1)

    def _discover(self) -> None:
        self.is_undisturbed = False
        if "api" not in self.hub.state.sessions:
            self.submit(events.Join("api", "api"))
        self.submit(events.Discover("api", tuple(self.hub.state.definitions.values())))

    def _timer(self, timer: Timer) -> None:
        if timer.kind == "call":
            observer.excuse([self.clients[timer.subject[0]]])
        elif timer.kind in ("greeting", "survey"):
            observer.excuse(self.clients.values() if timer.kind == "greeting" else ())
            self.is_undisturbed = False
        self.timers.remove(timer)
        self.submit(events.Fired(timer))

    def _quick_move(self) -> Move | None:
        for key, process in self.processes.items():
            if process.is_stopping or process.output:
                return Move("exit" if process.is_stopping else "read", (key,))
        return None

    def _is_at(self, mark: str, key: Key, wire_id: int) -> bool:
        """Whether the client still waits for this run of its request."""
        call = self.clients[owner_of(mark)].record.calls[mark]
        is_waiting = any(it.message.meta.get("mark") == mark for it in self._waiting_calls())
        return not (call.replies or call.is_cancelled or is_waiting)

    def _waiting_calls(self) -> Iterator[Any]:
        return (
            call for client in self.hub.state.clients.values() for call in client.waiting.values()
        )

    def _lacks_room(self) -> bool:
        """Whether every slot has a running server, so that a call may be waiting for its timer."""
        cap = self.scenario.limits.cap
        is_full = cap is not None and len({key.name for key in self.processes}) >= cap
        return is_full and any(
            table.queue for table in self.hub.state.scheduler.table.scopes.values()
        )

    def _capacity_view(self) -> capacity.View:
        limits = self.scenario.limits
        cap = limits.cap if self.scenario.settings.pooling else None
        processes = (capacity.Process(key.name, "running") for key in self.processes)
        return capacity.View(
            capacity.Limits(limits.mode, cap, limits.processes, limits.starts), tuple(processes)
        )

    def _fail_step(self, **facts: bool) -> None:
        require("capacity", _CAPACITY, capacity.Step(self._capacity_view(), **facts), view_words)  # type: ignore[arg-type]

    def _check_sharing(self) -> None:
        scenario = self.scenario
        if self.is_undisturbed and scenario.settings.pooling and not scenario.is_remote:
            kinds = {
                (it.server, self.clients[name].record.server.greeting)
                for name, it in zip(self.clients, scenario.actors, strict=True)
            }
            greeted = [key for key, it in self.processes.items() if it.server.era]
            if len(greeted) > len(kinds):
                raise Violation([READERS_SHARE.id], f"The processes are {words(tuple(greeted))}.")

    def _check_nothing_left(self) -> None:
        """All clients have gone. Let all that remains come to its end, on a copy."""
        end = copy(self)
        end.submit(events.Leave("api"))
        for _ in range(100):
            stopping = [key for key, it in end.processes.items() if it.is_stopping]
            if stopping:
                end._exit(stopping[0])
            elif end.timers:
                end._timer(min(end.timers, key=str))
        state = end.hub.state
        left = [
            *end.processes,
            *end.timers,
            *state.instances,
            *state.clients,
            *state.sessions,
            *state.shared,
            *state.restarts,
        ]
        left += [
            name
            for scope in state.scheduler.table.scopes.values()
            for name in scope.budget.reserved_slots
        ]
        if left:
            raise Violation([NOTHING_LEFT.id], f"After all clients have left, these remain: {left}")


_SENTENCES = {
    "greet": "client {0} greets",
    "act": "client {0}: {1}",
    "answer": "client {0} answers a question",
    "read": "{0} is heard",
    "go on": "{0} goes on with {1}",
    "progress": "{0} reports progress of {1}",
    "log": "{0} logs about {1}",
    "update": "the resource changes",
    "crash": "{0} crashes",
    "expiry": "{0} forgets its session",
    "exit": "{0} exits",
    "restart": "the server is asked to restart",
    "sleep": "the server is put to sleep",
    "confirmed-sleep": "the server is put to sleep, even if state is lost",
    "upgrade": "the server is upgraded",
    "discover": "a session discovers all servers",
}


def _effect_words(effect: object) -> str:
    match effect:
        case fx.Launch(key):
            return f"start {words(key)}"
        case fx.Halt(key):
            return f"stop {words(key)}"
        case fx.Write(key, text) if mark := parse(text).meta.get("mark"):
            return f"{words(key)} runs {mark}"
        case fx.Tell(client, text):
            return f"{client} gets {parse(text).method}"
        case fx.Reply(client, str(text)):
            reply = parse(text)
            return f"{client} gets {'an error' if reply.error else 'a reply'} for {reply.id}"
    return ""
