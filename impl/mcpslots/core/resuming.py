"""A client on pipes outlives the daemon. It brings a keepsake to the next one, and goes on."""

from typing import Final

from mcpslots.core import instances, lists, tasks
from mcpslots.core.events import Resume
from mcpslots.core.processes import holds_state
from mcpslots.core.state import Client, Keepsake, State
from mcpslots.protocol.eras import client_name
from mcpslots.protocol.messages import Message

CAUSE: Final = "the mcpslots daemon was stopped or replaced"


def keepsake_of(state: State, client: Client) -> Keepsake:
    session = state.sessions[client.session]
    # A client that was turned away is on no instance, and may still be owed the news of a loss.
    instances_of_session = (state.instances[key] for key in session.instances)
    return Keepsake(
        client.hello.text if client.hello else None,
        client.is_ready,
        client.log_level,
        tuple(client.subscriptions),
        client.last_id,
        bool(session.lost) or any(it.lost or holds_state(it) for it in instances_of_session),
        client.tasks,
        client.roots.text if client.roots and client.roots.result else None,
    )


def resume(state: State, event: Resume) -> None:
    client, keepsake = state.clients.get(event.client), event.keepsake
    if client is None:
        return
    if keepsake.hello is not None:
        client.hello = Message(keepsake.hello)
        client.name = client_name(client.hello)
        client.greeting = instances.greeting_for(client.definition, client.hello)
    client.is_ready, client.log_level = keepsake.is_ready, keepsake.log_level
    client.subscriptions = dict.fromkeys(keepsake.subscriptions)
    client.last_id = keepsake.last_id  # A late answer must not match a new question.
    client.roots = Message(keepsake.roots) if keepsake.roots else None
    for task in keepsake.tasks:
        tasks.note(state, client, task)
    if keepsake.counts_on_state:
        state.sessions[client.session].lost[client.definition.name] = CAUSE
        lists.announce_change(state, client)
    client.is_returning = True
    state.unsettled_clients[client.id] = None
