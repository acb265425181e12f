"""The server that the scenarios of @modelcontextprotocol/conformance expect to find.

It is built on the official SDK, which shares no code with the daemon, and it speaks both eras.
With no argument it serves stdio. Given the descriptor of a listening socket, it serves HTTP there.
"""

import asyncio
import hashlib
import inspect
import socket
import sys
import uuid
import warnings
from datetime import UTC, datetime

import uvicorn
from mcp import MCPDeprecationWarning, MCPError, Method, types
from mcp.server.lowlevel import Server
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http import EventMessage, EventStore
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.subscriptions import PromptsListChanged, ToolsListChanged

# The older era still has logging and sampling, and its scenarios ask for them.
warnings.simplefilter("ignore", MCPDeprecationWarning)

STATELESS = "2026-07-28"
KEY = "io.modelcontextprotocol/"
TASKS_EXTENSION = KEY + "tasks"
STRING = {"type": "string"}
PNG = "iVBORw0KGgo="  # This is only the signature of a PNG, which no scenario decodes.
IMAGE = {"type": "image", "data": PNG, "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": "UklGRgQAAABXQVZF", "mimeType": "audio/wav"}
UNCACHED = {"ttlMs": 0, "cacheScope": "private"}

bus = InMemorySubscriptionBus()
server = Server("conformance", version="1", on_subscriptions_listen=ListenHandler(bus))
server.extensions = {TASKS_EXTENSION: {}, KEY + "skills": {"directoryRead": True}}
# The SDK seals each `requestState`, and refuses one that was tampered with.
server.middleware.append(
    RequestStateBoundary(RequestStateSecurity.ephemeral(), default_audience=server.name)
)


def handles(*methods):
    """Register a function of the context and the parameters as they were on the wire."""

    def register(function):
        async def handler(ctx, _):
            result = function(ctx, ctx.params or {})
            if inspect.isawaitable(result):
                result = await result
            stateless = ctx.protocol_version == STATELESS
            return {"resultType": "complete", **result} if stateless else result

        for method in methods:
            if method.startswith("tasks/"):
                # This makes the SDK compare the `Mcp-Name` header with the task's id.
                declared = Method(method, TaskParams, types.Result, name_param="taskId")
                server.add_method(declared, handler)
            else:
                server.add_request_handler(method, types.RequestParams, handler)
        return function

    return register


class TaskParams(types.RequestParams):
    task_id: str


def look_up(table, key, field):
    if key not in table:
        raise MCPError(types.INVALID_PARAMS, f"Unknown {field}", {field: key})
    return table[key]


def text(value):
    return {"type": "text", "text": str(value)}


def says(value):
    return {"content": [text(value)]}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "in"}}


# Tools

tools = {}


def tool(name, function, read_only=False, schema=None):
    listed = {"name": name, "description": name, "inputSchema": schema or {"type": "object"}}
    tools[name] = function, {**listed, "annotations": {"readOnlyHint": read_only}}


def changing_tool(function):
    tool(function.__name__, function)


def fixed_tool(name, *content, schema=None, **fields):
    tool(name, lambda ctx, **_: {"content": list(content), **fields}, True, schema)


@handles("tools/list")
def list_tools(ctx, params):
    return {"tools": [listed for _, listed in tools.values()], **UNCACHED}


@handles("tools/call")
def call_tool(ctx, params):
    function, _ = look_up(tools, params["name"], "name")
    return function(ctx, **(params.get("arguments") or {}))


ADDRESS = {"$anchor": "addressDef", "type": "object", "properties": {"city": STRING}}
CONTACT = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": ADDRESS},
    "properties": {"address": {"$ref": "#/$defs/address"}, "phone": STRING, "email": STRING},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["address"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}
MIRRORED = {"type": "object", "properties": {"region": {**STRING, "x-mcp-header": "Region"}}}

# The scenario about standard headers calls the first tool of the list without arguments.
fixed_tool("test_simple_text", text("simple"))
fixed_tool("test_image_content", IMAGE)
fixed_tool("test_audio_content", AUDIO)
fixed_tool("test_embedded_resource", embedded("test://embedded"))
fixed_tool("test_multiple_content_types", text("mixed"), IMAGE, embedded("test://mixed"))
fixed_tool("test_error_handling", text("failed as asked"), isError=True)
fixed_tool("json_schema_2020_12_tool", text("noted"), schema=CONTACT)
fixed_tool("test_custom_header", text("routed"), schema=MIRRORED)
tool("greet", lambda ctx, name: says(f"Hello, {name}!"), read_only=True)


