"""A program that has a pool with three stubborn servers, and is killed with SIGKILL."""

import json
import subprocess
import sys

import psutil

from tests.support.servers import server_command
from tests.support.waiting import until

OWNER = """
import asyncio, json, sys
from mcpslots.config.server import ServerConfig
from mcpslots.front.python.pool import McpTransportPool

async def main():
    command, *args = json.loads(sys.argv[1])
    pool = McpTransportPool(ServerConfig(name, command=command, args=args) for name in "abc")
    pool.open_session().discover()
    await asyncio.sleep(120)

asyncio.run(main())
"""


def kill_an_owner(wrap, folder):
    """The pids of all that it had started. `wrap` puts a launcher before a server's command."""
    starts = folder / "starts"
    starts.touch()
    options = "--ignore-eof", "--ignore-term", "--helper", "--starts", starts
    command = json.dumps(wrap(server_command("a", *options, tag=folder)))
    owner = subprocess.Popen([sys.executable, "-c", OWNER, command], cwd=folder)
    try:
        until(lambda: len(starts.read_text().split()) == 3)
        return [child.pid for child in psutil.Process(owner.pid).children(recursive=True)]
    finally:
        owner.kill()
        owner.wait()
