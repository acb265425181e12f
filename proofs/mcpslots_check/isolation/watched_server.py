"""A modelled server that notices how it is treated, and that may have quirks.

"pages"       It lists each tool on a page of its own.
"mute"        It never answers a request for its tools.
"deaf"        It ignores `server/discover`, as some handshake servers do.
"old"         It speaks only the oldest revision.
"future"      It speaks only a revision that nobody knows yet.
"unwilling"   It turns every greeting down, and names no revision.
"echo"        Its greeting and its lists repeat an incidental variable.
"late"        It may announce new tools. Its later processes start without the tool "ask".
"misleading"  It has the name of a server whose hints are wrong.
"mirror"      Its tools want an argument mirrored in a header.
"prompts"     It offers prompts, and says that it offers nothing else.
"two-lists"   It offers prompts beside its tools.
"endless"     Its list of tools has no last page.
"lazy"        It asks for roots only when it gets its first call.
"""

from dataclasses import dataclass, field
from typing import Any

from mcpslots.protocol.eras import DISCOVER, HANDSHAKE_REVISIONS, INITIALIZE, INITIALIZED
from mcpslots.protocol.jsontext import dump
from mcpslots.protocol.messages import (
    CANCELLED,
    INVALID_PARAMS,
    PROGRESS,
    UNSUPPORTED_REVISION,
    Json,
    Message,
    failure,
    request,
    success,
)
from mcpslots_check.isolation.client import parse
from mcpslots_check.isolation.properties import MANNERS, refute
from mcpslots_check.isolation.server import ModelledServer
from mcpslots_spec.isolation import Request

FIRST_REFUSAL = "Not today."
FUTURE = "2099-01-01"
_MIRRORED = {"properties": {"region": {"x-mcp-header": "Region"}}}