async def report_progress(ctx):
    for done in (0, 50, 100):
        await ctx.session.report_progress(done, 100)
    return says("progressed")


async def log_thrice(ctx):
    for stage in ("started", "working", "done"):
        await ctx.session.send_log_message("info", stage, related_request_id=ctx.request_id)
    return says("logged")


async def drop_stream(ctx):
    """Over HTTP, only a client that resumes the stream gets this result."""
    if ctx.close_sse_stream:
        await ctx.close_sse_stream()
    return says("resumed")


tool("test_tool_with_progress", report_progress, read_only=True)
tool("test_reconnection", drop_stream, read_only=True)
tool("test_tool_with_logging", log_thrice)
tool("test_logging_tool", log_thrice)


@changing_tool
async def test_trigger_tool_change(ctx):
    fixed_tool(f"added_{len(tools)}", text("added"))
    await bus.publish(ToolsListChanged())
    return says("changed")


@changing_tool
async def test_trigger_prompt_change(ctx):
    prompts[f"added_{len(prompts)}"] = lambda ctx: messages(text("added"))
    await bus.publish(PromptsListChanged())
    return says("changed")


# In the older era, the server asks its client with a request of its own.


@changing_tool
async def test_sampling(ctx, prompt):
    question = [types.SamplingMessage(role="user", content=text(prompt))]
    related = ctx.request_id
    answer = await ctx.session.create_message(question, max_tokens=100, related_request_id=related)
    return says(answer.content)


def eliciting_tool(name, /, **properties):
    async def elicit(ctx, message="Fill this in."):
        schema = {"type": "object", "properties": properties}
        return says(await ctx.session.elicit_form(message, schema, ctx.request_id))

    tool(name, elicit)


OPTIONS = {**STRING, "enum": ["option1", "option2"]}
TITLED = [{"const": "value1", "title": "One"}, {"const": "value2", "title": "Two"}]
eliciting_tool("test_elicitation", username=STRING, email=STRING)
eliciting_tool(
    "test_elicitation_sep1034_defaults",
    name={**STRING, "default": "John Doe"},
    age={"type": "integer", "default": 30},
    score={"type": "number", "default": 95.5},
    status={**STRING, "enum": ["active", "inactive", "pending"], "default": "active"},
    verified={"type": "boolean", "default": True},
)
eliciting_tool(
    "test_elicitation_sep1330_enums",
    untitledSingle=OPTIONS,
    titledSingle={**STRING, "oneOf": TITLED},
    legacyEnum={**STRING, "enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
    untitledMulti={"type": "array", "items": OPTIONS},
    titledMulti={"type": "array", "items": {"anyOf": TITLED}},
)


# In the stateless era, it returns its questions, and the client calls again with the answers.


def form(field, kind="string"):
    schema = {"type": "object", "properties": {field: {"type": kind}}, "required": [field]}
    params = {"message": f"Give the {field}.", "requestedSchema": schema}
    return {"method": "elicitation/create", "params": params}


NAME, CONFIRM = form("name"), form("ok", "boolean")
ROOTS = {"method": "roots/list", "params": {}}
SAMPLE = {
    "method": "sampling/createMessage",
    "params": {"messages": [{"role": "user", "content": text("Say hello.")}], "maxTokens": 50},
}


def capabilities(ctx):
    return ctx.params.get("_meta", {}).get(KEY + "clientCapabilities", {})


def missing_capability(required):
    data = {"requiredCapabilities": required}
    return MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, "A capability is missing", data)


def asking(*rounds, then=lambda ctx, answers: says(f"state-ok: {answers}")):
    """Ask each round's questions until all are answered. The state is the round's number."""

    def ask(ctx):
        number = int(ctx.params.get("requestState", 0))
        answers = ctx.params.get("inputResponses") or {}
        if rounds[number].keys() <= answers.keys():
            number += 1
        if number == len(rounds):
            return then(ctx, answers)
        questions = {"inputRequests": rounds[number], "requestState": str(number)}
        return {"resultType": "input_required", **questions}

    return ask


