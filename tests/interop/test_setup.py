"""After `mcpslots setup`, four real clients reach real servers through the user's daemon.

Each client holds two whole conversations, since its `mcp list` gives a server other variables than
a conversation does. They run in a network namespace that has nothing but loopback, with a stand-in
for their models.
"""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil

from tests.support.loopback import loopback_only
from tests.support.paths import ROOT
from tests.support.user_daemon import new_user

MODULES = ROOT / "tests/interop/node_modules"
CLIENTS = {
    # Without its install script, the package's own `claude` is a placeholder.
    "claude": ["node", MODULES / "@anthropic-ai/claude-code/cli-wrapper.cjs", "-p"],
    "codex": [MODULES / ".bin/codex", "exec", "--skip-git-repo-check"],
    "gemini": [MODULES / ".bin/gemini", "--yolo", "--model", "none", "-p"],
    "qwen": [MODULES / ".bin/qwen", "--model", "none", "-p"],
}
TOOLS = ["list_allowed_directories", "read_graph"]  # one of each server


class Model(BaseHTTPRequestHandler):
    """Keeps each request, which names the tools that the client has found, and refuses it."""

    def do_POST(self):
        self.server.heard.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.send_error(400)

    def log_message(self, *arguments):
        pass


def real_server(package, starts, *args):
    """The server of an npm package. Each start adds the id of its parent to `starts`."""
    script = MODULES / f"@modelcontextprotocol/server-{package}/dist/index.js"
    starter = starts.with_name("start")
    starter.write_text(f'#!/bin/sh\necho $PPID >> "{starts}"\nexec node "$@"\n')
    starter.chmod(0o755)
    return {"command": str(starter), "args": [str(script), *args]}


def configure_clients(user, servers, model):
    """Give each client the servers and the model, with telemetry and update checks off."""

    def settings(login):
        return {
            "mcpServers": servers,
            "telemetry": {"enabled": False},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "security": {"folderTrust": {"enabled": False}, "auth": {"selectedType": login}},
        }

    codex = {
        "check_for_update_on_startup": False,
        "analytics.enabled": False,
        "features.plugins": False,
        "model": "none",
        "model_provider": "ours",
        "model_providers.ours.name": "ours",
        "model_providers.ours.base_url": model,
    }
    for name, entry in servers.items():
        # With `required`, Codex does not start its conversation without the server.
        codex |= {f"mcp_servers.{name}.{k}": v for k, v in (entry | {"required": True}).items()}
    files = {
        ".claude.json": json.dumps({"mcpServers": servers}),
        ".codex/config.toml": "".join(f"{k} = {json.dumps(v)}\n" for k, v in codex.items()),
        ".gemini/settings.json": json.dumps(settings("gemini-api-key")),
        ".qwen/settings.json": json.dumps(settings("openai")),
    }
    for name, text in files.items():
        (user.home / name).parent.mkdir(exist_ok=True)
        (user.home / name).write_text(text)
    user.config.unlink()
    user.env |= {f"{it}_BASE_URL": model for it in ("ANTHROPIC", "GOOGLE_GEMINI", "OPENAI")}
    user.env |= {f"{it}_API_KEY": "none" for it in ("ANTHROPIC", "GEMINI", "OPENAI")}
    quiet = ("DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
    user.env |= dict.fromkeys(quiet, "1")
    # Otherwise Claude Code goes on without a server after about two seconds.
    user.env |= dict.fromkeys(("CLAUDE_CODE_MCP_STARTUP_WAIT_MS", "MCP_TIMEOUT"), "120000")
    # Codex extends PATH, as it does for its users, only if its home is no temporary folder.
    (user.tag / "tmp").mkdir()
    user.env["TMPDIR"] = str(user.tag / "tmp")


def converse(client, user, model):
    model.heard = []
    options = {"cwd": user.workspace, "env": user.env, "stdin": subprocess.DEVNULL, "text": True}
    said = subprocess.run([*CLIENTS[client], "hello"], capture_output=True, timeout=200, **options)
    assert [tool for tool in TOOLS if tool in "".join(model.heard)] == TOOLS, said


def use_every_client_twice(folder):
    model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    starts = folder / "starts"
    servers = {
        "files": real_server("filesystem", starts, "."),
        "memory": real_server("memory", starts),
    }
    with new_user(folder) as user:
        user.configure("drain-delay = 600\nidle-timeout = 600")
        configure_clients(user, servers, f"http://127.0.0.1:{model.server_port}")
        assert "Changed 8 servers in 4 files" in user.run("setup", "--yes").stdout

        for client in CLIENTS:
            converse(client, user, model)
            parents = starts.read_text().split()
            converse(client, user, model)
            assert starts.read_text().split() == parents, f"{client} needed new processes"
        assert set(parents) == {str(user.daemon_pid)}

        processes = psutil.Process(user.daemon_pid).children()
        assert processes and user.run("stop").returncode == 0
        assert user.daemon_pid is None and not any(it.is_running() for it in processes)
        assert "Changed 8 servers" in user.run("setup", "--undo", "--yes").stdout
        assert json.loads((user.home / ".claude.json").read_text())["mcpServers"] == servers


def test_four_real_clients_connect_after_setup_and_a_second_window_starts_nothing(tmp_path):
    command = loopback_only(sys.executable, "-m", "tests.interop.test_setup", tmp_path)
    subprocess.run(command, cwd=ROOT, check=True)


if __name__ == "__main__":
    use_every_client_twice(Path(sys.argv[1]))
