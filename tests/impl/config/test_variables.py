"""The same text means different things to different clients."""

import pytest

from mcpslots.config.dialects import DIALECTS

SAME, FAILS = "left as written", "a problem"
TEXTS = (
    "$V",
    "${V}",
    "${V:-d}",
    "${UNSET:-d}",
    "${env:V}",
    "${UNSET}",
    "${env:UNSET}",
    "${input:key}",
)
MEANINGS = {
    "qwen": ("v", "v", FAILS, FAILS, FAILS, FAILS, FAILS, FAILS),
    "gemini": ("v", "v", "v", "d", FAILS, FAILS, FAILS, FAILS),
    "claude": (SAME, "v", "v", "d", FAILS, FAILS, FAILS, FAILS),
    "cursor": (SAME, SAME, SAME, SAME, "v", SAME, FAILS, FAILS),
    "vscode": (SAME, SAME, SAME, SAME, "v", SAME, FAILS, FAILS),
    "codex": (SAME,) * 8,
    "claude-desktop": (SAME, "v", "v", "d", FAILS, FAILS, FAILS, FAILS),
    "opencode": (SAME, SAME, SAME, SAME, "$v", SAME, FAILS, SAME),
    "zed": (SAME,) * 8,
    "windsurf": (SAME, SAME, SAME, SAME, "v", SAME, FAILS, FAILS),
    "cline": (SAME, SAME, SAME, SAME, "v", SAME, FAILS, FAILS),
    "generic": (FAILS,) * 8,
}


@pytest.mark.parametrize("dialect", [*DIALECTS, "generic"])
def test_each_dialect_has_its_own_variables(read_entry, dialect):
    def meaning(text):
        server = read_entry(dialect, {"command": "x", "args": [text]}, V="v")
        return FAILS if server.problem else SAME if server.args == (text,) else server.args[0]

    assert tuple(map(meaning, TEXTS)) == MEANINGS[dialect]


def test_variables_count_in_every_value_and_only_once(read_entry):
    entry = {"command": "$V", "args": ["-$V-${W}"], "cwd": "$V", "env": {"A": "$V"}}
    local = read_entry("qwen", entry, V="v", W="$V")
    assert (local.command, local.args, local.cwd, local.env) == ("v", ("-v-$V",), "v", {"A": "v"})
    remote = read_entry("qwen", {"url": "https://$V/", "headers": {"A": "Bearer $V"}}, V="v")
    assert (remote.url, remote.headers) == ("https://v/", {"A": "Bearer v"})


@pytest.mark.parametrize(("dialect", "expected"), [("gemini", "d"), ("claude", "")])
def test_the_default_of_an_empty_variable(read_entry, dialect, expected):
    assert read_entry(dialect, {"command": "x", "args": ["${V:-d}"]}, V="").args == (expected,)


def test_opencode_reads_a_value_from_a_file(read_entry, write):
    write("key.txt", "swordfish\n")
    server = read_entry("opencode", {"command": ["x", "{file:key.txt}", "{env:V}"]}, V="v")
    assert (server.args, server.secrets) == (("swordfish", "v"), {"swordfish", "v"})


def test_folders(read_entry, read, tmp_path):
    args = ["${workspaceFolder}${/}a", "${workspaceFolderBasename}", "${userHome}"]
    server = read_entry("cursor", {"command": "x", "args": args}, HOME="/home/me")
    assert server.args == (f"{tmp_path}/a", tmp_path.name, "/home/me")
    (plugin,) = read("plugin/.mcp.json", {"s": {"command": "${CLAUDE_PLUGIN_ROOT}/run"}})
    assert plugin.command == f"{tmp_path}/plugin/run"


@pytest.mark.parametrize(
    ("dialect", "text", "named"),
    [
        ("qwen", "Bearer $TOKEN", "TOKEN, which is not set"),
        ("claude", "${token}", "token, which is not set"),
        ("vscode", "${input:api-key}", "${input:api-key}"),
        ("vscode", "${config:python.path}", "${config:python.path}"),
        ("generic", "${TOKEN}", "--dialect"),
    ],
)
def test_a_problem_names_the_key_and_the_cause(read_entry, dialect, text, named):
    problem = read_entry(dialect, {"command": "x", "env": {"KEY": text}}).problem
    assert problem.startswith("env.KEY ")
    assert named in problem


@pytest.mark.parametrize("text", ["pa$HUNTER2", "$hunter2", "${A:-hunter2}", "${hunter2 !}"])
def test_a_problem_quotes_no_piece_of_a_password(read_entry, text):
    assert "hunter2" not in read_entry("qwen", {"command": "x", "args": [text]}).problem.lower()


@pytest.mark.parametrize("dialect", ["qwen", "generic"])
@pytest.mark.parametrize("text", ["pa$sw0rd", "costs $5", "^a$", "$(date)", "${open"])
def test_a_dollar_that_is_no_variable_stays(read_entry, dialect, text):
    assert read_entry(dialect, {"command": "x", "args": [text]}).args == (text,)


@pytest.mark.parametrize("dialect", ["claude", "qwen", "cursor"])
def test_an_argument_may_name_a_variable_of_the_server_itself(read_entry, dialect):
    """mcp-remote replaces these itself."""
    entry = {"command": "x", "args": ["Authorization:${AUTH}"], "env": {"AUTH": "Bearer t"}}
    assert read_entry(dialect, entry).args == ("Authorization:${AUTH}",)


@pytest.mark.parametrize(
    ("dialect", "keys"),
    [("qwen", {"args": ["$QWEN_SERVER_TOKEN"]}), ("codex", {"env_vars": ["QWEN_SERVER_TOKEN"]})],
)
def test_the_daemons_token_reaches_no_server(read_entry, dialect, keys):
    server = read_entry(dialect, {"command": "x", **keys}, QWEN_SERVER_TOKEN="t0ken")
    assert "daemon's token" in server.problem
    assert (server.args, server.env) == ((), {})
