"""The scheduler's rows of `mcpslots-check verify`."""

from dataclasses import replace
from functools import partial

from hypothesis import strategies as st

from mcpslots.core.scheduler.effects import Limits
from mcpslots_check.explore.jobs import search, witnessed
from mcpslots_check.explore.search import explore
from mcpslots_check.explore.walk import walk
from mcpslots_check.pool.properties import PROPERTIES
from mcpslots_check.pool.witnesses import WITNESSES, shown_by
from mcpslots_check.pool.world import Bounds
from mcpslots_check.verify.job import Job, Outcome, Property
from mcpslots_spec.vocabulary import Mode

ALL_ASKS = "acquire call discover restart replace"
LENIENT: tuple[Mode, ...] = ("warn", "off")
WIDE, LONG = Bounds((2, 2), 1, configs_at_once=1), Bounds((1, 1, 1), 2)

# The smallest search goes first, because its counterexamples are the easiest to read.
DEFAULT = {
    "several processes of a name": [
        Bounds((2,), 1, asks="acquire", labels=True),
        Bounds((2,), 1),
        WIDE,
    ],
    "three names": [LONG],
    "three processes of a name": [
        Bounds((3,), 1, reconnect=()),
        Bounds((2, 1, 1), 2, reconnect=(), asks="acquire discover", configs_at_once=1),
    ],
    "warn and off": [
        replace(bounds, mode=mode)
        for mode in LENIENT
        for bounds in (
            Bounds((2,), 1),
            replace(WIDE, reconnect=(), asks="acquire discover"),
            replace(LONG, reconnect=()),
        )
    ],
    "variants": [
        Bounds((1, 1), 1, asks=ALL_ASKS, stale=True),
        Bounds((1, 1, 1), 1),
        Bounds((1, 1), 1, drain=0, stale=True),
        Bounds((1, 1), 1, reconnect=(1, 2), retry=(1, 2)),
        Bounds((1, 1), None),
        Bounds((1,), 1, scopes=2, processes=1),
    ],
    "waiting calls": [
        Bounds((1, 1, 1), 1, asks="call"),
        Bounds((1, 1, 1, 1), 2, asks="call"),
        Bounds((2, 1), 1, asks="call discover", reconnect=(), configs_at_once=1),
        Bounds((3,), None, processes=2, asks="call", reconnect=()),
        Bounds((2,), None, processes=1, asks="call restart"),
        Bounds((1, 1, 1), None, memory=3, asks="call"),
        Bounds((1, 1), None, starts=1, asks="call discover"),
    ],
}
DEEP = {
    "two names of two processes": [Bounds((2, 2), 1)],
    "three processes of a name": [
        Bounds((3,), 1),
        Bounds((2, 1, 1), 2, reconnect=(), configs_at_once=1),
    ],
    "warn and off": [replace(it, mode=mode) for it in (WIDE, LONG) for mode in LENIENT],
    "four names": [
        Bounds((1, 1, 1, 1), 2, reconnect=()),
        Bounds((1, 1, 1), 2, asks="call discover"),
    ],
}

REACHED = Property(
    "pool/witnesses", "The search reaches eviction, promise, refill, retry, reconnect and restart."
)
RANDOM = Property("pool/random", "The pool's properties hold in long histories at larger sizes.")

_sizes = st.builds(
    Bounds,
    shape=st.sampled_from([(1, 1, 1, 1), (2, 1, 1, 1, 1), (2, 2, 1, 1, 1, 1)]),
    cap=st.sampled_from([2, 1, 3, 4, None]),
    mode=st.sampled_from(["enforce"] * 6 + ["warn", "off"]),
    reconnect=st.just(Limits().reconnect),
    retry=st.just(Limits().retry),
    drain=st.sampled_from([30, 30, 30, 0]),
    asks=st.sampled_from([Bounds.asks, "acquire call discover", "call restart"]),
    one_order=st.just(True),
    scopes=st.sampled_from([1, 1, 1, 2]),
)


def jobs(deep: bool) -> list[Job]:
    def searching(groups: dict[str, list[Bounds]], time_limit: float) -> list[Job]:
        return [
            Job("search", PROPERTIES, partial(search, title, searches, PROPERTIES), time_limit)
            for title, searches in groups.items()
        ]

    return [
        *searching(DEFAULT, 600),
        *searching(DEEP if deep else {}, 7200),
        Job("search", (REACHED,), find_witnesses),
        Job("Hypothesis", (RANDOM,), run_random),
    ]


def find_witnesses() -> dict[str, Outcome]:
    seen: set[str] = set()
    explore(Bounds((1, 1), 1).world(), observe=lambda *step: seen.update(shown_by(*step)))
    return {REACHED.id: witnessed(WITNESSES, seen)}


def run_random() -> dict[str, Outcome]:
    return {RANDOM.id: walk(_sizes, 100, 30, shown_by, WITNESSES)}
