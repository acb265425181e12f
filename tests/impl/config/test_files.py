"""Which dialect a file has, where its servers are, and how files merge."""

from pathlib import Path

import pytest

from mcpslots.config.dialects import dialect_of
from mcpslots.config.errors import ConfigError
from mcpslots.config.files import load_config
from mcpslots.config.locations import find_config_files


def table(*names, command="x"):
    return {name: {"command": command} for name in names}


def enabled(servers):
    return [server.name for server in servers if server.enabled]


@pytest.mark.parametrize(
    ("path", "chosen", "dialect"),
    [
        ("/w/.qwen/settings.json", None, "qwen"),
        (".gemini/settings.json", None, "gemini"),
        (".mcp.json", None, "claude"),
        ("/home/me/.claude.json", None, "claude"),
        ("backup/claude_desktop_config.json", None, "claude-desktop"),
        ("/w/opencode.jsonc", None, "opencode"),
        ("/home/me/.config/zed/settings.json", None, "zed"),
        (".cursor/mcp.json", None, "cursor"),
        (".vscode/mcp.json", None, "vscode"),
        ("/home/me/.config/Code/User/mcp.json", None, "vscode"),
        ("any.toml", None, "codex"),
        ("any.toml", "claude", "codex"),
        ("/w/mcp.json", None, "generic"),
        (".qwen/settings.json", "gemini", "gemini"),
    ],
)
def test_the_dialect_of_a_path(path, chosen, dialect):
    assert dialect_of(Path(path), chosen).name == dialect


def test_a_file_named_from_inside_its_folder_keeps_its_dialect(write, monkeypatch):
    monkeypatch.chdir(write("cursor", {}).parent)
    assert dialect_of(Path("mcp.json")).name == "cursor"


def test_an_unknown_dialect_is_refused():
    with pytest.raises(ValueError, match="one of qwen, gemini"):
        load_config("a.json", dialect="emacs")


def test_a_later_file_wins_by_name_and_the_name_keeps_its_place(write):
    first = write("qwen", {"mcpServers": {"z": {"command": "old", "args": ["1"]}, **table("a")}})
    second = write("codex", '[mcp_servers.b]\ncommand = "x"\n[mcp_servers.z]\ncommand = "new"')
    third = write("vscode", {"servers": {"a": {"disabled": True}}})
    servers = load_config([first, str(second), third])
    assert [(s.name, s.command, s.args) for s in servers if s.enabled] == [
        ("z", "new", ()),
        ("b", "x", ()),
    ]
    assert [server.name for server in servers] == ["z", "a", "b"]


@pytest.mark.parametrize(
    ("dialect", "lists", "expected"),
    [
        ("qwen", {"excluded": ["db-*"]}, ["web", "[w]eb"]),
        ("qwen", {"allowed": ["db-?", "web"], "excluded": ["db-2"]}, ["db-1", "web"]),
        ("qwen", {"allowed": ["[w]*"]}, ["[w]eb"]),
        ("qwen", {"allowed": []}, []),
        ("gemini", {"allowed": [], "excluded": ["web"]}, ["db-1", "db-2", "[w]eb"]),
        ("gemini", {"allowed": ["db-*", "web"]}, ["web"]),
        ("any.json", {"allowed": ["db-1", "web"], "excluded": ["web"]}, ["db-1"]),
    ],
)
def test_allowed_and_excluded(read, dialect, lists, expected):
    servers = read(dialect, {"mcpServers": table("db-1", "db-2", "web", "[w]eb"), "mcp": lists})
    assert enabled(servers) == expected
    assert [(server.transport, server.problem) for server in servers] == [("stdio", None)] * 4


@pytest.mark.parametrize(("key", "names"), [("excluded", ["db-*"]), ("allowed", [])])
def test_a_list_that_clients_read_differently_needs_a_dialect(read, key, names):
    with pytest.raises(ConfigError, match=rf"any.json:3: mcp\.{key} .* --dialect"):
        read("any.json", {"mcp": {key: names}, "mcpServers": table("a")})


