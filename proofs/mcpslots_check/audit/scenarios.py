"""Supplies the fixed scenarios, generates random ones, and makes smaller forms of one."""

import random
from collections.abc import Iterator
from dataclasses import replace
from string import ascii_lowercase

from mcpslots_check.audit.notation import TAKE_A_SERVER, parse
from mcpslots_spec.scenario import Action, Kind, Scenario, Step, Verb
from mcpslots_spec.vocabulary import Mode

# The scenarios that wait for the drain delay come first, so that the others run meanwhile.
FIXED = tuple(
    map(
        parse,
        (
            # The warning re-arms, and a slow exit keeps its slot.
            "enforce 2 a=slow b c: open, open, close, drain, open, close, restart c, sigterm",
            # The slot of a stopped, a crashing and a broken server can be had again.
            "enforce 1 a b: open, restart b, drain, restart b",
            "enforce 1 a=crashing b c: open, restart b, break b, restart c, sigterm",
            # A restart cannot get past the cap.
            "enforce 2 a=slow b c d: open, open, restart a, restart c+restart d, sigkill",
            # Sessions come and go at once.
            "enforce 4 a b c=slow d e f: open+open+open, open+close, open, close-newest, sigterm",
            # Falling to 50% does not re-arm the warning, and mode warn refuses nothing past the
            # cap.
            "warn 4 a b c: open, open, kill a, break a, restart a, open, sigterm",
            "warn 1 a b c: open, open, restart c, kill b, sigkill",
            "off 1 a b: open, open, restart b",
            # A server that does not notice the end of its input must be ended too.
            "enforce 2 a=hanging b c: open, open, sigterm",
            "warn 8 a=hanging b: open, sigkill",
        ),
    )
)

# These weights say how often each choice is drawn.
MODES: dict[Mode, int] = {"enforce": 7, "warn": 2, "off": 1}
KINDS: dict[Kind, int] = {"healthy": 12, "slow": 4, "crashing": 2, "hanging": 1}
VERBS: dict[Verb, int] = {
    "open": 8,
    "close": 3,
    "close-newest": 2,
    "restart": 7,
    "kill": 3,
    "break": 1,
}


def generate(seed: int) -> Iterator[Scenario]:
    """Yield scenarios without end. The same seed gives the same series."""
    chance = random.Random(seed)
    while True:
        cap = chance.randint(1, 4)
        names = ascii_lowercase[: max(1, cap + chance.randint(-1, 2))]
        kinds = chance.choices(list(KINDS), list(KINDS.values()), k=len(names))
        servers = tuple(zip(names, kinds, strict=True))
        steps = [_step(chance, dict(servers)) for _ in range(chance.randint(4, 10))]
        steps.insert(chance.randint(0, 1), (Action("open"),))
        if chance.random() < 0.25:
            steps.insert(chance.randint(2, len(steps)), (Action("drain"),))
        steps.append((chance.choice([Action("sigterm"), Action("sigkill")]),))
        [mode] = chance.choices(list(MODES), list(MODES.values()))
        yield Scenario(mode, cap, servers, tuple(steps))


def _step(chance: random.Random, kinds: dict[str, Kind]) -> Step:
    actions = []
    for verb in chance.choices(list(VERBS), list(VERBS.values()), k=chance.choice([1, 1, 2, 3])):
        server = chance.choice(list(kinds)) if verb in TAKE_A_SERVER else ""
        # Restarting a server that hangs would only sit out the daemon's start-up limit.
        hangs = verb == "restart" and kinds[server] == "hanging"
        actions.append(Action("kill" if hangs else verb, server))
    return tuple(actions)


def size(scenario: Scenario) -> tuple[int, ...]:
    odd = sum(kind != "healthy" for _, kind in scenario.servers)
    return sum(map(len, scenario.steps)), len(scenario.servers), odd, scenario.cap


def smaller(scenario: Scenario) -> list[Scenario]:
    """Return smaller forms of a scenario, with the smallest first.

    Most lack one action or one server. Some lack several things, which saves rounds of shrinking.
    """
    plainer = [scenario]
    for name, kind in scenario.servers:
        without = _without_server(scenario, name)
        healthy = tuple((n, "healthy" if n == name else k) for n, k in scenario.servers)
        plainer += [without, replace(without, cap=scenario.cap - 1)]
        if kind != "healthy":
            plainer.append(replace(scenario, servers=healthy))
    plainer.append(replace(scenario, cap=scenario.cap - 1))
    steps = scenario.steps
    shorter = [((Action("open"),), *steps[start:]) for start in range(1, len(steps) + 1)]
    for index, step in enumerate(steps):
        for rest in ((), *(step[:i] + step[i + 1 :] for i in range(len(step)))):
            shorter.append(tuple(filter(None, (*steps[:index], rest, *steps[index + 1 :]))))
    forms = dict.fromkeys([*(replace(scenario, steps=s) for s in shorter), *plainer])
    playable = [form for form in forms if form.cap and form.servers and form.steps]
    return sorted((form for form in playable if size(form) < size(scenario)), key=size)


def _without_server(scenario: Scenario, name: str) -> Scenario:
    """Remove a server. The later ones move up in the alphabet, so equal scenarios read alike."""
    kept = [server for server in scenario.servers if server[0] != name]
    moved = {old: new for (old, _), (new, _) in zip(kept, scenario.servers, strict=False)}
    steps = (
        tuple(Action(verb, moved.get(server, "")) for verb, server in step if server != name)
        for step in scenario.steps
    )
    servers = tuple((moved[old], kind) for old, kind in kept)
    return replace(scenario, servers=servers, steps=tuple(filter(None, steps)))
