"""A stdio MCP server that starts quickly and misbehaves on request. Standard library only."""

import argparse
import fcntl
import json
import os
import signal
import sys
import threading
import time

REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
READ_ONLY = ["echo", "pid", "env", "cwd", "sleep", "wait", "progress", "big", "notes"]
TOOLS = [*READ_ONLY, "note", "touch", "crash", "deaf"]
SLOW_TOOLS = {"sleep", "wait", "progress"}

parser = argparse.ArgumentParser()
parser.add_argument("--name", default="test")
parser.add_argument("--tag", help="marks the process, so that a test can count its own")
parser.add_argument("--revision", help="the only protocol revision to accept")
parser.add_argument("--start-delay", type=float, default=0)
parser.add_argument("--wait-for", help="start only when this file exists")
parser.add_argument("--hang", action="store_true", help="never read or answer")
parser.add_argument("--fail", action="store_true", help="complain on stderr and exit 3")
parser.add_argument("--fail-if", help="like --fail, while this file exists")
parser.add_argument("--noisy", action="store_true", help="print other things on stdout too")
parser.add_argument("--ignore-eof", action="store_true")
parser.add_argument("--ignore-term", action="store_true")
parser.add_argument("--helper", action="store_true", help="fork a child that holds stdout")
parser.add_argument("--starts", help="append the pid to this file")
parser.add_argument("--exclusive", help="lock this file; create FILE.overlap if it is locked")
options = parser.parse_args()
writing = threading.Lock()
notes = []


def send(**message):
    noise = 'Listening...\n[1, 2]\n{"level": "info"}\n{broken\n\n' if options.noisy else ""
    with writing:
        sys.stdout.write(noise + json.dumps({"jsonrpc": "2.0", **message}) + "\n")
        sys.stdout.flush()


def wait_for(path):
    while not os.path.exists(path):
        time.sleep(0.01)


def hang():
    time.sleep(600)  # bounded, in case a failed test leaves this process behind
    os._exit(0)


def run_tool(name, arguments, progress_token):
    text = arguments.get("text", "done")
    match name:
        case "pid":
            return str(os.getpid())
        case "env":
            return json.dumps(dict(os.environ))
        case "cwd":
            return os.getcwd()
        case "note":
            notes.append(text)
        case "notes":
            return " ".join(notes)
        case "big":
            return "x" * arguments["size"]
        case "sleep":
            time.sleep(arguments["seconds"])
        case "wait":
            wait_for(arguments["path"])
        case "touch":
            os.close(os.open(arguments["path"], os.O_CREAT))
        case "progress":
            for step in range(1, arguments["steps"] + 1):
                progress = {"progressToken": progress_token, "progress": step, "message": text}
                send(method="notifications/progress", params=progress)
                time.sleep(0.001)
        case "crash":
            print("crashing as asked", file=sys.stderr, flush=True)
            os._exit(7)
    return text


def call_tool(request):
    params = request["params"]
    token = params.get("_meta", {}).get("progressToken")
    text = run_tool(params["name"], params.get("arguments") or {}, token)
    send(id=request["id"], result={"content": [{"type": "text", "text": text}]})
    if params["name"] == "deaf":
        hang()


def answer(request):
    params = request.get("params") or {}
    match request["method"]:
        case "initialize":
            accepted = [options.revision] if options.revision else REVISIONS
            asked = params["protocolVersion"]
            result = {
                "protocolVersion": asked if asked in accepted else accepted[-1],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": options.name, "version": "1"},
            }
            send(id=request["id"], result=result)
        case "ping":
            send(id=request["id"], result={})
        case "tools/list":
            tools = [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]
            for tool in tools:
                tool["annotations"] = {"readOnlyHint": tool["name"] in READ_ONLY}
            send(id=request["id"], result={"tools": tools})
        case "tools/call" if params["name"] in SLOW_TOOLS:
            threading.Thread(target=call_tool, args=(request,), daemon=True).start()
        case "tools/call" if params["name"] in TOOLS:
            call_tool(request)
        case "tools/call":
            send(id=request["id"], error={"code": -32602, "message": "Unknown tool"})
        case _:
            send(id=request["id"], error={"code": -32601, "message": "Method not found"})


def start():
    if options.ignore_term:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if options.exclusive:
        try:
            lock = os.open(options.exclusive, os.O_CREAT | os.O_WRONLY)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(os.open(options.exclusive + ".overlap", os.O_CREAT))
    if options.helper and os.fork() == 0:
        hang()
    if options.starts:
        with open(options.starts, "a") as starts:
            print(os.getpid(), file=starts)
    if options.wait_for:
        wait_for(options.wait_for)
    time.sleep(options.start_delay)
    if options.fail or (options.fail_if and os.path.exists(options.fail_if)):
        print(f"cannot log in with {os.environ.get('TOKEN', 'no token')}", file=sys.stderr)
        sys.exit(3)
    if options.hang:
        hang()


start()
for line in sys.stdin.buffer:
    message = json.loads(line)
    if message.get("method") == "vendor/raw":  # Its result is the very bytes of its params.
        params = line.partition(b'"params":')[2]
        os.write(1, b'{"jsonrpc":"2.0","id":%d,"result":%b' % (message["id"], params))
    elif "id" in message and "method" in message:
        answer(message)
if options.ignore_eof:
    hang()
