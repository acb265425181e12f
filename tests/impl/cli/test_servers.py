"""`mcpslots servers`."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from mcpslots.cli.main import main
from mcpslots.cli.options import servers_from
from tests.support.paths import MCPSLOTS

CONFIG = ".qwen/settings.json"
SECRET = "s3cr3t-value"
SERVERS = {
    "local": {"command": "touch", "args": ["started", SECRET], "env": {"KEY": SECRET}},
    "off": {"command": "x", "args": ["$MCPSLOTS_UNSET"], "disabled": True},
    "broken": {"command": "x", "args": [SECRET, "$MCPSLOTS_UNSET"]},
    "remote": {"httpUrl": f"https://me:{SECRET}@a.example", "headers": {"Key": SECRET}},
    "late": {"url": f"https://a.example?key={SECRET}"},
}
PROBLEM = "args[1] uses the variable MCPSLOTS_UNSET, which is not set"
ENFORCE_TWO = ("--mcp-client-budget", "2", "--mcp-budget-mode", "enforce")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    folder = tmp_path / "my work"
    (folder / ".qwen").mkdir(parents=True)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in [name for name in os.environ if name.startswith("QWEN_")]:
        monkeypatch.delenv(name)
    return folder


def run(*options, servers=SERVERS, env=None):
    text = json.dumps({"mcpServers": servers})
    Path(CONFIG).write_text(text)
    arguments = ["servers", "--config", CONFIG, *options]
    result = CliRunner().invoke(main, arguments, env=env, catch_exceptions=False)
    assert SECRET not in result.output
    assert (os.listdir(), Path(CONFIG).read_text()) == ([".qwen"], text)
    return result


def test_json_lists_every_server_in_file_order():
    assert json.loads(run("--json").stdout) == [
        {"name": "local", "transport": "stdio", "enabled": True},
        {"name": "off", "transport": "stdio", "enabled": False},
        {"name": "broken", "transport": "stdio", "enabled": True, "problem": PROBLEM},
        {"name": "remote", "transport": "http", "enabled": True},
        {"name": "late", "transport": "sse", "enabled": True},
    ]


def test_the_table_shows_who_would_get_a_slot():
    result = run(*ENFORCE_TWO)
    assert result.exit_code == 0
    assert result.stdout.splitlines() == [
        "SERVER  TRANSPORT  STATE",
        "local   stdio      gets a slot",
        "off     stdio      disabled",
        f"broken  stdio      cannot start: {PROBLEM}",
        "remote  http       gets a slot",
        "late    sse        refused: no slot left",
        "",
        "2 of 2 slots, 1 refused.",
    ]


def test_a_budget_alone_refuses_nothing_and_variables_count():
    def holders(*options, env=None):
        rows = json.loads(run("--json", *options, env=env).stdout)
        return [row["name"] for row in rows if row["slot"]]

    assert holders("--mcp-client-budget", "1") == ["local", "remote", "late"]
    assert "3 of 1 slots. Mode warn refuses nothing" in run("--mcp-client-budget", "1").stdout
    env = {"QWEN_SERVE_MCP_CLIENT_BUDGET": "1", "QWEN_SERVE_MCP_BUDGET_MODE": "enforce"}
    assert holders(env=env) == ["local"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--mcp-client-budget", "0"], "--mcp-client-budget must be a positive integer, not '0'"),
        (["--config", "gone.json"], "gone.json: cannot be read: No such file or directory"),
    ],
)
def test_bad_input_is_one_line(options, message):
    result = run(*options)
    assert (result.exit_code, result.stdout, result.stderr) == (1, "", f"Error: {message}\n")


def test_names_and_keys_stay_text_in_any_terminal():
    servers = {"é日\x1b[2J\n[b]": {"command": "x", "env": {"\x1b]0;": "$MCPSLOTS_UNSET"}}}
    row = run(servers=servers).stdout.splitlines()[1]
    assert row.startswith(r"é日\x1b[2J\n[b]  stdio")
    assert r"env.\x1b]0; uses" in row
    for encoding in ("ascii", "latin-1"):
        env = {**os.environ, "PYTHONIOENCODING": encoding}
        subprocess.run([MCPSLOTS, "servers", "--config", CONFIG], env=env, check=True)


def test_an_empty_table_is_said_on_standard_error():
    Path(CONFIG).write_text('{"mcpServers": {}}')
    command = [MCPSLOTS, "servers", "--config", CONFIG, "--json"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout == "[]\n"
    assert result.stderr == f"{CONFIG}: no servers are defined under mcpServers\n"


def test_without_a_config_it_prints_a_command_that_works():
    assert "--config FILE" in CliRunner().invoke(main, ["servers"]).stderr
    expected = run().stdout
    result = CliRunner().invoke(main, ["servers"])
    assert (result.exit_code, result.stdout) == (1, "")
    _, *arguments = shlex.split(result.stderr.splitlines()[-1])
    assert CliRunner().invoke(main, arguments).stdout == expected


def test_keys_that_are_not_applied_are_named():
    servers = {"a": {"httpUrl": "https://a.example", "oauth": {"clientSecret": SECRET}, "trust": 0}}
    assert run(servers=servers).stdout.endswith("enabled; not applied: oauth, trust\n")
    assert json.loads(run("--json", servers=servers).stdout)[0]["ignoredKeys"] == ["oauth", "trust"]


@pytest.mark.parametrize("options", [[], ["--workspace", "my work", "--"]])
def test_a_daemon_does_not_connect_to_itself(workspace, options):
    args = ["connect", *(str(workspace) if it == "my work" else it for it in options), "a"]
    run(servers={name: {"command": MCPSLOTS, "args": args} for name in "ab"})
    loop, other = servers_from([Path(CONFIG)], None, workspace)
    assert "points back at this daemon" in loop.problem
    assert other.problem is None
