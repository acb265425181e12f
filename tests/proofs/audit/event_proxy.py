"""A daemon behind a proxy that meddles with its event streams.

    python event_proxy.py holds,loses PORT COMMAND...

`holds` keeps back every event until a second after the third session was asked for. `loses`
gives budget events to the first session only. COMMAND gets another port in place of PORT.
"""

import asyncio
import re
import subprocess
import sys
from contextlib import closing, suppress
from itertools import count

from mcpslots_check.audit.launch import HOST, free_port

BUDGET_EVENT = re.compile(rb"mcp(_budget_warning|_child_refused_batch)")
habits, port, *command = sys.argv[1:]
inner_port = free_port()
sessions, streams, released = count(1), count(1), asyncio.Event()


async def connect():
    while True:
        with suppress(ConnectionRefusedError):
            return await asyncio.open_connection(HOST, inner_port)
        await asyncio.sleep(0.02)


async def serve(from_audit, to_audit):
    from_daemon, to_daemon = await connect()
    stream = 0  # once this connection carries events, their session's number

    async def requests():
        nonlocal stream
        with closing(to_daemon):
            while data := await from_audit.read(2**16):
                if data.startswith(b"POST /session ") and next(sessions) == 3:
                    await asyncio.sleep(1)
                    released.set()
                if re.match(rb"GET /session/\S+/events", data):
                    stream = next(streams)
                to_daemon.write(data)

    async def answers():
        with closing(to_audit):
            while data := await from_daemon.read(2**16):
                if "holds" in habits and stream:
                    await released.wait()
                if "loses" in habits and stream > 1:
                    # An unknown type of the same length, so that the HTTP framing stays right.
                    data = BUDGET_EVENT.sub(rb"xyz\1", data)
                to_audit.write(data)

    await asyncio.gather(requests(), answers(), return_exceptions=True)


async def main():
    subprocess.Popen([str(inner_port) if word == port else word for word in command])
    server = await asyncio.start_server(serve, HOST, int(port))
    await server.serve_forever()


asyncio.run(main())
