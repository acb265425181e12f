"""Two clients of the daemon get the answers that each would get from a server of its own.

Each script is played twice on a real server. In one run each client starts its own process. In
the other, Ann uses `mcpslots connect` and Bob uses HTTP. Both number their requests from 1, so
their ids collide throughout.
"""

import json
import os
import re
import subprocess
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

from tests.support.daemon import serve
from tests.support.gateway import HttpClient, RawClient, StdioClient, in_background, rpc, text_of
from tests.support.waiting import PATIENCE, until

PACKAGES = Path(__file__).parent / "node_modules/@modelcontextprotocol"
PROGRESS = "notifications/progress"
UPDATED = "notifications/resources/updated"
LOG = "notifications/message"
TASK_STATUS = "notifications/tasks/status"
ROOTS = {"roots": {"listChanged": True}}
ASKABLE = {"sampling": {}, "elicitation": {"form": {}}}


class OwnServer(StdioClient):
    """A client that starts the server itself, with no daemon between them."""

    def __init__(self, entry, home):
        RawClient.__init__(self)
        self.process = subprocess.Popen(
            [entry["command"], *entry["args"]],
            cwd=home,
            env={"HOME": str(home), "PATH": os.environ["PATH"], **entry["env"]},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._replies = {}
        self._reader = in_background(self._read)


class Player:
    """Keeps a raw client's replies, and answers the server's questions in its own name."""

    def __init__(self, name, *arguments):
        super().__init__(*arguments)
        self.name, self.root, self.transcript, self._refusal_expected = name, None, [], False

    def join(self, capabilities=None, root=None):
        self.root = root
        self.initialize(capabilities=capabilities)
        self.listen()

    def exchange(self, message):
        reply = super().exchange(message)
        # Otherwise a mistake in a script would fail in both runs, and they would agree.
        refused = "error" in reply or reply["result"].get("isError", False)
        assert refused == self._refusal_expected, (self.name, message, reply)
        self.transcript.append(reply)
        return reply

    @contextmanager
    def refused(self):
        self._refusal_expected = True
        yield
        self._refusal_expected = False

    def wait_until_told(self, tool, expected):
        """Servers take up roots in their own time, so these polls stay out of the transcript."""
        poll = rpc("tools/call", {"name": tool, "arguments": {}}, id="poll")
        exchange = super().exchange
        until(lambda: expected in text_of(exchange(poll)))

    def change_root(self, root):
        self.root = root
        self.send(rpc("notifications/roots/list_changed"))

    def params(self, method):
        return [message.get("params") for message in self.got(method)]

    def _take(self, message):
        self.received.append(message)
        if "id" in message and "method" in message:
            self.send({"jsonrpc": "2.0", "id": message["id"], "result": self._answer(message)})

    def _answer(self, question):
        match question["method"]:
            case "roots/list":
                return {"roots": [{"uri": self.root.as_uri()}] if self.root else []}
            case "sampling/createMessage":
                content = {"type": "text", "text": f"sampled by {self.name}"}
                return {"role": "assistant", "model": "none", "content": content}
            case "elicitation/create":
                field = question["params"]["requestedSchema"]["required"][0]
                return {"action": "accept", "content": {field: self.name}}
        return {}

    def seen(self):
        """How often a client is asked for roots, or told to list again, is left to the daemon."""
        return {
            "replies": self.transcript,
            "stray replies": [message for message in self.received if "method" not in message],
            "progress": self.params(PROGRESS),
            "sampling": self.params("sampling/createMessage"),
            "elicitation": self.params("elicitation/create"),
            # These may arrive on either of two HTTP streams, so their order means nothing.
            "task statuses": sorted(
                [params["taskId"], params["status"], params.get("statusMessage", "")]
                for params in self.params(TASK_STATUS)
            ),
            # server-everything repeats updates and logs on a timer.
            "updated": sorted({params["uri"] for params in self.params(UPDATED)}),
            "logs": sorted({params["data"] for params in self.params(LOG)}),
        }


class DirectPlayer(Player, OwnServer):
    pass


class ConnectPlayer(Player, StdioClient):
    pass


class HttpPlayer(Player, HttpClient):
    pass


def at_once(function, *players):
    futures = [in_background(function, player) for player in players]
    return [future.result(PATIENCE) for future in futures]


SCRIPTS = {}


def script(server):
    def register(function):
        SCRIPTS[function] = server
        return function

    return register


def survey(player):
    for kind in ("tools", "prompts", "resources", "resources/templates"):
        player.request(f"{kind}/list")


def work(player, steps, duration):
    player.call("trigger-long-running-operation", id=77, token=77, steps=steps, duration=duration)


@script("everything")
def equal_clients_that_only_read(ann, bob, folder):
    for player in (ann, bob):
        player.join()
        survey(player)
        player.call("echo", message=player.name)
        player.call("get-sum", id="1", a=len(player.transcript), b=0.5)
        player.request("prompts/get", {"name": "args-prompt", "arguments": {"city": player.name}})
        prompt = {"type": "ref/prompt", "name": "completable-prompt"}
        argument = {"name": "department", "value": "S"}
        player.request("completion/complete", {"ref": prompt, "argument": argument})
        with player.refused():
            player.request("resources/read", {"uri": f"demo://{player.name}"})
    at_once(lambda player: work(player, 2 if player is ann else 3, 0.3), ann, bob)

    # Ann cancels her call while Bob has one with the same id.
    endless = {"name": "trigger-long-running-operation", "arguments": {"duration": 600}}
    ann.send(rpc("tools/call", endless, id=77))
    ann.call("echo", message="The call before this one has reached the server.")
    working = in_background(work, bob, 5, 0.5)
    until(lambda: len(bob.got(PROGRESS)) > 3)
    ann.send(rpc("notifications/cancelled", {"requestId": 77}))
    working.result(PATIENCE)
    ann.call("echo", message="afterwards")


@script("everything")
def equal_clients_that_change_their_server(ann, bob, folder):
    documents = {ann: "features.md", bob: "startup.md"}
    for player, document in documents.items():
        player.join()
        player.request("resources/list")
        uri = f"demo://resource/static/document/{document}"
        player.request("resources/subscribe", {"uri": uri})

    # This tool makes a resource that lives in its process. Without `data` it would use the network.
    note = {"uri": "demo://resource/session/note"}
    for player, other in ((ann, bob), (bob, ann)):
        with player.refused():
            player.request("resources/read", note)
        assert not player.got("notifications/resources/list_changed")
        player.call("gzip-file-as-resource", name="note", data=f"data:,{player.name}")
        until(lambda player=player: player.got("notifications/resources/list_changed"))
        player.request("resources/read", note)
        other.request("resources/list")
    ann.request("resources/read", note)

    # On one process, Bob's toggle would switch off what Ann's had switched on.
    for player in (ann, bob):
        player.call("toggle-subscriber-updates")
        until(lambda player=player: player.got(UPDATED))
    bob.call("toggle-simulated-logging")
    until(lambda: any("level" in params["data"] for params in bob.params(LOG)))
    for player in (ann, bob):
        player.call("toggle-subscriber-updates")
    bob.call("toggle-simulated-logging")


def be_asked(player):
    player.call("trigger-sampling-request", id=77, prompt=f"a question for {player.name}")
    player.call("trigger-elicitation-request", id=77)


@script("everything")
def equal_capabilities_and_different_roots(ann, bob, folder):
    for player in (ann, bob):
        player.join(ASKABLE | ROOTS, folder / player.name)
    for player in (ann, bob):
        player.call("get-roots-list")
    at_once(be_asked, ann, bob)
    ann.change_root(folder / "common")
    ann.wait_until_told("get-roots-list", str(folder / "common"))
    for player in (ann, bob):
        player.call("get-roots-list")


@script("everything")
def different_capabilities(ann, bob, folder):
    ann.join()
    bob.join(ASKABLE)
    for player in (ann, bob):
        survey(player)
    be_asked(bob)
    with ann.refused():
        be_asked(ann)


@script("everything")
def tasks(ann, bob, folder):
    def start(player):
        arguments = {"topic": player.name, "ambiguous": player is bob}
        call = {"name": "simulate-research-query", "arguments": arguments, "task": {"ttl": 60_000}}
        return {"taskId": player.request("tools/call", call)["result"]["task"]["taskId"]}

    def finish(player):
        player.request("tasks/result", started[player])
        until(lambda: any(each["status"] == "completed" for each in player.params(TASK_STATUS)))
        player.request("tasks/get", started[player])
        player.request("tasks/list")

    for player in (ann, bob):
        player.join(ASKABLE)
    started = {bob: start(bob)}
    ann.request("tasks/list")
    started[ann] = start(ann)
    for player, other in ((ann, bob), (bob, ann)):
        with player.refused():
            for method in ("tasks/get", "tasks/result", "tasks/cancel"):
                player.request(method, started[other])
    at_once(finish, ann, bob)


def keep_to(player, allowed, forbidden):
    """The write is the first that may need a new process, which must know the roots by then."""
    player.wait_until_told("list_allowed_directories", str(allowed))
    file = str(allowed / f"{player.name}.txt")
    with player.refused():
        player.call("read_text_file", path=file)
    player.call("write_file", path=file, content=player.name)
    player.call("read_text_file", path=file)
    player.call("list_directory", path=str(allowed))
    player.call("list_allowed_directories")
    with player.refused():
        player.call("list_directory", path=str(forbidden))
        player.call("write_file", path=str(forbidden / "stray.txt"), content=player.name)


@script("filesystem")
def equal_roots_until_one_changes(ann, bob, folder):
    for player in (ann, bob):
        player.join(ROOTS, folder / "common")
    for player in (ann, bob):
        player.wait_until_told("list_allowed_directories", str(folder / "common"))
        player.request("tools/list")
    bob.change_root(folder / "bob")
    bob.wait_until_told("list_allowed_directories", str(folder / "bob"))
    ann.call("list_allowed_directories")
    keep_to(ann, folder / "common", folder / "bob")
    keep_to(bob, folder / "bob", folder / "common")


@script("filesystem")
def equal_roots_throughout(ann, bob, folder):
    for player in (ann, bob):
        player.join(ROOTS, folder / "common")
    for player in (ann, bob):
        player.wait_until_told("list_allowed_directories", str(folder / "common"))
    for player in (ann, bob):
        keep_to(player, folder / "common", folder / "given")
    ann.call("read_text_file", path=str(folder / "common" / "bob.txt"))


@script("filesystem")
def different_roots(ann, bob, folder):
    for player in (ann, bob):
        player.join(ROOTS, folder / player.name)
    keep_to(ann, folder / "ann", folder / "bob")
    keep_to(bob, folder / "bob", folder / "ann")


@script("filesystem")
def roots_for_one_client_only(ann, bob, folder):
    ann.join(ROOTS, folder / "ann")
    bob.join()
    keep_to(bob, folder / "given", folder / "ann")
    keep_to(ann, folder / "ann", folder / "given")


@script("memory")
def one_file_and_separate_subscriptions(ann, bob, folder):
    def remember(player, name):
        entity = {"name": name, "entityType": "note", "observations": [player.name]}
        player.call("create_entities", entities=[entity])

    def read_back():
        for player in (ann, bob):
            player.call("read_graph")
            player.request("resources/read", graph)
            player.transcript.append({"updates": len(player.got(UPDATED))})

    graph = {"uri": "memory://knowledge-graph"}
    for player in (ann, bob):
        player.join()
        player.request("tools/list")
    ann.request("resources/subscribe", graph)
    read_back()
    # The file is common to both, but a process announces only its own writes.
    remember(bob, "first")
    read_back()
    remember(ann, "second")
    until(lambda: ann.got(UPDATED))
    read_back()
    bob.request("resources/subscribe", graph)
    ann.request("resources/unsubscribe", graph)
    ann.call("delete_entities", entityNames=["first"])
    remember(bob, "third")
    until(lambda: bob.got(UPDATED))
    read_back()


@script("sequential-thinking")
def histories_and_branches(ann, bob, folder):
    """The one tool says that it is read-only, and yet its process keeps every thought."""

    def think(player, number, **branch):
        step = {"thoughtNumber": number, "totalThoughts": 3, "nextThoughtNeeded": number < 3}
        player.call("sequentialthinking", thought=player.name, **step, **branch)

    for player in (ann, bob):
        player.join()
        player.request("tools/list")
        think(player, 1)
    for player in (ann, bob):
        think(player, 2, branchFromThought=1, branchId=f"branch of {player.name}")
    for player in (bob, ann):
        think(player, 3)


def prepare(script, folder):
    """Make the folders that the scripts use, and return the server as a config file has it."""
    for name in ("ann", "bob", "common", "given"):
        (folder / name).mkdir(parents=True)
    server = SCRIPTS[script]
    args = [str(PACKAGES / f"server-{server}/dist/index.js")]
    if server == "filesystem":
        args.append(str(folder / "given"))
    return {"command": "node", "args": args, "env": {"MEMORY_FILE_PATH": str(folder / "graph")}}


def play(script, folder, ann, bob):
    """Return what each client saw, without what differs between any two runs."""
    with ExitStack() as stack:
        players = [stack.enter_context(closing(start())) for start in (ann, bob)]
        script(*players, folder)
        seen = json.dumps({player.name: player.seen() for player in players})
    seen = seen.replace(str(folder), "FOLDER")
    seen = re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+Z", "TIME", seen)
    seen = re.sub(r"\w+.level.message", "a log of a random level", seen)
    # Tasks are numbered, so that one client's task cannot pass for the other's.
    for number, id in enumerate(dict.fromkeys(re.findall(r'"taskId": "([^"]+)"', seen))):
        seen = seen.replace(id, f"TASK-{number}")
    return json.loads(seen)


def play_directly(script, folder):
    entry = prepare(script, folder)
    return play(
        script,
        folder,
        lambda: DirectPlayer("ann", entry, folder),
        lambda: DirectPlayer("bob", entry, folder),
    )


def play_through_daemon(script, folder, **settings):
    with serve(folder, {"server": prepare(script, folder) | settings}) as daemon:
        return play(
            script,
            folder,
            lambda: ConnectPlayer("ann", daemon, "server"),
            lambda: HttpPlayer("bob", daemon, "server"),
        )


def play_both_ways(script, folder, **settings):
    direct = in_background(play_directly, script, folder.resolve() / "direct")
    try:
        through = play_through_daemon(script, folder.resolve() / "daemon", **settings)
    finally:
        # The direct run must end its servers even if the other run has failed.
        expected = direct.result()
    return expected, through


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda each: f"{SCRIPTS[each]}-{each.__name__}")
def test_the_answers_agree(tmp_path, script):
    direct, through = play_both_ways(script, tmp_path)
    for name in ("ann", "bob"):
        # A shared process's logs have no owner, so a client may miss some. It must gain none.
        assert set(through[name].pop("logs")) <= set(direct[name].pop("logs"))
        for kind, expected in direct[name].items():
            assert through[name][kind] == expected, f"{name}'s {kind}"


def test_the_answers_differ_when_a_server_with_state_is_shared(tmp_path):
    direct, through = play_both_ways(histories_and_branches, tmp_path, shared=True)
    alone, shared = (
        seen["bob"]["replies"][-1]["result"]["structuredContent"] for seen in (direct, through)
    )
    assert (alone["thoughtHistoryLength"], alone["branches"]) == (3, ["branch of bob"])
    assert shared["thoughtHistoryLength"] == 5
    assert shared["branches"] == ["branch of ann", "branch of bob"]
