"""What a server passes of the official conformance suite, it also passes behind the daemon."""

import json
import re
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import httpx2
import pytest

from tests.support.daemon import serve
from tests.support.gateway import LATEST, STATELESS, HttpClient, connected, endpoint, text_of
from tests.support.waiting import PATIENCE

HERE = Path(__file__).parent
SUITE = HERE / "node_modules/@modelcontextprotocol/conformance/dist/index.js"
SERVER = str(HERE / "conformance_server.py")
# The suite names each folder of results after its scenario and the time.
RESULTS = re.compile(r"server-(.+)-\d{4}-\d\d-\d\dT.+")

# The requirements of an era include its unscored scenarios, apart from those about skills.
SKILLS = [f"sep-2640-skills-{part}" for part in ("directory", "enumeration", "manifest")]
SELECTIONS = {
    LATEST: [["--requirements", LATEST]],
    STATELESS: [["--requirements", STATELESS], *(["--scenario", name] for name in SKILLS)],
}

# An endpoint may answer in JSON or with an event stream. The SDK streams, and the suite then
# examines the stream. Each key is the note that the suite makes instead when it gets JSON.
ONLY_FOR_STREAMS = {
    "server-sse-streams-functional": {"server-sse-streams-functional"},
    "server-sse-content-type": {
        "server-sse-priming-event",
        "server-sse-retry-field",
        "server-sse-disconnect-resume",
    },
}


def run_suite(url, era, folder):
    """Return the checks of each scenario. One that crashes the suite leaves none."""
    for selection in SELECTIONS[era]:
        command = ["node", SUITE, "server", "--url", url, "--output-dir", folder, *selection]
        # The exit status leaves out unscored scenarios and warnings, so the files are what counts.
        subprocess.run(command, stdout=subprocess.DEVNULL, timeout=240)
    files = folder.glob("*/checks.json")
    return {RESULTS.fullmatch(file.parent.name)[1]: json.loads(file.read_text()) for file in files}


def successes(checks):
    # Several checks of a scenario can have the same id, and even the same name.
    return Counter((check["id"], check["name"]) for check in checks if check["status"] == "SUCCESS")


def complaints(checks):
    return [
        f"{check['name']}: {check.get('errorMessage')}"
        for check in checks
        if check["status"] in ("FAILURE", "WARNING")
    ]


def regressions(before, after):
    notes = [check["id"] for check in after if check["status"] == "INFO"]
    inapplicable = {id for note in notes for id in ONLY_FOR_STREAMS.get(note, ())}
    lost = successes(before) - successes(after)
    return complaints(after) or [f"{name}: not run" for id, name in lost if id not in inapplicable]


@pytest.fixture(scope="module")
def remote():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        descriptor = listener.fileno()
        process = subprocess.Popen([sys.executable, SERVER, str(descriptor)], pass_fds=[descriptor])
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        # Any answer shows that the server has started.
        httpx2.get(origin, timeout=PATIENCE, trust_env=False)
        yield f"{origin}/mcp"
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module", params=[LATEST, STATELESS])
def era(request):
    return request.param


@pytest.fixture(scope="module")
def direct(remote, era, tmp_path_factory):
    return run_suite(remote, era, tmp_path_factory.mktemp("direct"))


def test_the_server_passes_directly(era, direct):
    assert [each for checks in direct.values() for each in complaints(checks)] == []
    passed = {name for name, checks in direct.items() if successes(checks)}
    checks = sum(successes(checks).total() for checks in direct.values())
    assert (len(passed), checks) == {LATEST: (33, 84), STATELESS: (52, 241)}[era]
    # The suite skips this scenario whatever the server does.
    assert direct.keys() - passed <= {"tasks-status-notifications"}


@pytest.mark.parametrize("kind", ["stdio", "remote"])
def test_what_passes_directly_passes_through_the_daemon(tmp_path, remote, era, direct, kind):
    servers = {
        "stdio": {"command": sys.executable, "args": [SERVER]},
        "remote": {"httpUrl": remote},
    }
    # The suite has no way to send a token.
    with serve(tmp_path, {kind: servers[kind]}, "--no-auth") as daemon:
        through = run_suite(daemon.url + endpoint(kind), era, tmp_path / "results")
    found = [
        f"{name}: {each}"
        for name in sorted(direct)
        for each in regressions(direct[name], through.get(name, []))
    ]
    assert not found, "\n".join(found)


def test_the_daemon_resumes_a_stream_that_a_remote_server_drops(tmp_path, remote):
    # The suite calls this tool too, but does not read an answer that comes in JSON.
    with (
        serve(tmp_path, {"remote": {"httpUrl": remote}}) as daemon,
        connected(HttpClient, daemon, "remote") as client,
    ):
        reply = client.call("test_reconnection")
    assert "result" in reply and text_of(reply) == "resumed", reply
