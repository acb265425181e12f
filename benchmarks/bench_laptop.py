"""Six real servers under four clients of one project: launched directly, and through `run`.

Each client connects to all six at once and asks for their tools, as a coding agent does at launch.
Memory is the PSS of everything but the clients: servers, shims, the daemon and its watcher. The
four Node servers are started by `npx`, as their manuals advise. With `--bare` they are started by
`node`, which makes direct launch cheaper.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.harness import Target, install, interleave, judge, show
from tests.support.gateway import hello, in_background, rpc
from tests.support.paths import MCPSLOTS, ROOT
from tests.support.user_daemon import RunClient, new_user
from tests.support.waiting import until

PYTHON_SERVERS = ROOT / ".tools/python-servers"
CLIENTS, ROUNDS = 4, 3
READ = "filesystem", "list_allowed_directories"


def servers(folder):
    def node(name, *arguments):
        launcher = [] if "--bare" in sys.argv else ["npx", "--offline", "--no-update-notifier"]
        program = f"mcp-server-{name}"
        return [*launcher, program if launcher else f"node_modules/.bin/{program}", *arguments]

    return {
        "everything": node("everything"),
        "filesystem": node("filesystem", str(folder)),
        "memory": node("memory"),
        "sequential-thinking": node("sequential-thinking"),
        "git": [str(PYTHON_SERVERS / "bin/mcp-server-git")],
        "time": [str(PYTHON_SERVERS / "bin/mcp-server-time"), "--local-timezone=UTC"],
    }


def wrapped(name, command):
    return [MCPSLOTS, "run", "--name", name, "--", *command]


def family_of(pids):
    roots = [psutil.Process(pid) for pid in pids]
    return {member for root in roots for member in (root, *root.children(recursive=True))}


def mebibytes(pids):
    total = 0
    for member in family_of(pids):
        with suppress(psutil.NoSuchProcess):
            total += member.memory_full_info().pss
    return total / 2**20


def milliseconds(action):
    began = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - began)


def session(user, *, through_run):
    """The figures of one working session of all four clients."""
    connections = {}

    def connect(number, name, command):
        env = {**user.env, "TERM_SESSION_ID": str(number)}  # Each is in a terminal of its own.
        command = wrapped(name, command) if through_run else command
        client = connections[number, name] = RunClient(command, env=env, cwd=user.workspace)
        client.initialize()
        assert client.request("tools/list")["result"]["tools"]

    def connect_all():
        pairs = servers(user.workspace).items()
        for done in [in_background(connect, n, *pair) for n in range(CLIENTS) for pair in pairs]:
            done.result()

    def read(number):
        assert not connections[number, READ[0]].call(READ[1])["result"].get("isError")

    def memory():
        pids = [client.process.pid for client in connections.values()]
        return mebibytes([*pids, user.daemon_pid] if through_run else pids)

    try:
        figures = {"ms until all tool lists are in": milliseconds(connect_all)}
        if through_run:
            figures["server processes once connected"] = user.snapshot()["subprocessCount"]
            shims = [client.process.pid for client in connections.values()]
            figures["MiB of the largest shim"] = max(mebibytes([pid]) for pid in shims)
        figures["MiB once connected"] = memory()
        figures["ms for a first call"] = milliseconds(lambda: read(0))
        for number in range(CLIENTS):
            read(number)
        figures["MiB with one server in use"] = memory()
        warm = statistics.median(milliseconds(lambda: read(0)) for _ in range(500))
        return figures | {"ms for a warm call": warm}
    finally:
        # Without this, a server would outlast the `npx` that has started it.
        for member in family_of(client.process.pid for client in connections.values()):
            with suppress(psutil.NoSuchProcess):
                member.kill()
        for client in connections.values():
            client.close()


def until_greeted(command, user):
    request = json.dumps(rpc("initialize", hello(), id=1)).encode() + b"\n"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    began = time.perf_counter()
    with subprocess.Popen(command, env=user.env, cwd=user.workspace, bufsize=0, **pipes) as shim:
        with suppress(BrokenPipeError):
            shim.stdin.write(request)
        assert shim.stdout.read(1)
        return 1000 * (time.perf_counter() - began)


def main():
    install(PYTHON_SERVERS, "mcp-server-git==2026.10.19", "mcp-server-time==2026.10.19")
    with tempfile.TemporaryDirectory() as folder, new_user(Path(folder)) as user:
        (user.workspace / "node_modules").symlink_to(ROOT / "tests/interop/node_modules")
        session(user, through_run=True)  # This fills the catalog, which the next daemon reads.
        user.run("stop")
        shim = wrapped("memory", servers(user.workspace)["memory"])
        commands = {"run": shim, "a bare Python": [sys.executable, "-c", "print()"]}
        until_greeted(shim, user)
        start = interleave(
            {name: lambda it=it: until_greeted(it, user) for name, it in commands.items()}, 21
        )
        rounds = {False: [], True: []}
        for through_run in (False, True) * ROUNDS:
            until(lambda: user.snapshot()["subprocessCount"] == 0)
            rounds[through_run].append(session(user, through_run=through_run))
    direct, ours = (
        {name: statistics.median(it[name] for it in each) for name in each[0]}
        for each in rounds.values()
    )
    show("Six servers and four clients, launched directly", direct)
    show("The same through `mcpslots run`", ours)
    show("ms until the first output", start)

    def times_less(name, at_least):
        return Target(f"{name}, direct over ours", direct[name] / ours[name], at_least)

    return judge(
        times_less("MiB once connected", 20),
        times_less("MiB with one server in use", 10),
        times_less("ms until all tool lists are in", 10),
        Target("server processes", ours["server processes once connected"], at_most=0),
        Target("MiB of a shim", ours["MiB of the largest shim"], at_most=1),
        Target("start of `run` over Python's", start["run"] / start["a bare Python"], at_most=3),
    )


if __name__ == "__main__":
    sys.exit(main())
