"""Whatever goes wrong, the audit says why, passes nothing, and leaves no process behind."""

import asyncio
import json
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from mcpslots_check.audit import subject
from mcpslots_check.audit.launch import fill
from mcpslots_check.audit.notation import parse
from mcpslots_check.cli.audit import audit as audit_command
from mcpslots_check.reporting.text import CouldNotRun
from tests.support.audit import OURS, audit, environment, processes_under, run, with_status
from tests.support.waiting import until

ARGUMENTS = ["{port}", "{config}", "{budget}", "{mode}"]


def impostor(behaviour):
    return [sys.executable, str(Path(__file__).with_name("impostor.py")), behaviour, *ARGUMENTS]


def start(folder, command):
    """The first view of one daemon, from this process, where a test can change the limits."""

    async def main():
        async with subject.started(command, parse("off 1 a: open"), folder / "audit", 1) as it:
            return await it.view()

    (folder / "audit").mkdir()
    return asyncio.run(main())


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ([], "give the daemon's command"),
        (["mcpslots", "serve", "--port", "{port}"], "lacks {config}, {budget}, {mode}"),
        (["no-such-daemon", *ARGUMENTS], "cannot run no-such-daemon: No such file"),
        (impostor("exits"), "exited with status 1\nIts output ends with:\n  unknown flag"),
        (impostor("goes-to-the-background"), "must stay in the foreground"),
        (impostor("not-found"), "GET /health: the daemon answered 404"),
        (impostor("web-page"), "GET /health: "),
        (impostor("wants-a-token"), "pass on {token}?"),
        (impostor("only-healthy"), "POST /session: the answer has the wrong shape: it lacks"),
        (impostor("dies-at-the-first-session"), "out of luck"),
    ],
)
def test_what_is_no_daemon_gives_status_2(tmp_path, command, cause):
    status, report = audit(tmp_path, command, "--jobs", 2)

    assert (status, report["cases"]) == (2, [])
    assert cause in report["error"]


def test_a_daemons_output_cannot_steer_the_terminal(tmp_path):
    done = run(tmp_path, ["mcpslots-check", "audit", "--jobs", 1, "--", *impostor("exits")])

    assert r"unknown flag \x1b[31m--port" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [("never-listens", "did not listen on"), ("never-answers", "left a request unanswered")],
)
def test_a_command_that_hangs_is_given_up(tmp_path, monkeypatch, behaviour, cause):
    monkeypatch.setattr(subject, "LEAST_PATIENCE", 3)

    with pytest.raises(CouldNotRun, match=cause):
        start(tmp_path, impostor(behaviour))

    until(lambda: not processes_under(tmp_path))


def test_a_command_that_is_busy_gets_longer(tmp_path, monkeypatch):
    monkeypatch.setattr(subject, "LEAST_PATIENCE", 3)

    assert start(tmp_path, impostor("works-hard-at-first")).snapshot.mode == "enforce"


@pytest.mark.checkers
def test_a_daemon_that_agrees_to_everything_and_runs_nothing_passes_nothing(tmp_path):
    options = ["--patience", 1, "--search", 0, "--shrink", 0, "--jobs", 10]

    status, report = audit(tmp_path, impostor("agrees"), *options)

    assert (status, with_status(report, "passed")) == (1, set())
    assert "cap/admitted-run" in with_status(report, "failed")


def test_nothing_is_sent_to_a_port_that_is_someone_elses(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as other:
        monkeypatch.setattr(subject, "free_port", lambda: other.getsockname()[1])
        with pytest.raises(CouldNotRun, match="belongs to no process of the command"):
            start(tmp_path, impostor("never-listens"))

        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            while True:
                with other.accept()[0] as connection:
                    assert connection.recv(1) == b""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=repr)
def test_an_audit_that_is_ended_leaves_no_process(tmp_path, number):
    # It waits for the drain, with a server that ignores the end of its input.
    scenario = "warn 2 a=hanging b: open, drain"
    command = ["mcpslots-check", "audit", "--json", "--scenario", scenario, "--", *OURS]
    with subprocess.Popen(
        [*command, "--drain-delay", "300"],
        env=environment(tmp_path),
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        until(lambda: any("hanging" in line for line in processes_under(tmp_path)))
        process.send_signal(number)
        output = process.stdout.read()

    until(lambda: not processes_under(tmp_path))
    if number != signal.SIGKILL:
        assert (process.returncode, json.loads(output)["error"]) == (2, "interrupted")
        assert not list(tmp_path.iterdir())


def test_only_placeholders_are_filled_in_and_only_once():
    words = ["--port={port}", "${HOME}", '{"a": 1}', "{config}"]

    filled = fill(words, {"port": 7, "config": "/x y/{port}"})

    assert filled == ["--port=7", "${HOME}", '{"a": 1}', "/x y/{port}"]


def test_on_windows_it_says_what_it_needs(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")

    result = CliRunner().invoke(audit_command, ["--", *OURS])

    assert result.exit_code == 2 and "needs a POSIX system" in result.output
