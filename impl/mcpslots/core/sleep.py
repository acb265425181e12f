"""Sleep by request: a server's processes stop now, and the next call starts one again."""

from typing import Literal, TypeAlias

from mcpslots.core import processes
from mcpslots.core.events import Sleep
from mcpslots.core.state import Instance, State
from mcpslots.protocol.eras import LISTEN

# "session" is a session that has discovered the server, or a lease of it.
Use: TypeAlias = Literal["call", "subscription", "session", "restart"]


def begin(state: State, event: Sleep) -> None:
    for instance in [it for it in state.instances.values() if it.key.name == event.name]:
        if instance.process is None or use_of(state, instance):
            continue
        if event.may_lose_state or not processes.holds_state(instance):
            processes.end(state, instance, "it was put to sleep")
            state.scheduler.end(instance.key)
            instance.wish = None


def use_of(state: State, instance: Instance) -> Use | None:
    """What needs the process right now. Were it stopped, another would start at once."""
    holders = [state.clients[id] for id in instance.holders]
    calls = (call for it in holders for call in (*it.sent.values(), *it.waiting.values()))
    if any(call.message.method != LISTEN for call in calls):
        return "call"
    if instance.discoverers or any(client.is_lease for client in holders):
        return "session"
    if holders:
        return "subscription"
    entry = state.scheduler.table.get(instance.key)
    return "restart" if entry and entry.restarting else None
