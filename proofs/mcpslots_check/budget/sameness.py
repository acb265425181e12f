"""Compares states, events and budgets whose containers may be stand-ins."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from threading import Lock
from typing import Any, TypeAlias

from crosshair.core import python_type
from crosshair.tracers import NoTracing

from mcpslots import McpBudget
from mcpslots.budget.outbox import Outbox
from mcpslots_check.budget.stand_ins import AnyFrozenSet, AnyMap, AnySet, Unsupported
from mcpslots_spec.vocabulary import Refusals

_SETS = (AnySet, AnyFrozenSet)
_LOCK = type(Lock())

# A question is a comparison that may need the solver.
Question: TypeAlias = Callable[[], object]


def same(left: Any, right: Any) -> bool:
    """Compare every field, so that none can change unseen. An unknown type ends the proof."""
    # Walking the fields under CrossHair's tracer would take a third of the time of all proofs.
    with NoTracing():  # type: ignore[no-untyped-call]
        questions = list(_questions(left, right))
    return all(question() for question in questions) if questions else True


def _questions(left: Any, right: Any) -> Iterator[Question]:
    """Yield questions. The two values are the same if the answer to each is yes."""
    kind = python_type(left)  # For a symbolic value, this is the type that it stands for.
    if isinstance(left, _SETS) and isinstance(right, _SETS):
        yield from _questions((left.has_name, left.others), (right.has_name, right.others))
    elif isinstance(left, AnyMap) and isinstance(right, AnyMap) and left.base == right.base:
        yield from _questions(left.writes, right.writes)
    elif right is not None and issubclass(kind, (*_SETS, AnyMap, set, frozenset, dict)):
        yield lambda: len(left) == 0 and len(right) == 0
    elif kind is not python_type(right):
        yield lambda: False
    elif left is None or issubclass(kind, (int, str)):
        if left is not right:
            yield lambda: left == right
    elif type(left) is type(right) is tuple and len(left) == len(right):
        for pair in zip(left, right, strict=True):
            yield from _questions(*pair)
    elif issubclass(kind, (tuple, deque)):
        yield lambda: len(left) == len(right) and all(map(same, left, right))
    elif kind is _LOCK:
        yield from _questions(left.locked(), right.locked())
    elif isinstance(left, (McpBudget, Outbox, Refusals)) or is_dataclass(left):
        names = _field_names(left)
        if names != _field_names(right):
            yield lambda: False
            return
        for name in names:
            yield from _questions(getattr(left, name, None), getattr(right, name, None))
    elif callable(left):
        if left is not right:
            yield lambda: False
    else:
        raise Unsupported(f"the code keeps a {kind.__name__}, which the proof cannot compare")


def _field_names(value: Any) -> list[str]:
    if is_dataclass(value):
        return [field.name for field in fields(value)]
    slots = [name for cls in type(value).__mro__ for name in vars(cls).get("__slots__", ())]
    return [*slots, *getattr(value, "__dict__", ())]
