"""A stdio MCP server with one tool, `echo`. It needs only Python: echo_server.py [NAME]"""

import json
import sys

NAME = sys.argv[1] if len(sys.argv) > 1 else "echo"
REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
ECHO = {
    "name": "echo",
    "description": "Returns the text that it is given.",
    "annotations": {"readOnlyHint": True},
    "inputSchema": {
        "type": "object",
        "properties": {"text": {"type": "string"}},
        "required": ["text"],
    },
}


def answer(request: dict) -> dict:
    match request:
        case {"method": "initialize", "params": {"protocolVersion": asked}}:
            return {
                "result": {
                    "protocolVersion": asked if asked in REVISIONS else REVISIONS[-1],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": NAME, "version": "1"},
                }
            }
        case {"method": "ping"}:
            return {"result": {}}
        case {"method": "tools/list"}:
            return {"result": {"tools": [ECHO]}}
        case {"method": "tools/call", "params": {"name": "echo", "arguments": {"text": str(text)}}}:
            return {"result": {"content": [{"type": "text", "text": text}]}}
        case {"method": "tools/call"}:
            return {"error": {"code": -32602, "message": "The only tool is echo(text)"}}
    return {"error": {"code": -32601, "message": "Method not found"}}


for line in sys.stdin.buffer:
    message = json.loads(line)
    if "id" in message and "method" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer(message)}), flush=True)
