"""Turns searches and random runs into the outcomes that `verify` reports."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Protocol

from mcpslots_check.explore.search import MAX_STATES, explore
from mcpslots_check.explore.world import Violation, World, tell
from mcpslots_check.verify.job import Job, Outcome, Property


class Bounds(Protocol):
    """One search. Its text is its name."""

    @property
    def labels(self) -> bool:
        """Whether labels tell states apart too, which shows that no decision reads one."""

    def world(self) -> World: ...

    def swaps(self) -> Sequence[Mapping[Hashable, Hashable]]: ...


def search(
    title: str,
    searches: Iterable[Bounds],
    properties: Sequence[Property],
    max_states: int = MAX_STATES,
) -> dict[str, Outcome]:
    states = 0
    for bounds in searches:
        result = explore(
            bounds.world(),
            swaps=bounds.swaps(),
            with_labels=bounds.labels,
            max_states=max_states,
        )
        states += result.states
        if result.violation or result.unfinished:
            why = result.unfinished or "it stopped at a counterexample to another property"
            unfinished = Outcome("not proved", str(bounds), f"The search is unfinished: {why}.")
            outcomes = {decided.id: unfinished for decided in properties}
            if result.violation:
                story, steps = tell(bounds.world(), result.moves, result.violation, properties)
                refuted = Outcome("refuted", str(bounds), story, timeline=steps)
                outcomes |= dict.fromkeys(result.violation.broken, refuted)
            return outcomes
    holds = Outcome("holds", f"{title}: {states:,} states", states=states)
    return {decided.id: holds for decided in properties}


def by_examples(decided: Property, *examples: Callable[[], None]) -> Job:
    """Each example raises a `Violation` if the property does not hold in it."""
    return Job("examples", (decided,), partial(_try_examples, decided, examples), cost=0.2)


def _try_examples(decided: Property, examples: Iterable[Callable[[], None]]) -> dict[str, Outcome]:
    try:
        for example in examples:
            example()
    except Violation as violation:
        return {decided.id: Outcome("refuted", "fixed examples", violation.detail)}
    return {decided.id: Outcome("holds", "fixed examples")}


def witnessed(wanted: Sequence[str], seen: set[str], reach: str = "") -> Outcome:
    """A core that does nothing breaks few properties, so a run must reach certain things."""
    missing = [witness for witness in wanted if witness not in seen]
    reach = reach or f"{len(wanted) - len(missing)} of {len(wanted)} witnesses"
    if missing:
        return Outcome("not proved", reach, f"It did not reach {', or '.join(missing)}.")
    return Outcome("holds", reach)
