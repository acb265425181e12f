"""Holds one state of the hub and its surroundings against the specification."""

from collections.abc import Iterator

from mcpslots.core import events
from mcpslots_check.explore.copying import copy
from mcpslots_check.explore.world import Violation, require
from mcpslots_check.isolation import moves, observer
from mcpslots_check.isolation.properties import NOTHING_LEFT, ONE_REPLY, READERS_SHARE
from mcpslots_check.isolation.rig import Rig
from mcpslots_check.pool.words import view_words, words
from mcpslots_spec import capacity


def check(rig: Rig) -> Iterator[str]:
    is_at_rest = next(rig.happenings(), None) is None and not rig.lacks_room()
    for client in rig.clients.values():
        observer.check(client, is_at_rest=is_at_rest and client.phase != "gone")
    require("capacity", [capacity.limits_hold], rig.capacity_view(), view_words)
    _check_sharing(rig)
    if all(client.phase == "gone" for client in rig.clients.values()):
        _check_nothing_left(rig)
    if not is_at_rest and any(client.open_calls for client in rig.clients.values()):
        yield ONE_REPLY


def _check_sharing(rig: Rig) -> None:
    scenario = rig.scenario
    if rig.is_undisturbed and scenario.settings.pooling and not scenario.is_remote:
        kinds = {
            (it.server, rig.clients[name].record.server.greeting)
            for name, it in zip(rig.clients, scenario.actors, strict=True)
        }
        greeted = [key for key, it in rig.processes.items() if it.server.era]
        if len(greeted) > len(kinds):
            raise Violation([READERS_SHARE.id], f"The processes are {words(tuple(greeted))}.")


def _check_nothing_left(rig: Rig) -> None:
    """All clients have gone. Let all that remains come to its end, on a copy."""
    end = copy(rig)
    end.submit(events.Leave("api"))
    for _ in range(100):
        stopping = [key for key, it in end.processes.items() if it.is_stopping]
        if stopping:
            moves.end(end, stopping[0])
        elif end.timers:
            moves.timer(end, min(end.timers, key=str))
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
