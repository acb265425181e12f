"""Seeded random histories of any world, at sizes that cannot be exhausted."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from mcpslots_check.explore.jobs import Bounds, witnessed
from mcpslots_check.explore.world import Move, Violation, tell
from mcpslots_check.verify.job import Outcome, Property
from mcpslots_check.verify.seeded import run_seeded

# What a step shows, given the move and the world after it.
Witness = Callable[[Move, Any], Iterable[str]]

_PICKS = 15
_MOST_HAPPENINGS = 100


@dataclass
class _Tally:
    examples: int = 0
    steps: int = 0
    seen: set[str] = field(default_factory=set)


class _Failure(Exception):
    def __init__(self, bounds: Bounds, moves: list[Move], violation: Violation) -> None:
        self.bounds, self.moves, self.violation = bounds, moves, violation


def walk(
    sizes: st.SearchStrategy[Bounds],
    examples: int,
    steps: int,
    witness: Witness,
    wanted: Sequence[str],
    properties: Sequence[Property] = (),
) -> Outcome:
    tally = _Tally()

    class Machine(RuleBasedStateMachine):
        @initialize(bounds=sizes)
        def construct(self, bounds: Bounds) -> None:
            self.bounds, self.world = bounds, bounds.world()
            self.history: list[Move] = []
            tally.examples += 1

        # With several rules, Hypothesis would leave out the clients' in half of its examples.
        @rule(picks=st.binary(min_size=_PICKS, max_size=_PICKS))
        def take_a_turn(self, picks: bytes) -> None:
            """Clients act up to four times, a few things happen, and all may come to rest."""
            for pick in picks[3 : 4 + picks[0] % 4]:
                self.choose(self.world.requests(), pick)
            for pick in picks[7 : 7 + picks[1] % 9]:
                self.choose(self.world.happenings(), pick)
            for _ in range(_MOST_HAPPENINGS if picks[2] % 3 == 1 else 0):
                if not self.choose(self.world.happenings(), 0):
                    return

        def choose(self, moves: Iterable[Move], pick: int) -> bool:
            options = list(moves)
            if options:
                self.make(options[pick % len(options)])
            return bool(options)

        def make(self, move: Move) -> None:
            self.history.append(move)
            tally.steps += 1
            try:
                self.world.step(move)
                tuple(self.world.check())
            except Violation as violation:
                raise _Failure(self.bounds, self.history, violation) from None
            tally.seen.update(witness(move, self.world))

    try:
        run_seeded(Machine, examples, steps, shrinks=False)
        # Hypothesis draws on the constants in the source, so any edit can lose a rare witness.
        if not tally.seen.issuperset(wanted):
            run_seeded(Machine, 5 * examples, steps, shrinks=False)
    except _Failure as first:
        failure = _shrunk(first)
        story, timeline = tell(failure.bounds.world(), failure.moves, failure.violation, properties)
        detail = f"Broken: {', '.join(failure.violation.broken)}\n{story}"
        return Outcome("refuted", "", detail, timeline=timeline)
    return witnessed(wanted, tally.seen, f"{tally.examples:,} examples, {tally.steps:,} steps")


def _shrunk(failure: _Failure) -> _Failure:
    """Leave out each move that the failure can do without. Hypothesis would take minutes."""
    for at in reversed(range(len(failure.moves))):
        shorter = _replay(failure.bounds, failure.moves[:at] + failure.moves[at + 1 :])
        if shorter and shorter.violation.broken == failure.violation.broken:
            failure = shorter
    return failure


def _replay(bounds: Bounds, moves: list[Move]) -> _Failure | None:
    world, made = bounds.world(), []
    try:
        for move in moves:
            if move in (*world.requests(), *world.happenings()):
                made.append(move)
                world.step(move)
                tuple(world.check())
    except Violation as violation:
        return _Failure(bounds, made, violation)
    return None
