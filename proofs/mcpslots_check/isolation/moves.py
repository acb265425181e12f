"""What clients, servers and the user can do to the hub. Each function is one kind of move."""

from collections.abc import Iterator
from typing import Any

from mcpslots.core import events
from mcpslots.core.failure import Failure
from mcpslots.core.scheduler.effects import Key, Timer
from mcpslots_check.isolation import observer
from mcpslots_check.isolation.client import parse
from mcpslots_check.isolation.observer import owner_of
from mcpslots_check.isolation.rig import Rig


def greet(rig: Rig, name: str) -> None:
    _send(rig, name, rig.clients[name].greet())


def act(rig: Rig, name: str, step: Any) -> None:
    client, rig.scripts[name] = rig.clients[name], rig.scripts[name][1:]
    rig.is_undisturbed &= step in ("read", "list", "level", "cancel", "subscribe")
    if step in ("leave", "rest"):
        observer.excuse([client])
        client.phase, client.is_subscribed = "gone" if step == "leave" else "ready", False
        rig.submit(events.Leave(name) if step == "leave" else events.Rest(name))
    elif step == "cancel":
        for call in client.open_calls[-1:]:
            _send(rig, name, client.cancel(call))
    elif step in ("list", "level"):
        method, params = (
            ("tools/list", {}) if step == "list" else ("logging/setLevel", {"level": "info"})
        )
        _send(rig, name, client.send_other(method, params))
    else:
        is_get = step.startswith("get ")
        text = client.send("get task", step[4:]) if is_get else client.send(step)
        # The limit on processes refuses at once.
        observer.excuse([client] if rig.scenario.limits.processes < len(rig.clients) else [])
        _send(rig, name, text)


def answer(rig: Rig, name: str) -> None:
    _send(rig, name, rig.clients[name].answer())


def read(rig: Rig, key: Key) -> None:
    _say(rig, key, rig.processes[key].output.popleft())


def go_on(rig: Rig, key: Key, id: int) -> None:
    _say(rig, key, rig.processes[key].server.go_on(id))


def progress(rig: Rig, key: Key, id: int) -> None:
    server = rig.processes[key].server
    mark = server.jobs[id].request.mark
    record = rig.clients[owner_of(mark)].record
    if record.calls[mark].runs == 1 and _is_at(rig, mark, key, id):
        record.missed |= {f"progress of {mark}"}
    _say(rig, key, server.progress(id))


def log(rig: Rig, key: Key, mark: str) -> None:
    server = rig.processes[key].server
    for client in observer.holders_of(rig.clients, server):
        client.record.missed |= {f"log of {mark}"}
    _say(rig, key, server.log(mark))


def update(rig: Rig) -> None:
    alive = [(key, it) for key, it in sorted(rig.processes.items()) if not it.is_stopping]
    is_steady = next((it for it in rig.happenings() if it.kind != "go on"), None) is None
    for client in rig.clients.values():
        if client.is_subscribed and is_steady and not rig.lacks_room():
            client.record.missed |= {"update"}
    for key, process in alive:
        for text in process.server.updates():
            _say(rig, key, text)


def crash(rig: Rig, key: Key) -> None:
    """It may be any caller's doing. Only a sole caller's private server would have crashed."""
    owners = set(map(owner_of, rig.processes[key].server.marks))
    if len(owners) <= 1:
        observer.excuse(it for it in rig.clients.values() if it.name in owners or not owners)
    rig.submit(events.Failed(key, "it crashed"))


def expiry(rig: Rig, key: Key) -> None:
    owners = set(map(owner_of, rig.processes[key].server.marks))
    observer.excuse(rig.clients[name] for name in sorted(owners))
    rig.submit(events.Failed(key, "it has forgotten the session", is_expiry=True))


def end(rig: Rig, key: Key) -> None:
    process = rig.processes.pop(key)
    if (cause := process.cause) and not process.server.marks:
        observer.excuse(rig.clients.values())  # A failed start fails all who wait for it.
    rig.submit(events.Exited(key, Failure(cause) if cause else None))


def restart(rig: Rig) -> None:
    observer.excuse(rig.clients.values())
    rig.submit(events.Restart(len(rig.extras), rig.scenario.actors[0].server))


def sleep(rig: Rig) -> None:
    """Unlike a restart, it is no excuse for failing a call."""
    rig.submit(events.Sleep(rig.scenario.actors[0].server))


def confirmed_sleep(rig: Rig) -> None:
    rig.submit(events.Sleep(rig.scenario.actors[0].server, may_lose_state=True))


def upgrade(rig: Rig) -> None:
    rig.traits = rig.traits._replace(version=1)


def discover(rig: Rig) -> None:
    rig.is_undisturbed = False
    if "api" not in rig.hub.state.sessions:
        rig.submit(events.Join("api", "api"))
    rig.submit(events.Discover("api", tuple(rig.hub.state.definitions.values())))


def timer(rig: Rig, timer: Timer) -> None:
    if timer.kind == "call":
        observer.excuse([rig.clients[timer.subject[0]]])
    elif timer.kind in ("greeting", "survey"):
        observer.excuse(rig.clients.values() if timer.kind == "greeting" else ())
        rig.is_undisturbed = False
    rig.timers.remove(timer)
    rig.submit(events.Fired(timer))


def _send(rig: Rig, name: str, text: str) -> None:
    rig.submit(events.FromClient(name, parse(text)))


def _say(rig: Rig, key: Key, text: str) -> None:
    rig.submit(events.FromServer(key, parse(text)))


def _is_at(rig: Rig, mark: str, key: Key, wire_id: int) -> bool:
    """Whether the client still waits for this run of its request."""
    call = rig.clients[owner_of(mark)].record.calls[mark]
    is_waiting = any(it.message.meta.get("mark") == mark for it in _waiting_calls(rig))
    return not (call.replies or call.is_cancelled or is_waiting)


def _waiting_calls(rig: Rig) -> Iterator[Any]:
    return (call for client in rig.hub.state.clients.values() for call in client.waiting.values())
