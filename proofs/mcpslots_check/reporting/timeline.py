"""A timeline tells a failure step by step. A checker fills it in, and the HTML report shows it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

MOST_STEPS, FIRST_STEPS = 200, 20

Verdict: TypeAlias = Literal[
    "agrees",
    "differs",  # `expected` and `actual` are two values, and they are not the same.
    "breaks",  # `expected` is a rule in words, and `actual` is what broke it.
    "not judged",
]


@dataclass(frozen=True)
class Check:
    """A check is one thing that was compared after a step. The checker gives the verdict."""

    subject: str
    expected: str
    actual: str
    verdict: Verdict

    @classmethod
    def of(cls, subject: str, expected: str, actual: str, agrees: bool) -> Self:
        return cls(subject, expected, actual, "agrees" if agrees else "differs")

    @property
    def is_wrong(self) -> bool:
        return self.verdict in ("differs", "breaks")


@dataclass(frozen=True)
class Moment:
    """A moment is one step of a timeline. It says what was done, and what came of it."""

    number: int
    action: str
    outcome: str = ""  # This is short, because it stands in the list of steps.
    checks: tuple[Check, ...] = ()
    state: tuple[tuple[str, str], ...] = ()  # These names and values describe the time after it.
    skipped: int = 0  # This many steps before it are left out.

    @property
    def is_wrong(self) -> bool:
        return any(check.is_wrong for check in self.checks)


@dataclass(frozen=True)
class Timeline:
    """A timeline has the steps that lead to a failure. The last one shows it."""

    moments: tuple[Moment, ...]
    setting: str = ""  # This says what the steps start from, unless the finding says so.
    unit: str = "Step"  # This is what the moments' numbers count.


def worth_showing(kinds: Sequence[object]) -> dict[int, int]:
    """Choose at most MOST_STEPS steps, given a value for each that is equal for similar ones.

    The result maps the index of each chosen step to the number left out just before it. Of a
    long history it keeps the two ends of each run of similar steps, so that every turn shows.
    If those are still too many, it keeps the first few and the last.
    """
    chosen = list(range(len(kinds)))
    if len(chosen) > MOST_STEPS:
        inner = (at for at in chosen[1:-1] if not kinds[at - 1] == kinds[at] == kinds[at + 1])
        chosen = [0, *inner, chosen[-1]]
    if len(chosen) > MOST_STEPS:
        del chosen[FIRST_STEPS : FIRST_STEPS - MOST_STEPS]
    return {at: at - before - 1 for before, at in zip([-1, *chosen], chosen, strict=False)}