@pytest.mark.parametrize(
    ("where", "text", "line", "cause"),
    [
        ("qwen", '{\n"mcpServers": [\n{}]}', 2, "mcpServers must be a table"),
        ("qwen", '{"mcpServers": {},\n\n"mcpServers": {"a": {}}}', 3, "is written twice"),
        ("qwen", '{"mcp": {\n"excluded": [[]]}}', 2, "mcp.excluded[0] must be a string"),
        ("qwen", '{"mcp": {"allowed": "a"},\n"tools": {"allowed": []}}', 1, "must be a list"),
        ("qwen", '{"tools": {"allowed": []},\n"mcp": {"allowed": "a"}}', 2, "must be a list"),
        ("qwen", '{\n"mcpServers" /* all */ : 1\n// "mcpServers": {}\n}', 2, "must be a table"),
        ("qwen", '{"mcp": {"a": 1},\n"mcp": {},\n"x": {"mcp": 1}}', 2, "is written twice"),
        ("qwen", '{"mcp\\u0053ervers": 1}', None, "mcpServers must be a table"),
        ("claude", '{"mcpServers": 1,\n"projects": {"/a": {"mcpServers": {}}}}', 1, "a table"),
        ("codex", "[[mcp_servers]]\n[[mcp_servers]]\n[x.mcp_servers]", 2, "must be a table"),
        ("codex", 'x.allowed = []\nmcp.allowed = "a"\ny.allowed = []', 2, "must be a list"),
        ("codex", 'model = "x"\n\n[[mcp_servers]]\nname = "a"', 3, "mcp_servers must be a table"),
    ],
)
def test_a_file_of_the_wrong_shape_gives_its_line(read, where, text, line, cause):
    with pytest.raises(ConfigError) as raised:
        read(where, text)
    assert cause in raised.value.cause
    assert raised.value.line == line


@pytest.mark.parametrize(("dialect", "expected"), [("qwen", "abdz"), ("gemini", "bz")])
def test_lists_span_the_files_of_one_client_only(write, dialect, expected):
    home = write(
        f"home/.{dialect}/settings.json", {"mcp": {"allowed": ["a", "b", "c"], "excluded": ["c"]}}
    )
    own = write(dialect, {"mcpServers": table(*"abcde"), "mcp": {"allowed": ["b", "c", "d"]}})
    other = write("cursor", {"mcpServers": table("z")})
    assert enabled(load_config([home, own, other])) == list(expected)


def test_claudes_home_file_has_servers_for_each_project(read, tmp_path):
    own = {"mcpServers": table("b", "local", command="own"), "disabledMcpServers": ["off"]}
    projects = {str(tmp_path): own, "/elsewhere": {"mcpServers": table("foreign")}}
    servers = read(".claude.json", {"mcpServers": table("a", "b", "off"), "projects": projects})
    assert {s.name: s.command for s in servers if s.enabled} == {
        "a": "x",
        "b": "own",
        "local": "own",
    }


def test_other_places_for_servers(read):
    assert enabled(read("claude", {"$schema": "s", **table("plugin")})) == ["plugin"]
    assert enabled(read("opencode", {"mcp": {"servers": table("a"), **table("b")}})) == ["b", "a"]
    assert enabled(read("opencode", {"mcp": table("servers", "allowed")})) == ["servers", "allowed"]
    assert enabled(read("vscode", {"mcp": {"servers": table("a")}})) == ["a"]
    assert enabled(read("any.json", {"servers": table("a"), "mcp": True})) == ["a"]
    assert enabled(read("any.json", {"mcpServers": table("a"), "servers": ["web"]})) == ["a"]


@pytest.mark.parametrize(
    ("where", "content", "cause"),
    [
        ("qwen", "", "no servers are defined under mcpServers$"),
        ("codex", 'model = "x"', "no servers are defined under mcp_servers$"),
        (".claude.json", table("statusLine"), "no servers are defined under mcpServers$"),
        ("vscode", {"mcpServers": table("a")}, "but there is mcpServers: .*--dialect"),
        ("qwen", {"mcpServers ": table("a")}, '"mcpServers " should perhaps be "mcpServers"'),
        ("any.json", table("a"), "claude plugin: .*--dialect"),
    ],
)
def test_a_file_without_servers_says_so(read, where, content, cause):
    with pytest.raises(ConfigError, match=cause):
        read(where, content)


def test_among_others_a_file_without_servers_is_a_warning(write, caplog):
    paths = [write("qwen", {"theme": "dark"}), write("cursor", {"mcpServers": table("a")})]
    assert enabled(load_config(paths)) == ["a"]
    assert caplog.messages == [f"{paths[0]}: no servers are defined under mcpServers"]


def test_finding_the_usual_files(write, tmp_path):
    names = ["home/.claude.json", "home/.codex/config.toml", "w/.qwen/settings.json", "w/.mcp.json"]
    paths = [write(name, "") for name in names]
    write("w/.cursor/mcp.json/a-folder", "")
    assert find_config_files(tmp_path / "w", tmp_path / "home") == paths
    assert find_config_files(tmp_path / "home", tmp_path / "home") == paths[:2]
