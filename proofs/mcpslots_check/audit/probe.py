"""A probe is a tiny MCP server that records its own life. It needs only the standard library.

    python probe.py LEDGER NAME KIND

All probes of one daemon append JSON lines to one ledger. Each holds a lock on a byte of its own
in that file for as long as it lives, and the kernel lets go of it however the process ends.
Probes register one at a time and note whose locks are held, so every overlap is on record.
"""

import fcntl
import json
import os
import signal
import sys
import threading
import time

# These are the offsets of the ledger's bytes that serve as locks.
AUDIT, TURN, FIRST_LIFE = 0, 1, 2
SLOW_START, SLOW_EXIT = 0.4, 0.3


def append(ledger: int, record: dict[str, object]) -> None:
    os.write(ledger, json.dumps(record).encode() + b"\n")


def read(ledger: int) -> list[object]:
    *whole_lines, _ = os.pread(ledger, os.fstat(ledger).st_size, 0).split(b"\n")
    return [json.loads(line) for line in whole_lines]


def is_alive(ledger: int, life: int) -> bool:
    try:
        fcntl.lockf(ledger, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, life)
    except (BlockingIOError, PermissionError):
        return True
    fcntl.lockf(ledger, fcntl.LOCK_UN, 1, life)
    return False


def register(ledger: int, name: str) -> int:
    fcntl.lockf(ledger, fcntl.LOCK_EX, 1, TURN)
    # The ledger only grows, so no earlier probe has this offset.
    life = FIRST_LIFE + os.fstat(ledger).st_size
    fcntl.lockf(ledger, fcntl.LOCK_EX, 1, life)
    beside = []
    for record in read(ledger):
        match record:
            case {"born": int(other), "name": str(other_name)} if is_alive(ledger, other):
                beside.append(other_name)
    append(ledger, {"born": life, "name": name, "pid": os.getpid(), "beside": beside})
    fcntl.lockf(ledger, fcntl.LOCK_UN, 1, TURN)
    return life


def end_with_the_audit(ledger: int) -> None:
    fcntl.lockf(ledger, fcntl.LOCK_SH, 1, AUDIT)
    os._exit(0)


def answer(request: object, name: str) -> dict[str, object]:
    match request:
        case {"method": "initialize", "params": {"protocolVersion": version}}:
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": name, "version": "1"}}
            return {"result": {"protocolVersion": version, **about}}
        case {"method": "tools/list"}:
            tool = {"name": "nothing", "description": "A probe", "inputSchema": {"type": "object"}}
            return {"result": {"tools": [tool]}}
        case {"method": "ping"}:
            return {"result": {}}
    return {"error": {"code": -32601, "message": "Method not found"}}


def serve(path: str, name: str, kind: str) -> None:
    ledger = os.open(path, os.O_RDWR | os.O_APPEND)
    life = register(ledger, name)
    threading.Thread(target=end_with_the_audit, args=(ledger,), daemon=True).start()
    if kind == "crashing" or {"broken": name} in read(ledger):
        sys.exit("this probe crashes on purpose")
    while kind == "hanging":
        signal.pause()
    if kind == "slow":
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        time.sleep(SLOW_START)
    for line in filter(bytes.strip, sys.stdin.buffer):
        request = json.loads(line)
        if "id" in request and "method" in request:
            if request["method"] == "initialize":
                append(ledger, {"ready": life})
            reply = {"jsonrpc": "2.0", "id": request["id"], **answer(request, name)}
            print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    try:
        serve(*sys.argv[1:])
    finally:
        if sys.argv[3] == "slow":
            time.sleep(SLOW_EXIT)
