"""Writes calls and observations in a form that people can read."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from mcpslots_check.conform.compare import matches
from mcpslots_check.conform.oracle import Oracle, observation_of
from mcpslots_check.conform.protocol import Case, call_to_wire, show
from mcpslots_check.conform.shrink import Failure
from mcpslots_check.reporting.report import Table
from mcpslots_check.reporting.text import shorten
from mcpslots_spec.calls import Call
from mcpslots_spec.vocabulary import Mode

FOLDED_FROM, MOST_ROWS, FIRST_ROWS, LAST_ROWS = 30, 50, 6, 12
ITEMS_SHOWN = 6


def spell_call(call: Call) -> str:
    op, *arguments = call_to_wire(call).values()
    return f"{op}({', '.join(map(_spell_name, arguments))})"


def spell_config(mode: Mode, cap: int | None) -> str:
    return f"mode {mode}, {'no cap' if cap is None else f'cap {cap}'}"


def outcome(result: object, kinds: Sequence[object]) -> str:
    words = ([] if result is None else [result]) + list(kinds)
    return ", ".join(shorten(w, 40) if isinstance(w, str) and w else show(w) for w in words) or "-"


def failure_table(failure: Failure) -> Table:
    """List a failing case's calls, of which only the last is wrong. Abridge a long case."""
    case, mismatch = failure.case, failure.mismatch
    oracle = Oracle(case.mode, case.cap)
    rows: list[tuple[str, ...]] = []
    for index, call in enumerate(case.calls):
        taken = oracle.call(call)
        expected = actual = outcome(taken.result, [event.kind for event in taken.events])
        if mismatch.field == "error":
            actual = "error" if index == mismatch.index else "?"
        elif index == mismatch.index:
            expected, actual = contrast(observation_of(taken), mismatch.actual, mismatch.field)
        rows.append((str(index + 1), spell_call(call), expected, actual))
    if len(rows) >= FOLDED_FROM and len(folded := _fold(rows)) <= MOST_ROWS:
        rows = folded
    elif len(rows) > MOST_ROWS:
        hidden = len(rows) - FIRST_ROWS - LAST_ROWS
        rows[FIRST_ROWS:-LAST_ROWS] = [("...", f"{hidden:,} more calls", "", "")]
    return Table(("#", "call", "expected", "actual"), tuple(rows))


def _fold(rows: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Keep only the two ends of each run of rows that have the same operation and outcome."""
    folded: list[tuple[str, ...]] = []
    for (op, *outcomes), group in groupby(rows, lambda row: (row[1].partition("(")[0], *row[2:])):
        run = list(group)
        if len(run) > 3:
            run[1:-1] = [("...", f"{len(run) - 2:,} more {op}", *outcomes)]
        folded += run
    return folded


def spell_case(case: Case) -> str:
    calls = ", ".join(map(spell_call, case.calls))
    return f"{spell_config(case.mode, case.cap)}: {shorten(calls, 400)}"


def contrast(expected: Mapping[str, Any], actual: Mapping[str, Any], field: str) -> tuple[str, str]:
    """Return the expected and the actual cell of a table, which show how `field` differs."""
    left, right = (
        outcome(each["result"], [event.get("kind") for event in _events(each)])
        for each in (expected, actual)
    )
    if left != right:
        return left, right
    wanted, got = expected[field], actual[field]
    label, wanted_text, got_text = _locate(
        field, wanted, sorted(got) if field == "reservedSlots" else got
    )
    above = "" if left == "-" else f"{left}\n"
    return f"{above}{label}: {wanted_text}", f"{above}{label}: {got_text}"


def _events(observation: Mapping[str, Any]) -> list[dict[str, Any]]:
    events = observation["events"]
    return [event for event in events if isinstance(event, dict)] if type(events) is list else []


def _locate(label: str, expected: object, actual: object) -> tuple[str, str, str]:
    """Return the label and both values of the innermost part that differs."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        key = next(k for k in expected if k not in actual or not matches(expected[k], actual[k]))
        if key not in actual:
            return key, show(expected[key]), "missing"
        return _locate(key, expected[key], actual[key])
    if isinstance(expected, list) and isinstance(actual, list):
        names = [[_name_of(item) for item in items] for items in (expected, actual)]
        if names[0] != names[1]:
            at = _first_difference(*names)
            return label, _around(names[0], at), _around(names[1], at)
        at = _first_difference(expected, actual)
        return _locate(label, expected[at], actual[at])
    return label, show(expected), show(actual)


def _name_of(item: object) -> object:
    return item.get("name") if isinstance(item, dict) else item


def _first_difference(expected: Sequence[object], actual: Sequence[object]) -> int:
    same = [*map(matches, expected, actual), False]
    return same.index(False)


def _around(items: Sequence[object], at: int) -> str:
    if len(items) <= ITEMS_SHOWN:
        return f"[{', '.join(map(_spell_name, items))}]"
    start = max(at - 1, 0)
    shown = ["..."] * (start > 0) + [_spell_name(item) for item in items[start : at + 2]]
    shown += ["..."] * (at + 2 < len(items))
    return f"[{', '.join(shown)}] ({len(items):,})"


def _spell_name(name: object) -> str:
    """Show both ends of a long name, because that is where such names tend to differ."""
    if isinstance(name, str) and len(name) > 40:
        return f"{show(name[:12])}...{show(name[-12:])} ({len(name):,} characters)"
    return show(name)
