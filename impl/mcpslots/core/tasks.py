"""Whose each task is. A task is a call that goes on after its reply.

Each client's tasks run in its own process. But a server may keep them on disk, where its other
processes find them, so the hub remembers who started each.
"""

from typing import Any, Final

from mcpslots.core.state import Client, State, TaskOwner
from mcpslots.protocol import jsontext
from mcpslots.protocol.eras import RELATED_TASK_KEY
from mcpslots.protocol.messages import Message, member

MAX_TASKS: Final = 10_000
# Put before the id of another client's task, this makes the server say that it has no such task.
MASK: Final = "unknown-to-this-client-"
MAX_OWNERS: Final = 100  # Each process may count its tasks from 1, so an id can have several.
MAX_KEPT: Final = 100  # of one client's tasks, for the next daemon


def started_by(reply: Message) -> str | None:
    """The id of the task that this reply announces, in either era."""
    result = reply.result
    task = result if result.get("resultType") == "task" else result.get("task")
    id = task.get("taskId") if isinstance(task, dict) else None
    return id if isinstance(id, str) else None


def named_in(message: Message) -> Any:
    if "/tasks" in f"/{message.method}":
        return message.params.get("taskId")
    return member(message.meta, RELATED_TASK_KEY).get("taskId")


def note(state: State, client: Client, task: str) -> None:
    key = client.definition.name, task
    owner = TaskOwner(client.session, client.id, is_stateless=client.hello is None)
    state.tasks[key] = (*state.tasks.pop(key, ()), owner)[-MAX_OWNERS:]
    client.tasks = (*client.tasks, task)[-MAX_KEPT:]
    if len(state.tasks) > MAX_TASKS:
        del state.tasks[next(iter(state.tasks))]


def owners(state: State, name: str, task: object) -> tuple[TaskOwner, ...]:
    return state.tasks.get((name, task), ()) if isinstance(task, str) else ()


def masked(state: State, client: Client, request: Message) -> str:
    task = request.params.get("taskId")
    if not is_anothers(state, client, task):
        return request.text
    return jsontext.replace(request.text, ["params", "taskId"], jsontext.dump(f"{MASK}{task}"))


def is_anothers(state: State, client: Client, task: object) -> bool:
    found = owners(state, client.definition.name, task)
    if any(owner.session == client.session for owner in found):
        return False
    # A stateless client may come back on a new connection, with the task's id as its only claim.
    may_be_back = client.hello is None
    return any(
        not (may_be_back and it.is_stateless and it.session not in state.sessions) for it in found
    )