for suffix, rounds in {
    "elicitation": [{"user_name": NAME}],
    "sampling": [{"capital_question": SAMPLE}],
    "list_roots": [{"client_roots": ROOTS}],
    "request_state": [{"confirm": CONFIRM}],
    "tampered_state": [{"confirm": CONFIRM}],
    "multiple_inputs": [{"user_name": NAME, "greeting": SAMPLE, "client_roots": ROOTS}],
    "multi_round": [{"step1": NAME}, {"step2": form("color")}],
}.items():
    tool(f"test_input_required_result_{suffix}", asking(*rounds))
tool("test_streaming_elicitation", asking({"user_name": NAME}))


@changing_tool
def test_input_required_result_capabilities(ctx):
    questions = {"elicitation": NAME, "sampling": SAMPLE, "roots": ROOTS}
    return asking({key: questions[key] for key in questions if key in capabilities(ctx)})(ctx)


@changing_tool
def test_missing_capability(ctx):
    if "sampling" not in capabilities(ctx):
        raise missing_capability({"sampling": {}})
    return asking({"greeting": SAMPLE})(ctx)


# Tasks

tasks = {}
# The scenarios poll for a task's end, so its seconds can be short.
SECOND = 0.05


def accepts_tasks(ctx):
    return TASKS_EXTENSION in capabilities(ctx).get("extensions", {})


def require_tasks(ctx):
    if not accepts_tasks(ctx):
        raise missing_capability({"extensions": {TASKS_EXTENSION: {}}})


def start_task(ctx, seconds=0, questions=None, **outcome):
    """The task waits for answers if it has questions, and otherwise ends with `outcome`."""
    require_tasks(ctx)
    id, now = uuid.uuid4().hex, datetime.now(UTC).isoformat()
    task = {"taskId": id, "status": "working", "createdAt": now, "lastUpdatedAt": now}
    task |= {"ttlMs": 600_000, "pollIntervalMs": 50}
    tasks[id] = dict(task)
    if questions:
        tasks[id] |= {"status": "input_required", "inputRequests": questions}
    else:
        status = "failed" if "error" in outcome else "completed"
        asyncio.get_running_loop().call_later(seconds * SECOND, end, tasks[id], status, outcome)
    return {"resultType": "task", **task}


def end(task, status, outcome):
    if task["status"] in ("working", "input_required"):
        task.pop("inputRequests", None)
        task.update(outcome, status=status, lastUpdatedAt=datetime.now(UTC).isoformat())


@changing_tool
def slow_compute(ctx, seconds, label=""):
    return start_task(ctx, seconds, result=says(label)) if accepts_tasks(ctx) else says(label)


def greet_in_task(ctx, answers):
    return start_task(ctx, result=says(f"Hello, {answers['user_name']['content']['name']}!"))


CRASH = {"code": types.INTERNAL_ERROR, "message": "crashed as asked"}
tool("failing_job", lambda ctx: start_task(ctx, 1, result={**says("failed"), "isError": True}))
tool("protocol_error_job", lambda ctx: start_task(ctx, error=CRASH))
tool("confirm_delete", lambda ctx, filename: start_task(ctx, questions={"confirm": CONFIRM}))
tool("multi_input", lambda ctx: start_task(ctx, questions={"name": NAME, "confirm": CONFIRM}))
tool("test_tool_with_task", asking({"user_name": NAME}, then=greet_in_task))


@handles("tasks/get")
def get_task(ctx, params):
    require_tasks(ctx)
    return look_up(tasks, params["taskId"], "taskId")


@handles("tasks/update")
def update_task(ctx, params):
    task = get_task(ctx, params)
    if questions := task.get("inputRequests"):
        for key in params["inputResponses"]:
            questions.pop(key, None)
        if not questions:
            end(task, "completed", {"result": says("answered")})
    return {}


@handles("tasks/cancel")
def cancel_task(ctx, params):
    end(get_task(ctx, params), "cancelled", {})
    return {}


# Prompts


def messages(*parts):
    return {"messages": [{"role": "user", "content": part} for part in parts]}


