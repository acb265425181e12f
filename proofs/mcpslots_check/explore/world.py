"""What the explorer needs of a core and its surroundings, and how a failure is told."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, TypeVar

from mcpslots_check.reporting.timeline import Check, Moment, Timeline
from mcpslots_check.verify.job import Property

T = TypeVar("T")


class Move(NamedTuple):
    kind: str
    arguments: tuple[Any, ...] = ()


class Violation(Exception):
    def __init__(self, broken: Sequence[str], detail: str, checks: Sequence[Check] = ()) -> None:
        super().__init__(broken, detail)
        self.broken = list(broken)  # the ids of properties
        self.detail = detail
        self.checks = checks  # These are the values that differ, if the world compared any.


class World(Protocol):
    """A dataclass that holds a real core, and all that is really so around it."""

    @property
    def title(self) -> str: ...

    def requests(self) -> Iterable[Move]:
        """What may happen now, and need never."""

    def happenings(self) -> Iterable[Move]:
        """What will happen sooner or later, such as a timer's firing."""

    def step(self, move: Move) -> None:
        """Raises Violation if the step breaks a property."""

    def check(self) -> Iterable[str]:
        """Raises Violation, or names the properties that do not let this state last for ever."""

    def is_progress(self, owed: str, move: Move) -> bool:
        """Whether a happening counts as what the property is owed, even if it is owed again."""

    def describe(self, move: Move) -> str:
        """The move in words, before it is made."""

    def outcome(self) -> str:
        """What came of the latest move, in words."""

    def overview(self) -> dict[str, str]:
        """The main facts of this state in words, which the HTML report shows after each move."""


def claim(group: str, check: Callable[..., object]) -> Property:
    """A function of the specification, as a row of the report."""
    return Property(f"{group}/{check.__name__.replace('_', '-')}", check.__doc__ or "")


def require(
    group: str, checks: Iterable[Callable[[T], bool]], subject: T, say: Callable[[T], str]
) -> None:
    if broken := [check for check in checks if not check(subject)]:
        raise Violation([claim(group, check).id for check in broken], say(subject))


def tell(
    world: World, moves: Iterable[Move], violation: Violation, properties: Iterable[Property]
) -> tuple[str, Timeline]:
    """Play a counterexample again from the start, which `world` must be in.

    The result tells it twice: as text for the console, and as steps for the HTML report.
    """
    moments = []
    for number, move in enumerate(moves, 1):
        sentence = world.describe(move)
        with suppress(Violation):
            world.step(move)
        state = tuple(world.overview().items())
        moments.append(Moment(number, sentence, world.outcome(), state=state))
    lines = [f"{m.number:2}. {m.action}{m.outcome and ' -> ' + m.outcome}" for m in moments]
    claims = {it.id: it.claim for it in properties}
    rules = (Check(id, claims.get(id, id), violation.detail, "breaks") for id in violation.broken)
    last = moments.pop() if moments else Moment(0, "the start")
    last = replace(last, checks=(*violation.checks, *rules))
    text = "\n".join([world.title, *lines, violation.detail])
    return text, Timeline((*moments, last), world.title)
