"""The list of all kinds of move."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from mcpslots_check.isolation.rig import Rig

F = TypeVar("F", bound=Callable[..., None])
Subjects = Callable[[Rig], Iterable[tuple[Any, ...]]]


class Kind(NamedTuple):
    make: Callable[..., None]
    sentence: str
    subjects: Subjects  # the arguments with which it can happen now, if a scenario names it


KINDS: dict[str, Kind] = {}


def when(is_possible: Callable[[Rig], object]) -> Subjects:
    return lambda rig: [()] if is_possible(rig) else []


def move(name: str, sentence: str, subjects: Subjects = lambda rig: [()]) -> Callable[[F], F]:
    def enter(make: F) -> F:
        KINDS[name] = Kind(make, sentence, subjects)
        return make

    return enter
