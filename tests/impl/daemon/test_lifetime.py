"""Starting and stopping."""

import json
import signal
import socket
import subprocess

import pytest

from tests.support.daemon import KILL_SWITCH, Sandbox, cap, entries, entry, serve
from tests.support.paths import MCPSLOTS_CHECK
from tests.support.processes import server_pids
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("flags", "env", "named"),
    [
        (["--mcp-client-budget", "0"], {}, "--mcp-client-budget"),
        ([], {"QWEN_SERVE_MCP_CLIENT_BUDGET": "four"}, "QWEN_SERVE_MCP_CLIENT_BUDGET"),
        (["--mcp-budget-mode", "enforce"], {}, "needs a budget"),
        (["--port", "70000"], {}, "--port"),
        (["--hostname", "a..b"], {}, "--hostname"),
        (["--drain-delay", "nan"], {}, "--drain-delay"),
        (["--session-timeout", "0"], {}, "--session-timeout"),
        (["--workspace", "nowhere"], {}, "--workspace"),
        (["--token", ""], {}, "--token"),
        ([], {"QWEN_SERVER_TOKEN": "two hidden words"}, "QWEN_SERVER_TOKEN"),
        (["--token", "hidden", "--no-auth"], {}, "--no-auth"),
        (["--trace", "nowhere/trace"], {}, "cannot write nowhere/trace: No such file"),
        (["--trace", "broken.json"], {}, "is not a trace"),
        ([], {"HOME": "nowhere"}, "cannot write nowhere/.mcpslots"),
        (["--allow-host", "pool.test:80"], {}, "--allow-host"),
        (["--config", "broken.json"], {}, "broken.json"),
    ],
)
def test_a_bad_value_is_one_line_that_names_it(tmp_path, flags, env, named):
    sandbox = Sandbox(tmp_path, entries("a", tmp_path), env)
    (sandbox.workspace / "broken.json").write_text("{")
    result = sandbox.run("serve", "--config", sandbox.config, "--port", 0, *flags)
    (line,) = result.stderr.splitlines()
    assert result.returncode != 0 and result.stdout == ""
    assert named in line and "hidden" not in line


def test_a_port_in_use_or_a_second_daemon_is_one_line_and_harms_nothing(tmp_path):
    with serve(tmp_path, entries("a", tmp_path)) as daemon:
        for flags, said in (
            (["--workspace", tmp_path, "--port", daemon.port], f"port {daemon.port}"),
            (["--port", 0], f"already serves {str(daemon.workspace)!r} at {daemon.url}"),
        ):
            result = daemon.run("serve", "--config", daemon.config, *flags)
            (line,) = result.stderr.splitlines()
            assert result.returncode == 1 and said in line
        assert daemon.url in daemon.run("status").stdout.replace("\n", "")


def test_without_a_config_it_lists_the_files_and_runs_none(tmp_path):
    sandbox = Sandbox(tmp_path, {"a": {"command": "touch", "args": ["ran"]}})
    result = sandbox.run("serve", "--port", 0)
    assert result.returncode == 1
    assert f"mcpslots serve --config {sandbox.config}" in result.stderr
    assert not (sandbox.workspace / "ran").exists()


def test_warn_without_a_budget_starts_and_says_so(tmp_path):
    with serve(tmp_path, {}, "--mcp-budget-mode", "warn") as daemon:
        assert "unlimited" in daemon.log()
        assert daemon.snapshot()["budgetMode"] == "warn"


def test_the_log_tells_of_the_warning_and_of_refusals_without_repeating_itself(tmp_path):
    with serve(tmp_path, entries("abc", tmp_path), *cap(1)) as daemon:
        for _ in range(5):
            daemon.open_session()
    assert [line.partition("WARNING ")[2] for line in daemon.log().splitlines()[5:]] == [
        "1 of 1 slots are taken, in mode enforce",
        "refused 'b', 'c': 1 of 1 slots are taken",
    ]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_closes_sessions_stops_servers_and_exits_0(tmp_path, number):
    servers = {"hung": entry("hung", "--hang", tag=tmp_path), **entries("a", tmp_path)}
    with serve(tmp_path, servers) as daemon:
        session = daemon.open_session()
        until(daemon.connected)
        with daemon.events(session) as events:
            assert daemon.stop(number) == 0
            assert not server_pids(tmp_path)
            (last,) = events
        assert last["data"] == {"sessionId": session, "reason": "daemon_shutdown"}
        assert not list(daemon.home.rglob("daemon.json"))


def test_half_a_request_does_not_hold_up_the_exit(tmp_path):
    with serve(tmp_path, {}, "--no-auth") as daemon, socket.socket() as client:
        client.connect(("127.0.0.1", daemon.port))
        client.sendall(b"POST /session HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n")
        client.sendall(b"Expect: 100-continue\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 100")
        assert daemon.stop() == 0


def test_sigkill_leaves_no_server_and_the_token_never_goes_to_the_ports_next_owner(tmp_path):
    stubborn = entry("a", "--ignore-eof", "--ignore-term", "--helper", tag=tmp_path)
    with serve(tmp_path, {"a": stubborn}) as daemon:
        daemon.open_session()
        until(daemon.connected)
        daemon.stop(signal.SIGKILL)
    until(lambda: not server_pids(tmp_path))
    assert list(daemon.home.rglob("daemon.json"))
    with socket.create_server(("127.0.0.1", daemon.port)) as next_owner:
        assert "no daemon is running" in daemon.run("status").stderr
        next_owner.setblocking(False)
        with pytest.raises(BlockingIOError):
            next_owner.accept()
    with serve(tmp_path, {}, "--port", daemon.port) as successor:
        assert successor.token == daemon.token
        assert daemon.token not in successor.log()


def test_the_token_comes_from_the_flag_before_the_variable(tmp_path):
    with serve(tmp_path, {}, "--token", "flag", env={"QWEN_SERVER_TOKEN": "variable"}) as daemon:
        for token, status in (("flag", 200), ("variable", 401)):
            answer = daemon.http.get("/capabilities", headers={"Authorization": f"Bearer {token}"})
            assert answer.status_code == status


@pytest.mark.parametrize("env", [{}, KILL_SWITCH], ids=["pool", "kill switch"])
def test_the_checker_accepts_the_trace(tmp_path, env):
    trace = tmp_path / "trace.jsonl"
    with serve(tmp_path, entries("abc", tmp_path), *cap(2), "--trace", trace, env=env) as daemon:
        daemon.close_session(daemon.open_session())
        daemon.open_session()
    calls = {json.loads(line).get("op") for line in trace.read_text().splitlines()}
    assert calls >= {"tryReserve", "recordRefusal", "release"}
    result = subprocess.run([MCPSLOTS_CHECK, "trace", trace], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_serving_stdio_servers_imports_nothing_heavy(tmp_path):
    with serve(tmp_path, entries("a", tmp_path), env={"PYTHONPROFILEIMPORTTIME": "1"}) as daemon:
        daemon.open_session()
        until(daemon.connected)
    imported = {line.rpartition("|")[2].strip() for line in daemon.log().splitlines()}
    assert "uvloop" in imported
    assert not imported & {"mcp", "rich", "httpx2", "pydantic", "prometheus_client"}


def test_the_session_timeout_reaches_the_sessions(tmp_path):
    with serve(tmp_path, {}, "--session-timeout", 0.1) as daemon:
        daemon.open_session()
        until(lambda: daemon.snapshot()["sessionCount"] == 0)
