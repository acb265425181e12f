"""Closing the watcher's pipe is what the death of its owner looks like to it."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from mcpslots.host.real.watcher import Watcher
from tests.support.processes import is_running
from tests.support.waiting import until


@pytest.fixture
def watcher():
    return Watcher()


@pytest.fixture
def spawn(watcher, tmp_path):
    with ExitStack() as stack:

        def spawn(program="sleep"):
            process = stack.enter_context(watcher.spawn([program, "60"], tmp_path, os.environ))
            stack.callback(process.kill)
            return process

        yield spawn


def test_a_forgotten_group_is_spared_since_its_id_may_be_reused(watcher, spawn):
    forgotten, watched = spawn(), spawn()
    watcher.forget(forgotten.pid)
    with pytest.raises(FileNotFoundError):
        spawn("no-such-program")
    watcher._shell.communicate()
    assert watched.wait() == -signal.SIGTERM
    assert forgotten.poll() is None


def test_a_killed_watcher_is_replaced_at_the_next_start(watcher, spawn):
    first = spawn()
    watcher._shell.kill()
    watcher._shell.wait()
    second = spawn()
    watcher._shell.communicate()
    assert [first.wait(), second.wait()] == [-signal.SIGTERM] * 2


def test_a_child_is_watched_before_its_owner_gets_to_say_so(watcher, spawn, monkeypatch):
    monkeypatch.setattr(watcher, "_publish", lambda: None)
    child = spawn()
    watcher._shell.communicate()
    assert child.wait() == -signal.SIGTERM


FORKING_OWNER = """
import os, sys
from mcpslots.host.real.watcher import WATCHER

def spawn():
    print(WATCHER.spawn(["sleep", "120"], "/", os.environ).pid, flush=True)

spawn()
if os.fork() == 0:
    if sys.argv[1] == "the fork":
        spawn()
    else:
        print(os.getpid(), flush=True)
        sys.stdin.read()
elif sys.argv[1] == "the fork":
    sys.stdin.read()
os._exit(0)
"""


@pytest.mark.parametrize("ending", ["the fork", "the owner"])
def test_an_owner_and_its_fork_each_take_only_their_own_servers_along(ending):
    command = [sys.executable, "-c", FORKING_OWNER, ending]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        # The owner's server, and then the fork's server or the fork itself.
        first, second = int(owner.stdout.readline()), int(owner.stdout.readline())
        gone, spared = (second, first) if ending == "the fork" else (first, second)
        until(lambda: not is_running(gone))
        assert is_running(spared)
    until(lambda: not is_running(spared))
