"""What `verify` runs, and what comes back."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from math import inf
from typing import Literal, TypeAlias

from mcpslots_check.reporting.timeline import Timeline

Verdict: TypeAlias = Literal["holds", "refuted", "not proved", "could not run"]
WORST_FIRST: tuple[Verdict, ...] = ("refuted", "not proved", "could not run", "holds")


@dataclass(frozen=True)
class Property:
    """One row of the report."""

    id: str  # path-like, such as "budget/proof/cap"
    claim: str


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    reach: str  # such as "all inputs" or "27,951 states"
    detail: str = ""  # for a failure: the calls or the state, with expected and actual
    states: int = 0  # of a finished search; those of one property add up
    timeline: Timeline | None = None  # a counterexample's steps, for the HTML report


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    return min(outcomes, key=lambda outcome: WORST_FIRST.index(outcome.verdict))


@dataclass(frozen=True)
class Job:
    """Work for one process, which decides one or more properties.

    `run` may be pickled, and returns an outcome for the id of each property. A property without an
    outcome is not proved, and neither is one whose job outlasts `time_limit` seconds.
    """

    method: str
    properties: tuple[Property, ...]
    run: Callable[[], Mapping[str, Outcome]]
    time_limit: float = 600
    cost: float = inf  # roughly in seconds. The costliest start first, so that all end together.
