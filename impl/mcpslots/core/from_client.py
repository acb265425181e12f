"""What a client sends. Requests join its line, which `dispatch.py` works off."""

from typing import Any, Final

from mcpslots.core import calls, greeting, roots
from mcpslots.core.effects import Reply, Write
from mcpslots.core.events import FromClient, HungUp
from mcpslots.core.placement import CALL_TOOL, UPKEEP
from mcpslots.core.state import Call, Client, State
from mcpslots.protocol.eras import DISCOVER, INITIALIZE, INITIALIZED, client_name
from mcpslots.protocol.messages import (
    CANCELLED,
    INVALID_PARAMS,
    INVALID_REQUEST,
    PROGRESS,
    SERVER_UNAVAILABLE,
    Message,
    failure,
    is_id,
    success,
)

MAX_CALLS: Final = 10_000  # of one client at a time, in flight or waiting


def take(state: State, event: FromClient) -> None:
    client, message = state.clients.get(event.client), event.message
    if client is None:
        if message.is_request:
            text = failure(message.id_text, SERVER_UNAVAILABLE, "The connection is closed.")
            state.effects.append(Reply(event.client, text, event.ticket))
        return
    _note_activity(state, client, message)
    call = Call(message, event.ticket, event.headers, state.now)
    if message.method is None:
        _take_answer(state, client, message)
    elif message.id is None:
        _take_notification(state, client, call)
    elif (answer := _answer_at_once(state, client, message)) is not None:
        state.effects.append(Reply(client.id, answer, event.ticket))
    else:
        if message.method == INITIALIZE:
            _drop_probes(state, client)
        client.waiting[message.id] = call
        state.unsettled_clients[client.id] = None


def note_hang_up(state: State, event: HungUp) -> None:
    if client := state.clients.get(event.client):
        for call in (*client.sent.values(), *client.waiting.values()):
            call.is_unheard |= call.ticket == event.ticket


def _note_activity(state: State, client: Client, message: Message) -> None:
    session = state.sessions[client.session]
    if client.name is None:
        client.name = client_name(message)
    if session.is_resting:
        session.is_resting = False
        for key in session.instances if message.method == DISCOVER else ():
            state.instances[key].lost = None  # It opens anew, and so expects no state.
        if message.method == DISCOVER:
            session.lost.clear()
    if not client.is_ready and message.method not in (INITIALIZE, DISCOVER):
        client.is_ready = True
        for text in client.unasked:
            calls.tell(state, client, text, must_arrive=True)
        client.unasked.clear()


def _answer_at_once(state: State, client: Client, message: Message) -> str | None:
    definition = client.successor or client.definition  # A new tool filter holds at once.
    if message.id in client.sent or message.id in client.waiting:
        return failure(message.id_text, INVALID_REQUEST, "A request with this id is in flight.")
    if len(client.sent) + len(client.waiting) >= MAX_CALLS:
        text = f"A client may have {MAX_CALLS} calls in flight, and no more."
        return failure(message.id_text, INVALID_REQUEST, text)
    if message.method == CALL_TOOL and definition.has_filter:
        tool = message.params.get("name")
        if not isinstance(tool, str) or not definition.config.allows_tool(tool):
            text = f"Tool {tool!r} is not let through by the tool filter of {definition.name!r}."
            return failure(message.id_text, INVALID_PARAMS, text)
    if message.method == "ping" and client.hello is not None:
        # It asks after the client's own connection, and must neither wake a server nor keep it up.
        instance = state.instance_of(client)
        if not (instance and instance.owner and instance.process and instance.process.has_state):
            return success(message.id_text)
    return None


def _drop_probes(state: State, client: Client) -> None:
    """A client that goes on to `initialize` has stopped waiting for `server/discover`."""
    for call in [call for call in client.waiting.values() if call.message.method == DISCOVER]:
        calls.finish(state, client, call, greeting.ignored_probe(call.message.id_text))


def _take_notification(state: State, client: Client, call: Call) -> None:
    message = call.message
    if message.method == CANCELLED:
        id: Any = message.params.get("requestId")
        cancelled = (client.sent.get(id) or client.waiting.get(id)) if is_id(id) else None
        if cancelled is not None:
            calls.finish(state, client, cancelled, None, message.params.get("reason"))
    elif message.method == PROGRESS:
        token = message.params.get("progressToken")
        for key, asked in client.questions.values():
            if key and token is not None and asked.meta.get("progressToken") == token:
                state.effects.append(Write(key, message.text))
    elif message.method == roots.CHANGED:
        roots.note_change(state, client, message)
    elif message.method in (INITIALIZED, INITIALIZE, CALL_TOOL) or message.method in UPKEEP:
        pass  # The hub sends the first itself. The others would get around their checks.
    elif len(client.waiting) < MAX_CALLS:
        client.last_id += 1
        client.waiting[client.last_id,] = call
        state.unsettled_clients[client.id] = None


def _take_answer(state: State, client: Client, answer: Message) -> None:
    question = client.questions.pop(answer.id, None) if type(answer.id) is int else None
    if question is not None and question.key is None:
        roots.take_answer(state, client, answer)
    elif question is not None and question.key is not None:
        state.effects.append(Write(question.key, answer.with_id(question.request.id_text)))
