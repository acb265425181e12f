"""The hub's moves and effects, in words."""

from mcpslots.core import effects as fx
from mcpslots.core.scheduler.effects import Timer
from mcpslots_check.explore.world import Move
from mcpslots_check.isolation.client import parse
from mcpslots_check.isolation.rig import Rig
from mcpslots_check.pool.words import words

_SENTENCES = {
    "greet": "client {0} greets",
    "act": "client {0}: {1}",
    "answer": "client {0} answers a question",
    "read": "{0} is heard",
    "go on": "{0} goes on with {1}",
    "progress": "{0} reports progress of {1}",
    "log": "{0} logs about {1}",
    "update": "the resource changes",
    "crash": "{0} crashes",
    "expiry": "{0} forgets its session",
    "exit": "{0} exits",
    "restart": "the server is asked to restart",
    "sleep": "the server is put to sleep",
    "confirmed-sleep": "the server is put to sleep, even if state is lost",
    "upgrade": "the server is upgraded",
    "discover": "a session discovers all servers",
}


def describe(rig: Rig, move: Move) -> str:
    subjects = [
        words(it) if not isinstance(it, Timer) else f"the {it.kind} timer" for it in move.arguments
    ]
    if move.kind in ("go on", "progress"):
        subjects[1] = rig.processes[move.arguments[0]].server.jobs[move.arguments[1]].request.mark
    return _SENTENCES.get(move.kind, "{0} fires").format(*subjects)


def effect_words(effect: object) -> str:
    match effect:
        case fx.Launch(key):
            return f"start {words(key)}"
        case fx.Halt(key):
            return f"stop {words(key)}"
        case fx.Write(key, text) if mark := parse(text).meta.get("mark"):
            return f"{words(key)} runs {mark}"
        case fx.Tell(client, text):
            return f"{client} gets {parse(text).method}"
        case fx.Reply(client, str(text)):
            reply = parse(text)
            return f"{client} gets {'an error' if reply.error else 'a reply'} for {reply.id}"
    return ""
