"""A modelled MCP client: the messages that it sends, and what it makes of those that it gets.

All clients number their requests and progress tokens from 1, so these collide.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from mcpslots.protocol.eras import (
    CAPABILITIES_KEY,
    DISCOVER,
    HANDSHAKE_REVISIONS,
    INITIALIZE,
    INITIALIZED,
    LISTEN,
    REVISION_KEY,
    STATELESS_REVISION,
    SUBSCRIPTION_KEY,
)
from mcpslots.protocol.jsontext import dump
from mcpslots.protocol.messages import CANCELLED, PROGRESS, Json, Message, member, request, success
from mcpslots_spec import isolation as model
from mcpslots_spec.isolation import Answer, Call, Request, Verb

Era = Literal["handshake", "stateless"]

parse = lru_cache(maxsize=4096)(Message)


class Profile(NamedTuple):
    """How a client greets. With `probes`, it first asks whether the server is stateless."""

    era: Era = "handshake"
    capability: str = "sampling"
    roots: str = ""
    probes: bool = False


def greeting_words(era: str, capabilities: Json, roots: str) -> str:
    return " ".join(filter(None, [era, *capabilities, roots]))


@dataclass(slots=True)
class ModelledClient:
    name: str
    session: str
    profile: Profile
    record: model.Client
    phase: Literal["new", "probing", "greeting", "ready", "gone"] = "new"
    marks: dict[int, str] = field(default_factory=dict)  # by id
    questions: list[tuple[int, str]] = field(default_factory=list)  # each with its answer
    is_subscribed: bool = False
    may_be_warned: bool = False  # a process has ended that may have remembered something of it
    last_id: int = 0

    @classmethod
    def new(
        cls, name: str, profile: Profile, *, server_asks_roots: bool, joins: str = ""
    ) -> "ModelledClient":
        roots = profile.roots if server_asks_roots else ""
        server = model.Server(greeting_words(profile.era, _capabilities(profile), roots))
        return cls(name, joins or name, profile, model.Client(server))

    @property
    def open_calls(self) -> list[Call]:
        return [it for it in self.record.calls.values() if not it.replies and not it.is_cancelled]

    def greet(self) -> str:
        if self.profile.era == "stateless" or (self.profile.probes and self.phase == "new"):
            self.phase = "greeting" if self.profile.era == "stateless" else "probing"
            return request("probe", DISCOVER, {"_meta": self._envelope()})
        self.phase = "greeting"
        params = {
            "protocolVersion": HANDSHAKE_REVISIONS[0],
            "capabilities": _capabilities(self.profile),
            "clientInfo": {"name": self.name, "version": "1"},
        }
        return request("hello", INITIALIZE, params)

    def send(self, verb: Verb, task: str = "") -> str:
        self.last_id += 1
        mark = self.marks[self.last_id] = f"{self.name}{self.last_id}"
        self.record.calls[mark] = Call(Request(verb, mark, task))
        is_stateless = self.profile.era == "stateless"
        meta = {
            "progressToken": self.last_id,
            "mark": mark,
            **(self._envelope() if is_stateless else {}),
        }
        method, params = "tools/call", dict[str, Any](name=verb)
        if verb == "start task" and not is_stateless:
            params["task"] = {}
        elif verb == "get task":
            method, params = "tasks/get", {"taskId": task}
        elif verb == "subscribe":
            method, params = (LISTEN, {}) if is_stateless else ("resources/subscribe", {"uri": "r"})
        return request(self.last_id, method, {**params, "_meta": meta})

    def send_other(self, method: str, params: Json | None = None) -> str:
        """A request that the model says nothing about."""
        self.last_id += 1
        meta = {"_meta": self._envelope()} if self.profile.era == "stateless" else {}
        return request(self.last_id, method, {**(params or {}), **meta})

    def cancel(self, call: Call) -> str:
        call.is_cancelled = True
        self.record.missed -= {
            f"{kind} of {call.request.mark}" for kind in ("progress", "question")
        }
        self.is_subscribed &= call.request.verb != "subscribe"
        id = next(id for id, mark in self.marks.items() if mark == call.request.mark)
        return request(None, CANCELLED, {"requestId": id})

    def answer(self) -> str:
        id, result = self.questions.pop(0)
        return success(str(id), result)

    def hear(self, text: str) -> str | None:
        """Take a message in. Returns what a client sends back at once, if anything."""
        message = parse(text)
        if message.method is None:
            return self._hear_reply(message)
        params, record = message.params, self.record
        mark, kind = str(params.get("mark", "")), "question" if message.is_request else "log"
        if message.method == "roots/list":
            self.questions.append((message.id, dump({"roots": [{"uri": self.profile.roots}]})))
        elif message.is_request:
            self.questions.append((message.id, dump({"from": self.name})))
        elif message.method == CANCELLED:
            self.questions = [it for it in self.questions if it[0] != params["requestId"]]
        elif message.method == PROGRESS:
            kind = "progress"
            mark = (
                mark
                if self.marks.get(params["progressToken"]) == mark
                else f"{mark} under another's token"
            )
        elif (
            SUBSCRIPTION_KEY in message.meta
            and self.marks.get(message.meta[SUBSCRIPTION_KEY]) != mark
        ):
            mark = f"{mark} under another's subscription"
        elif message.method.endswith("/acknowledged"):
            self.is_subscribed = not record.calls[mark].is_cancelled
        elif message.method.endswith("/updated"):
            record.missed -= {"update"}
            is_wanted = any(call.request.verb == "subscribe" for call in record.calls.values())
            mark = mark if is_wanted else "an update for another"
        record.missed -= {f"{kind} of {mark}"}
        if mark and mark not in record.calls:
            record.overheard |= {mark}
        return None

    def _hear_reply(self, reply: Message) -> str | None:
        if reply.id == "probe" and self.phase == "probing":
            return self.greet()
        if reply.id in ("probe", "hello"):
            self.phase = "ready" if reply.result else "new"
            return request(None, INITIALIZED) if reply.id == "hello" and reply.result else None
        call = self.record.calls.get(self.marks.get(reply.id, ""))
        if call is None:
            return None
        found = reply.result.get("answer") or member(reply.error, "data").get("answer")
        if found is None:
            call.replies += ("error",)
            self.record.is_owed_warning &= call.request.verb == "subscribe"
            self.record.missed -= {
                f"{kind} of {call.request.mark}" for kind in ("progress", "question")
            }
        else:
            call.replies += (Answer(found[0], found[1], tuple(found[2]), found[3]),)
        if call.request.verb == "subscribe":
            self.is_subscribed = found is not None and self.profile.era == "handshake"
        return None

    def _envelope(self) -> Json:
        return {REVISION_KEY: STATELESS_REVISION, CAPABILITIES_KEY: _capabilities(self.profile)}


def _capabilities(profile: Profile) -> Json:
    return {profile.capability: {}, **({"roots": {}} if profile.roots else {})}
