"""A modelled MCP server: one process, which speaks real messages and keeps the model's state.

It runs a request on arrival, and may reply, report progress, ask and log at any later time. It
ignores cancellations, as a server may, and it goes on logging after it has replied.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from mcpslots.protocol.eras import (
    CAPABILITIES_KEY,
    DISCOVER,
    INITIALIZE,
    INITIALIZED,
    LISTEN,
    STATELESS_REVISION,
    SUBSCRIPTION_KEY,
)
from mcpslots.protocol.jsontext import dump
from mcpslots.protocol.messages import (
    CANCELLED,
    INVALID_PARAMS,
    LOG,
    METHOD_NOT_FOUND,
    PROGRESS,
    UNSUPPORTED_REVISION,
    Json,
    Message,
    failure,
    member,
    request,
    success,
)
from mcpslots_check.isolation.client import greeting_words
from mcpslots_spec import isolation as model
from mcpslots_spec.isolation import Answer, Request

_WRONG_ERA = ((INITIALIZE, "stateless"), (DISCOVER, "handshake"))


class Traits(NamedTuple):
    eras: Literal["handshake", "stateless", "both"] = "both"
    asks_roots: bool = False
    # In version 0, the tool "write" only read. A catalog of that version is stale.
    version: int = 1


class Job(NamedTuple):
    """A request that has run and has no reply yet."""

    request: Request
    answer: Answer
    token: int | None
    step: Literal["asks", "waits", "replies"] = "replies"


@dataclass(slots=True)
class ModelledServer:
    traits: Traits
    state: model.Server = field(default_factory=lambda: model.Server(""))
    era: str = ""  # It keeps the one that its connection opened in.
    wants_roots: bool = False
    roots: str = ""
    jobs: dict[int, Job] = field(default_factory=dict)
    listeners: dict[int, str] = field(default_factory=dict)
    is_subscribed: bool = False
    marks: tuple[str, ...] = ()  # of all that it has run

    def receive(self, message: Message, tasks: frozenset[str]) -> tuple[list[str], Request | None]:
        """Returns what it sends at once, and the request that it has run. `tasks` are on disk."""
        if message.method is None:
            self._take_answer(message)
        elif message.method == INITIALIZED and self.wants_roots:
            return [request("roots", "roots/list")], None
        elif message.method == CANCELLED:
            self.listeners.pop(message.params["requestId"], None)
        elif "mark" in message.meta:
            return self._run(message, tasks)
        elif message.is_request:
            return [self._answer_at_once(message)], None
        return [], None

    @property
    def able_jobs(self) -> list[int]:
        """Those that can go on now. It answers nothing before it knows the roots."""
        return (
            [] if self.wants_roots else [id for id, job in self.jobs.items() if job.step != "waits"]
        )

    def go_on(self, id: int) -> str:
        """Ask the job's question, or reply."""
        job = self.jobs[id]
        if job.step == "asks" and self.era == "handshake":
            self.jobs[id] = job._replace(step="waits")
            return request(f"q{id}", "sampling/createMessage", {"mark": job.request.mark})
        del self.jobs[id]
        answer = job.answer._replace(greeting=f"{job.answer.greeting} {self.roots}".strip())
        if job.request.verb == "get task" and not answer.task:
            return failure(str(id), INVALID_PARAMS, "No such task.", {"answer": answer})
        result: Json = {"answer": answer}
        if job.step == "asks":
            result["resultType"] = "input_required"
        elif job.request.verb == "start task":
            task = {"taskId": job.request.mark}
            result |= {"task": task} if self.era == "handshake" else {"resultType": "task", **task}
        return success(str(id), dump(result))

    def progress(self, id: int) -> str:
        job = self.jobs[id]
        return request(None, PROGRESS, {"progressToken": job.token, "mark": job.request.mark})

    def log(self, mark: str) -> str:
        return request(None, LOG, {"level": "info", "mark": mark})

    def updates(self) -> list[str]:
        """The resource has changed, through no client's doing."""
        tagged = [
            {"mark": mark, "_meta": {SUBSCRIPTION_KEY: id}} for id, mark in self.listeners.items()
        ]
        every = [*tagged, *[{}] * self.is_subscribed]
        return [
            request(None, "notifications/resources/updated", {"uri": "r", **it}) for it in every
        ]

    def _run(self, message: Message, tasks: frozenset[str]) -> tuple[list[str], Request]:
        mark, params = message.meta["mark"], message.params
        verb: Any = "get task" if "taskId" in params else params.get("name", "subscribe")
        asked = Request(verb, mark, params.get("taskId", ""))
        state = replace(self.state, tasks=tasks)
        if self.era == "stateless":
            state = replace(
                state, greeting=greeting_words(self.era, message.meta[CAPABILITIES_KEY], "")
            )
        state, answer = model.run(state, asked)
        self.state = replace(self.state, notes=state.notes)
        self.marks += (mark,)
        if message.method == LISTEN:
            self.listeners[message.id] = mark
            agreed = {"mark": mark, "_meta": {SUBSCRIPTION_KEY: message.id}}
            return [request(None, "notifications/subscriptions/acknowledged", agreed)], asked
        self.is_subscribed |= verb == "subscribe"
        token = message.meta["progressToken"]
        self.jobs[message.id] = Job(asked, answer, token, "asks" if verb == "ask" else "replies")
        return [], asked

    def _take_answer(self, message: Message) -> None:
        if message.id == "roots":
            self.wants_roots = False
            self.roots = "".join(root["uri"] for root in message.result.get("roots", ()))
            return
        id = int(message.id[1:])
        job = self.jobs[id]
        # An answer from anyone but the caller shows in the reply, as a refusal does.
        if not job.request.mark.startswith(message.result.get("from", "nobody")):
            job = job._replace(answer=job.answer._replace(greeting="without its client's answer"))
        self.jobs[id] = job._replace(step="replies")

    def _answer_at_once(self, message: Message) -> str:
        method, id, traits = message.method, message.id_text, self.traits
        era = self.era or {INITIALIZE: "handshake", DISCOVER: "stateless"}.get(method, "")
        if traits.eras not in ("both", era) or (method, era) in _WRONG_ERA:
            code = UNSUPPORTED_REVISION if method == INITIALIZE else METHOD_NOT_FOUND
            return failure(id, code, "Not in this era.", {"supported": [STATELESS_REVISION]})
        self.era = era
        result: Json = {"capabilities": {"tools": {}, "logging": {}}, "ttlMs": 1000}
        if method == INITIALIZE:
            capabilities = member(message.params, "capabilities")
            self.state = model.Server(greeting_words(era, capabilities, ""))
            self.wants_roots = traits.asks_roots and "roots" in capabilities
            result["protocolVersion"] = message.params["protocolVersion"]
        elif method == DISCOVER:
            result["supportedVersions"] = [STATELESS_REVISION]
        elif method == "tools/list":
            # In the handshake era a task is asked for, and may run a read-only tool.
            hints = {
                "read": True,
                "ask": True,
                "start task": self.era == "handshake",
                "write": not traits.version,
            }
            result["tools"] = [
                {"name": name, "annotations": {"readOnlyHint": hint}}
                for name, hint in hints.items()
            ]
        elif method.startswith("resources/"):
            self.is_subscribed = method == "resources/subscribe"
        return success(id, dump(result))
