"""Several entries of one name, and the switches that clients keep in other files."""

import subprocess

import pytest

from mcpslots.config.errors import ConfigError
from mcpslots.config.files import load_config


@pytest.fixture
def load(tmp_path):
    def load(*paths, workspace=tmp_path / "w"):
        environ = {"HOME": str(tmp_path / "home")}
        return {it.name: it for it in load_config(paths, workspace=workspace, environ=environ)}

    return load


def table(names, command):
    return {"mcpServers": {name: {"command": command} for name in names}}


def commands(servers):
    return {name: server.command for name, server in servers.items() if server.enabled}


@pytest.mark.parametrize("first_is_off", [False, True])
def test_a_later_entry_loses_no_restriction(write, load, first_is_off):
    limits = {"includeTools": list("abc"), "excludeTools": ["a"], "shared": False, "trust": False}
    first = write(
        "qwen", {"mcpServers": {"s": {"command": "1", "disabled": first_is_off, **limits}}}
    )
    second = write("cursor", {"mcpServers": {"s": {"command": "2", "tools": list("abd")}}})
    server = load(first, second)["s"]
    assert (server.command, list(filter(server.allows_tool, "abcd"))) == ("2", ["b"])
    assert (server.shared, server.ignored_keys) == (False, ("trust",))


@pytest.mark.parametrize("limit", [{"sandboxEnabled": True}, {"excludeTools": "rm"}])
def test_an_earlier_restriction_that_cannot_be_applied_is_a_problem(write, load, limit):
    first = write("vscode", {"servers": {"s": {"command": "1", **limit}}})
    assert next(iter(limit)) in load(first, write("cursor", table("s", "2")))["s"].problem


def test_codex_merges_key_by_key(write, load):
    user = '[mcp_servers.s]\ncommand = "x"\ndisabled_tools = ["rm"]\nenv = {A = "1", B = "1"}'
    project = '[mcp_servers.s]\ntool_timeout_sec = 9\nenv.B = "2"'
    server = load(write("home/.codex/config.toml", user), write("codex", project))["s"]
    assert (server.command, server.env, server.call_timeout) == ("x", {"A": "1", "B": "2"}, 9)
    assert server.exclude_tools == {"rm"}


@pytest.mark.parametrize("order", [1, -1])
def test_claude_ranks_local_over_project_over_user(write, load, tmp_path, order):
    own = table("a", "local") | {"disabledMcpjsonServers": ["a", "c", "d"]}
    home = write("home/.claude.json", table("abc", "user") | {"projects": {f"{tmp_path}/w": own}})
    project = write("w/.mcp.json", table("abcd", "project"))
    assert commands(load(*[home, project][::order])) == {"a": "local", "b": "project", "c": "user"}


def test_claudes_switches_count_although_only_the_projects_file_is_named(write, load, tmp_path):
    own = table("e", "local") | {"disabledMcpjsonServers": ["a"], "disabledMcpServers": ["b"]}
    write("home/.claude.json", {"projects": {f"{tmp_path}/w": own}})
    rules = {"disabledMcpjsonServers": ["c"], "permissions": {"deny": ["mcp__d__rm"]}}
    write("w/.claude/settings.local.json", rules)
    servers = load(write("w/.mcp.json", table("abcde", "project")))
    assert commands(servers) == {"d": "project", "e": "project"}
    assert servers["e"].ignored_keys == ("permissions.deny", "its local entry in ~/.claude.json")


def test_a_broken_file_of_switches_is_an_error(write, load):
    write("w/.claude/settings.json", '{"disabledMcpjsonServers": ["a"')
    with pytest.raises(ConfigError, match=r"settings\.json:1"):
        load(write("w/.mcp.json", table("a", "x")))


def test_claudes_entries_of_another_project_are_never_taken(write, load, tmp_path):
    script = """git init -q w && git init -q w/inner && mkdir w/sub w2 && cd w
        git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a
        git worktree add -q ../tree"""
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True)
    projects = {f"{tmp_path}/w": table(["own"], "x"), str(tmp_path): table(["outer"], "x")}
    home = write("home/.claude.json", {"mcpServers": {}, "projects": projects})
    folders = ("w", "w/sub", "tree", "w/inner", "w2")
    seen = [list(load(home, workspace=tmp_path / folder)) for folder in folders]
    assert seen == [["own"], ["own"], ["own"], [], []]


def test_geminis_switches_and_rules(write, load):
    write("home/.gemini/mcp-server-enablement.json", {"a": {"enabled": False}})
    servers = load(write("gemini", table("Ab", "x") | {"tools": {"exclude": ["b_rm"]}}))
    assert (list(commands(servers)), servers["b"].ignored_keys) == (["b"], ("tools.exclude",))
