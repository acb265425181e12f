"""Reads and writes a scenario as one line, such as `enforce 2 a b=slow c: open, restart c`."""

import re
from typing import cast, get_args

from mcpslots_check.reporting.text import CouldNotRun, shorten
from mcpslots_spec.scenario import Action, Kind, Scenario, Step, Verb
from mcpslots_spec.vocabulary import MODES, Mode

MAX_SERVERS, MAX_ACTIONS = 32, 200
TAKE_A_SERVER = ("restart", "kill", "break")
STAND_ALONE = ("drain", "sigterm", "sigkill")
EXAMPLE = "enforce 2 a b=slow c: open, open+close, restart c"
MEANINGS: dict[Verb, str] = {
    "open": "a session opens",
    "close": "the oldest session closes",
    "close-newest": "the newest session closes",
    "restart": "the daemon is asked to restart {}",
    "kill": "the process of {} is killed",
    "break": "{} is killed, and crashes at every later start",
    "drain": "every session closes, and the servers get time to stop",
    "sigterm": "the daemon gets SIGTERM",
    "sigkill": "the daemon gets SIGKILL",
}


def write_step(step: Step) -> str:
    return "+".join(" ".join(action).strip() for action in step)


def write(scenario: Scenario) -> str:
    servers = (name if kind == "healthy" else f"{name}={kind}" for name, kind in scenario.servers)
    steps = ", ".join(map(write_step, scenario.steps))
    return f"{scenario.mode} {scenario.cap} {' '.join(servers)}: {steps}"


def explain_step(step: Step) -> str:
    return " while ".join(MEANINGS[verb].format(server) for verb, server in step)


def explain_start(scenario: Scenario) -> str:
    servers = ", ".join(f"{name} ({kind})" for name, kind in scenario.servers)
    return f"The mode is {scenario.mode} and the cap is {scenario.cap}. Servers: {servers}."


def parse(text: str) -> Scenario:
    try:
        return _parse(text)
    except ValueError as error:
        raise CouldNotRun(
            f"cannot read the scenario {shorten(text)!r}: {error}. An example: {EXAMPLE!r}"
        ) from None


def _parse(text: str) -> Scenario:
    head, colon, tail = text.partition(":")
    if not colon or len(head.split()) < 3:
        raise ValueError("it needs a mode, a cap, servers, a colon and steps")
    mode, cap, *words = head.split()
    _one_of(mode, MODES, "mode")
    if not re.fullmatch(r"[1-9][0-9]{0,5}", cap):
        raise ValueError("the cap must be a positive integer, under a million")
    servers = tuple(map(_server, words))
    names = tuple(name for name, _ in servers)
    if len(set(names)) < len(names):
        raise ValueError("a server is named twice")
    if len(names) > MAX_SERVERS or len(re.split("[,+]", tail)) > MAX_ACTIONS:
        raise ValueError(f"the limits are {MAX_SERVERS} servers and {MAX_ACTIONS} actions")
    steps = tuple(
        tuple(_action(action, names) for action in step.split("+")) for step in tail.split(",")
    )
    for number, step in enumerate(steps, 1):
        for verb, _ in step:
            if verb in STAND_ALONE and len(step) > 1:
                raise ValueError(f"{verb} must be a step of its own")
            if verb.startswith("sig") and number < len(steps):
                raise ValueError(f"{verb} must be the last step")
    return Scenario(cast(Mode, mode), int(cap), servers, steps)


def _server(word: str) -> tuple[str, Kind]:
    name, _, kind = word.partition("=")
    if not re.fullmatch(r"[a-z][a-z0-9]{0,15}", name):
        raise ValueError("a server's name is up to 16 small letters and digits")
    _one_of(kind or "healthy", get_args(Kind), "kind of server")
    return name, cast(Kind, kind or "healthy")


def _action(text: str, names: tuple[str, ...]) -> Action:
    verb, _, server = " ".join(text.split()).partition(" ")
    _one_of(verb, get_args(Verb), "action")
    if verb in TAKE_A_SERVER:
        _one_of(server, names, f"server to {verb}")
    elif server:
        raise ValueError(f"{verb} takes no server")
    return Action(cast(Verb, verb), server)


def _one_of(word: str, choices: tuple[str, ...], what: str) -> None:
    if word not in choices:
        raise ValueError(f"{shorten(word)!r} is no {what} (there are {', '.join(choices)})")
