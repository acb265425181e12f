"""A stdio MCP server with every feature that a relay must pass on. Standard library only.

The `test_*` tools and prompts and the `test://` resources are those that the scenarios of
@modelcontextprotocol/conformance ask for. The other tools let a test play the server's part.
With `--stateless` it speaks revision 2026-07-28 alone.
"""

import itertools
import json
import os
import queue
import sys
import threading
import time

STATELESS = "2026-07-28" if "--stateless" in sys.argv else None
KEY = "io.modelcontextprotocol/"
CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"subscribe": True, "listChanged": True},
    "completions": {},
    "logging": {},
}
INFO = {"name": "rich", "version": "1"}
PIXEL = "iVBORw0KGgo="  # only the signature of a PNG
IMAGE = {"type": "image", "data": PIXEL, "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": "UklGRgQAAABXQVZF", "mimeType": "audio/wav"}

writing = threading.Lock()
question_ids = itertools.count()
answers = {}
heard = []
listeners = []


def send(**message):
    line = json.dumps({"jsonrpc": "2.0", **message})
    with writing:
        print(line, flush=True)


def ask(method, params=None):
    id = next(question_ids)
    answers[id] = queue.Queue()
    send(id=id, method=method, params=params or {})
    return answers[id].get()


def text(value):
    return {"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "in"}}


def wait_for(path):
    while path and not os.path.exists(path):
        time.sleep(0.01)


def play(arguments, token):
    """Wait for the file `after`, send `notify`, wait for `until`, and then `ask` the client."""
    wait_for(arguments.get("after"))
    for message in arguments.get("notify", ()):
        send(**message)
    wait_for(arguments.get("until"))
    return [text(ask(**arguments["ask"]) if "ask" in arguments else "played")]


def announce(arguments, token):
    for listener in listeners:
        meta = {KEY + "subscriptionId": listener}
        send(method="notifications/tools/list_changed", params={"_meta": meta})
    return [text("announced")]


def flood(arguments, token):
    for _ in range(arguments["count"]):
        send(method="notifications/tools/list_changed", params={"padding": "x" * arguments["size"]})
    return [text("flooded")]


def log_thrice(arguments, token):
    for stage in ("started", "working", "done"):
        send(method="notifications/message", params={"level": "info", "data": stage})
    return [text("logged")]


def progress_thrice(arguments, token):
    for done in (0, 50, 100) if token is not None else ():
        progress = {"progressToken": token, "progress": done, "total": 100}
        send(method="notifications/progress", params=progress)
        time.sleep(0.02)  # The TypeScript SDK drops progress that it reads with the reply.
    return [text("progressed")]


def sample(arguments, token):
    messages = [{"role": "user", "content": text(arguments["prompt"])}]
    return [text(ask("sampling/createMessage", {"messages": messages, "maxTokens": 100}))]


def eliciting(**properties):
    def elicit(arguments, token):
        schema = {"type": "object", "properties": properties}
        params = {"message": arguments.get("message", "Fill this in."), "requestedSchema": schema}
        return [text(ask("elicitation/create", params))]

    return elicit


def returning(*content):
    return lambda arguments, token: list(content)


STRING = {"type": "string"}
CHOICES = {**STRING, "enum": ["option1", "option2"]}
TITLED = [{"const": "value1", "title": "One"}, {"const": "value2", "title": "Two"}]
TOOLS = {
    "play": play,
    "look": play,
    "announce": announce,
    "flood": flood,
    "pid": lambda arguments, token: [text(os.getpid())],
    "heard": lambda arguments, token: [text(heard)],
    "crash": lambda arguments, token: os._exit(7),
    "test_simple_text": returning(text("simple")),
    "test_image_content": returning(IMAGE),
    "test_audio_content": returning(AUDIO),
    "test_embedded_resource": returning(embedded("test://embedded-resource")),
    "test_multiple_content_types": returning(text("mixed"), IMAGE, embedded("test://mixed")),
    "test_error_handling": returning(text("failed as asked")),
    "test_tool_with_logging": log_thrice,
    "test_tool_with_progress": progress_thrice,
    "test_sampling": sample,
    "test_elicitation": eliciting(username=STRING, email=STRING),
    "test_elicitation_sep1034_defaults": eliciting(
        name={**STRING, "default": "John Doe"},
        age={"type": "integer", "default": 30},
        score={"type": "number", "default": 95.5},
        status={**STRING, "enum": ["active", "inactive", "pending"], "default": "active"},
        verified={"type": "boolean", "default": True},
    ),
    "test_elicitation_sep1330_enums": eliciting(
        untitledSingle=CHOICES,
        titledSingle={**STRING, "oneOf": TITLED},
        legacyEnum={**CHOICES, "enumNames": ["One", "Two"]},
        untitledMulti={"type": "array", "items": CHOICES},
        titledMulti={"type": "array", "items": {"anyOf": TITLED}},
    ),
}
READ_ONLY = ["look", "announce", "flood", "pid", "heard"]
PROMPTS = {
    "test_simple_prompt": lambda arguments: [text("simple")],
    "test_prompt_with_arguments": lambda arguments: [text(arguments)],
    "test_prompt_with_embedded_resource": lambda arguments: [embedded(arguments["resourceUri"])],
    "test_prompt_with_image": lambda arguments: [IMAGE, text("What is this?")],
}
RESOURCES = ["test://static-text", "test://static-binary", "test://watched-resource"]


def described(names, **fields):
    return [{"name": name, "description": name, **fields} for name in names]


def result_of(method, params):
    match method:
        case "initialize":
            revision = params["protocolVersion"]
            return {"protocolVersion": revision, "capabilities": CAPABILITIES, "serverInfo": INFO}
        case "server/discover" if STATELESS:
            return {"supportedVersions": [STATELESS], "capabilities": CAPABILITIES}
        case "tools/list":
            tools = described(TOOLS, inputSchema={"type": "object"})
            hints = ({"readOnlyHint": name in READ_ONLY} for name in TOOLS)
            return {"tools": [{**it, "annotations": next(hints)} for it in tools]}
        case "tools/call":
            token = params.get("_meta", {}).get("progressToken")
            content = TOOLS[params["name"]](params.get("arguments") or {}, token)
            return {"content": content, "isError": params["name"] == "test_error_handling"}
        case "prompts/list":
            return {"prompts": described(PROMPTS)}
        case "prompts/get":
            parts = PROMPTS[params["name"]](params.get("arguments"))
            return {"messages": [{"role": "user", "content": part} for part in parts]}
        case "resources/list":
            return {"resources": [{**item, "uri": item["name"]} for item in described(RESOURCES)]}
        case "resources/read" if params["uri"] == "test://static-binary":
            return {"contents": [{"uri": params["uri"], "mimeType": "image/png", "blob": PIXEL}]}
        case "resources/read":
            uri = params["uri"]
            return {"contents": [{"uri": uri, "mimeType": "text/plain", "text": f"about {uri}"}]}
        case "completion/complete":
            return {"completion": {"values": [params["argument"]["value"] + "is"]}}
        case "resources/subscribe" | "resources/unsubscribe" | "logging/setLevel":
            return {}
        case "vendor/mirror":
            return params
    return None


def answer(id, method, params):
    meta = params.get("_meta", {})
    if STATELESS and meta.get(KEY + "protocolVersion") != STATELESS:
        data = {"supported": [STATELESS], "requested": params.get("protocolVersion", "")}
        send(id=id, error={"code": -32022, "message": "Unsupported protocol version", "data": data})
    elif STATELESS and method == "subscriptions/listen":
        listeners.append(id)
        agreed = {"notifications": params["notifications"], "_meta": {KEY + "subscriptionId": id}}
        send(method="notifications/subscriptions/acknowledged", params=agreed)
    elif (result := result_of(method, params)) is None:
        send(id=id, error={"code": -32601, "message": "Method not found"})
    elif STATELESS:
        send(id=id, result={"resultType": "complete", "ttlMs": 0, "cacheScope": "private"} | result)
    else:
        send(id=id, result=result)


for line in sys.stdin.buffer:
    message = json.loads(line)
    params = message.get("params") or {}
    if params.get("name") != "heard":
        heard.append(message)
    if "method" not in message:
        answers[message["id"]].put(message)
    elif "id" in message:
        arguments = (message["id"], message["method"], params)
        threading.Thread(target=answer, args=arguments, daemon=True).start()
