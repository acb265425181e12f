"""Writes states, calls and outcomes for a failure's report. Their containers may be stand-ins."""

from collections.abc import Iterable, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

from mcpslots_check.budget.driver import spell
from mcpslots_check.budget.stand_ins import NAME, AnyFrozenSet, AnyMap, AnySet
from mcpslots_spec.budget import State
from mcpslots_spec.calls import Call
from mcpslots_spec.vocabulary import Refusals


def describe(value: Any) -> str:
    if value is NAME:
        return "NAME"
    if isinstance(value, (AnySet, AnyFrozenSet, AnyMap)):
        return _stand_in(value)
    if isinstance(value, Refusals):
        return describe(value.copy())
    if isinstance(value, frozenset):
        return "{" + _joined(sorted(value)) + "}"
    if isinstance(value, tuple):
        return "[" + _joined(value) + "]"
    if is_dataclass(value):
        parts = (f"{field.name}={describe(getattr(value, field.name))}" for field in fields(value))
        return f"{type(value).__name__}({', '.join(parts)})"
    return repr(value)


def describe_call(call: Call) -> str:
    return spell(call, describe)


def describe_history(start: State, calls: Sequence[Call]) -> str:
    """Return Python code that repeats the history."""
    lines = [f"budget = McpBudget(client_budget={start.cap}, mode={start.mode!r})"]
    return "\n".join(lines + [f"budget.{describe_call(call)}" for call in calls])


def state_fields(state: State, prefix: str = "") -> tuple[tuple[str, str], ...]:
    return tuple((prefix + it.name, describe(getattr(state, it.name))) for it in fields(state))


def _joined(values: Iterable[object]) -> str:
    return ", ".join(map(describe, values))


def _stand_in(names: AnySet | AnyFrozenSet | AnyMap) -> str:
    parts = []
    if names.has_name:
        written = f": {names.writes[-1]!r}" if isinstance(names, AnyMap) and names.writes else ""
        parts.append(f"NAME{written}")
    if names.others:
        parts.append(f"{names.others} other{'s' if names.others > 1 else ''}")
    return "{" + ", ".join(parts) + "}"
