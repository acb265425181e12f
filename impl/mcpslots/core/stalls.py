"""One client's read must not hold the others up for good.

Many servers do one thing at a time. So while a call may be waiting behind another client's, the
process must show signs of life: some reply, if only to a ping. One that shows none counts as
crashed, and each client's reads run again on a process of its own.
"""

from mcpslots.core import calls, greeting
from mcpslots.core.state import Instance, State
from mcpslots.protocol.eras import LISTEN


def look(state: State, instance: Instance) -> None:
    process = instance.process
    assert process is not None
    clients = [state.clients[id] for id in instance.holders]
    callers = {
        client.session
        for client in clients
        if any(call.message.method != LISTEN for call in client.sent.values())
    }
    if len(callers) < (1 if process.was_abandoned else 2):
        process.watch = "off"
    elif process.watch == "pinged":
        greeting.fail(state, instance, "it was stuck in a call, while other clients needed it")
    else:
        calls.tell_server(state, instance, "ping", {})
        calls.watch(state, instance, "pinged")