@dataclass(slots=True)
class WatchedServer(ModelledServer):
    quirks: str = ""
    terminal: str = ""
    greeter: str = ""  # the name of the client in its handshake
    lacks_tool: bool = False
    is_initialized: bool = False
    is_pinged: bool = False
    has_refused: bool = False
    task_tokens: tuple[tuple[str, int], ...] = ()  # of the tasks that it has announced
    level: str | None = None
    questions: frozenset[str] = frozenset()  # the ids of its requests that have no answer
    cancelled: frozenset[int] = frozenset()
    reported: dict[int, int] = field(default_factory=dict)  # the progress of each job

    @property
    def wanted_jobs(self) -> list[str]:
        """The marks of the requests that it works on, and has not been told to stop."""
        return [job.request.mark for id, job in self.jobs.items() if id not in self.cancelled]

    def receive(self, message: Message, tasks: frozenset[str]) -> tuple[list[str], Request | None]:
        self._watch(message)
        method = message.method
        self.is_pinged |= method == "ping"
        if (method, self.quirks) in (("tools/list", "mute"), (DISCOVER, "deaf")):
            return [], None
        if method == "notifications/roots/list_changed" and self.traits.asks_roots:
            self.wants_roots = True
            return [self.note(request("roots", "roots/list"))], None
        if method == "tasks/list":
            return [success(message.id_text, dump({"tasks": task_list(tasks)}))], None
        if method is None and not str(message.id).startswith(("q", "roots")):
            return [], None
        output, ran = ModelledServer.receive(self, message, tasks)
        if self.quirks == "lazy" and method == INITIALIZED:
            output = []
        elif self.quirks == "lazy" and ran and self.wants_roots and "roots" not in self.questions:
            output = [*output, request("roots", "roots/list")]
        return [self.note(text) for text in output], ran

    def note(self, text: str) -> str:
        """It is about to say this."""
        message = parse(text)
        if message.is_request:
            self.questions |= {message.id}
        elif message.method is None:
            self.cancelled -= {message.id}
            self.reported.pop(message.id, None)
        return text

    def go_on(self, id: int) -> str:
        if (asked := self.jobs[id].request).verb == "start task" and id not in self.cancelled:
            self.task_tokens += ((asked.mark, id),)
        return self.note(ModelledServer.go_on(self, id))

    def progress(self, id: int) -> str:
        self.reported[id] = self.reported.get(id, 0) + 1
        params = parse(ModelledServer.progress(self, id)).params
        return request(None, PROGRESS, {**params, "progress": self.reported[id]})

    def _watch(self, message: Message) -> None:
        method, params = message.method, message.params
        if method is None:
            if message.id not in self.questions:
                refute(MANNERS, f"A server gets an answer to nothing that it asked: {message}")
            self.questions -= {message.id}
        elif method == CANCELLED:
            id = params["requestId"]
            if id in self.cancelled or not isinstance(params.get("reason", ""), str):
                refute(MANNERS, f"A server gets a needless or malformed cancellation: {message}")
            self.cancelled |= {id} & self.jobs.keys()
        elif method == INITIALIZED:
            if self.is_initialized or self.era != "handshake":
                refute(MANNERS, "A server is told that a handshake is over, but none was open.")
            self.is_initialized = True
        elif method == INITIALIZE:
            if self.era == "handshake":
                refute(MANNERS, "A server is greeted a second time.")
            self.greeter = params["clientInfo"]["name"]
        elif method not in (DISCOVER, "ping"):
            if not self.is_initialized and self.era != "stateless":
                refute(MANNERS, f"A server that has not been greeted gets {message}")
            if method == "logging/setLevel":
                self.level = params["level"]

    def _answer_at_once(self, message: Message) -> str:
        method, id, quirks = message.method, message.id_text, self.quirks
        if quirks == "unwilling":
            text, self.has_refused = "I said no." if self.has_refused else FIRST_REFUSAL, True
            return failure(id, INVALID_PARAMS, text)
        if message.params.get("uri") == "unknown":
            return failure(id, INVALID_PARAMS, "No such resource.")
        only = {"old": HANDSHAKE_REVISIONS[-1], "future": FUTURE}.get(quirks)
        if only and not self.era and message.params.get("protocolVersion") != only:
            return failure(id, UNSUPPORTED_REVISION, "Not this revision.", {"supported": [only]})
        text = ModelledServer._answer_at_once(self, message)
        if method in ("ping", "logging/setLevel", "resources/unsubscribe"):
            return success(id)
        result: Json = dict(parse(text).result)
        if method == INITIALIZE and result and self.traits.version == 0:
            return success(id, dump({**result, "serverInfo": {"name": "x", "version": "0"}}))
        if not result or not quirks:
            return text
        tools: list[Any] = result.get("tools", [])
        if quirks == "pages" and tools:
            page = int(message.params.get("cursor", 0))
            result["tools"] = tools[page : page + 1]
            result |= {"nextCursor": str(page + 1)} if tools[page + 1 :] else {}
        elif quirks == "endless" and tools:
            result["nextCursor"] = str(int(message.params.get("cursor", 0)) + 1)
        elif quirks == "two-lists":
            result["capabilities"] = {"tools": {}, "prompts": {}}
            result |= {"prompts": []} if method == "prompts/list" else {}
        elif quirks == "mirror" and tools:
            result["tools"] = [{**tool, "inputSchema": _MIRRORED} for tool in tools]
        elif quirks == "late":
            result["capabilities"] = {"tools": {"listChanged": True}}
            if self.lacks_tool and tools:
                result["tools"] = [tool for tool in tools if tool["name"] != "ask"]
        elif quirks == "echo":
            result["instructions"] = self.terminal
        elif quirks == "misleading":
            result["serverInfo"] = {"name": "sequential-thinking"}
        elif quirks == "prompts":
            result["capabilities"] = {"prompts": {}}
        return success(id, dump(result))


def task_list(tasks: frozenset[str]) -> list[Json]:
    return [{"taskId": task} for task in sorted(tasks)]
