"""New limits and new definitions take effect while clients stay connected.

A client goes over to its new definition at the first moment at which it has no call in flight. The
old process ends with its last client. If it held state, its owner is told, as after a crash.
Clients of one session that have a process of their own count as one, since they share its state.
"""

from dataclasses import replace
from itertools import chain
from typing import Final

from mcpslots.core import calls, instances, lists, processes
from mcpslots.core.definition import Definition
from mcpslots.core.events import Reconfigure, Redefine
from mcpslots.core.state import Client, Instance, State
from mcpslots.protocol import eras

CAUSE: Final = "its entry in the config was changed"


def reconfigure(state: State, event: Reconfigure) -> None:
    state.settings = event.settings
    state.scheduler.set_limits(event.limits)
    before, state.definitions = state.definitions, {it.name: it for it in event.definitions}
    successors = {
        name: _successor(old, state.definitions.get(name))
        for name, old in before.items()
        if old != state.definitions.get(name)
    }
    for name, new in state.definitions.items():
        if name not in before:
            successors[name] = _successor(new, new)
    for client in state.clients.values():
        if successor := successors.get(client.definition.name):
            redefine(state, Redefine(client.id, successor))
    for instance in state.instances.values():
        state.unsettled_instances[instance.key] = None  # Its time to linger may have changed.
        if successor := successors.get(instance.key.name):
            _hand_on(state, instance, successor)


def redefine(state: State, event: Redefine) -> None:
    if client := state.clients.get(event.client):
        client.successor = event.definition
        state.unsettled_clients[client.id] = None


def note_arrival(state: State, client: Client) -> None:
    """A new client stays with the old definition for as long as the rest of its session does."""
    for key in state.sessions[client.session].instances:
        instance = state.instances[key]
        if instance.owner == client.session and instance.clients:
            sibling = state.clients[next(iter(instance.clients))]
            if sibling.successor == client.definition:
                client.definition, client.successor = sibling.definition, sibling.successor


def note_departure(state: State, client: Client) -> None:
    """Note that a client has left its instance before it could move to a changed entry."""
    if client.successor is not None:
        for own in instances.own_instances(state, client.session, client.definition):
            state.unsettled_clients.update(own.clients)
            if not _can_stay(client.definition, client.successor):
                _retire(state, own)


def follow(state: State, client: Client) -> None:
    """Move the client over to its new definition, unless it has a call in flight."""
    definition, old = client.successor, state.instance_of(client)
    assert definition is not None
    owned = instances.own_instances(state, client.session, client.definition)
    together = chain([client], (state.clients[id] for own in owned for id in own.clients))
    if any(call.message.method != eras.LISTEN for it in together for call in it.sent.values()):
        return
    client.successor = None
    for own in owned:
        state.unsettled_clients.update(own.clients)
    if definition == client.definition:
        return
    lists.announce_change(state, client)
    is_same_process = _can_stay(client.definition, definition)
    client.definition = definition
    if old is not None and is_same_process:
        old.definition = replace(old.definition, config=definition.config)
        return
    client.greeting = instances.greeting_for(definition, client.hello)
    client.is_returning = True
    if old is not None:
        calls.recall(state, client, list(client.sent.values()))
        instances.detach(state, client)
    for instance in owned if old is None or old.owner else [*owned, old]:
        _retire(state, instance)


def _successor(old: Definition, new: Definition | None) -> Definition:
    """The clients of an entry that is gone stay connected, since it may come back."""
    if new is None:
        return replace(old, obstacle="it has been removed from the config")
    return new if new.config.enabled else replace(new, obstacle="it is switched off in the config")


def _can_stay(old: Definition, new: Definition) -> bool:
    return old.fingerprint == new.fingerprint and not new.obstacle


def _hand_on(state: State, instance: Instance, successor: Definition) -> None:
    if _can_stay(instance.definition, successor):
        instance.definition = successor
        return
    for id in instance.discoverers:
        if id != instance.owner:
            del state.sessions[id].instances[instance.key]
    instance.discoverers.clear()
    _retire(state, instance)


def _retire(state: State, instance: Instance) -> None:
    if instance.clients:
        return
    processes.end(state, instance, CAUSE)
    if instance.owner is not None and instance.lost:
        state.sessions[instance.owner].lost[instance.key.name] = instance.lost
    instance.lost = instance.wish = None
    state.scheduler.end(instance.key)
    state.unsettled_instances[instance.key] = None