prompts = {
    "test_simple_prompt": lambda ctx: messages(text("simple")),
    "test_prompt_with_arguments": lambda ctx, arg1, arg2: messages(text(f"{arg1} and {arg2}")),
    "test_prompt_with_embedded_resource": lambda ctx, resourceUri: messages(embedded(resourceUri)),
    "test_prompt_with_image": lambda ctx: messages(IMAGE, text("What is this?")),
    "test_input_required_result_prompt": asking(
        {"user_context": form("context")}, then=lambda ctx, answers: messages(text(answers))
    ),
}


@handles("prompts/list")
def list_prompts(ctx, params):
    return {"prompts": [{"name": name, "description": name} for name in prompts], **UNCACHED}


@handles("prompts/get")
def get_prompt(ctx, params):
    return look_up(prompts, params["name"], "name")(ctx, **(params.get("arguments") or {}))


@handles("completion/complete")
def complete(ctx, params):
    return {"completion": {"values": [params["argument"]["value"] + "ing"]}}


# Resources, and one skill that is made of them

SKILL_FOLDER = "skill://greeting"
SKILL_URI = f"{SKILL_FOLDER}/SKILL.md"
FRONTMATTER = {"name": "greeting", "description": "Greets people"}
SKILL_FILES = {
    SKILL_URI: "---\nname: greeting\ndescription: Greets people\n---\nSay hello.\n",
    f"{SKILL_FOLDER}/examples/formal.md": "Good morning.\n",
}
SKILL = {
    "uri": SKILL_URI,
    "frontmatter": FRONTMATTER,
    "resources": [
        {"uri": uri, "size": len(body), "digest": f"sha256:{hashlib.sha256(body).hexdigest()}"}
        for uri, body in zip(SKILL_FILES, map(str.encode, SKILL_FILES.values()), strict=True)
    ],
}
CONTENTS = {
    "test://static-text": {"mimeType": "text/plain", "text": "static"},
    "test://static-binary": {"mimeType": "image/png", "blob": PNG},
    "test://watched-resource": {"mimeType": "text/plain", "text": "watched"},
    **{uri: {"mimeType": "text/markdown", "text": body} for uri, body in SKILL_FILES.items()},
}


def described(uri):
    naming = FRONTMATTER if uri == SKILL_URI else {"name": uri, "description": uri}
    mime_type = CONTENTS[uri]["mimeType"] if uri in CONTENTS else "inode/directory"
    return {"uri": uri, "mimeType": mime_type, **naming}


@handles("resources/list")
def list_resources(ctx, params):
    return {"resources": [described(uri) for uri in CONTENTS], **UNCACHED}


@handles("resources/templates/list")
def list_templates(ctx, params):
    template = {"name": "data", "uriTemplate": "test://template/{id}/data"}
    return {"resourceTemplates": [template], **UNCACHED}


@handles("resources/read")
def read_resource(ctx, params):
    uri = params["uri"]
    content = {"text": uri} if uri.startswith("test://template/") else look_up(CONTENTS, uri, "uri")
    return {"contents": [{"uri": uri, **content}], **UNCACHED}


@handles("resources/directory/read")
def read_directory(ctx, params):
    examples = f"{SKILL_FOLDER}/examples"
    folders = {SKILL_FOLDER: [SKILL_URI, examples], examples: [f"{examples}/formal.md"]}
    return {"resources": [described(uri) for uri in look_up(folders, params["uri"], "uri")]}


@handles("skills/list")
def list_skills(ctx, params):
    return {"skills": [SKILL], **UNCACHED}


@handles("skills/get")
def get_skill(ctx, params):
    return {"skill": look_up({SKILL_URI: SKILL}, params["uri"], "uri"), **UNCACHED}


@handles("resources/subscribe", "resources/unsubscribe", "logging/setLevel")
def acknowledge(ctx, params):
    return {}


# Transports


class Events(EventStore):
    """Keeps every event, so that a client can resume a stream. An event's id is its index."""

    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events) - 1)

    async def replay_events_after(self, last_event_id, send_callback):
        last = int(last_event_id)
        wanted, _ = self.events[last]
        for index, (stream_id, message) in enumerate(self.events):
            if index > last and stream_id == wanted and message:
                await send_callback(EventMessage(message, str(index)))
        return wanted


async def serve_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


def serve_http(descriptor):
    app = server.streamable_http_app(event_store=Events(), retry_interval=50)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    if sys.argv[1:]:
        serve_http(int(sys.argv[1]))
    else:
        asyncio.run(serve_stdio())
