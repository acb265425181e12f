"""Turns calls and their observations into the steps of a timeline."""

import sys
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from mcpslots_check.conform.compare import matches
from mcpslots_check.conform.display import outcome, spell_call
from mcpslots_check.conform.oracle import Oracle, observation_of
from mcpslots_check.conform.protocol import is_whole, show
from mcpslots_check.conform.shrink import Failure
from mcpslots_check.reporting.timeline import Check, Moment, Timeline, worth_showing
from mcpslots_spec.budget import Step
from mcpslots_spec.calls import Call

NAMES_SHOWN = 12


def failure_timeline(failure: Failure) -> Timeline:
    case, mismatch = failure.case, failure.mismatch
    oracle = Oracle(case.mode, case.cap)
    steps = zip(case.calls, map(oracle.call, case.calls), strict=True)
    shown = worth_showing([(type(call), it.result, len(it.events)) for call, it in steps])

    oracle, moments = Oracle(case.mode, case.cap), []
    for index, call in enumerate(case.calls):
        taken = oracle.call(call)
        if index not in shown:
            continue
        moment = agreed(index + 1, call, taken, len(taken.state.held))
        checks = (
            *moment.checks,
            _agreement("reservedSlots", _some(taken.state.held)),
            _agreement("refusedServerNames", _some(taken.state.last_refused)),
        )
        if mismatch.field == "error":
            # An error replaces the answer to the whole case, so no single call was observed.
            checks = tuple(replace(c, actual="unknown", verdict="not judged") for c in checks)
            moment = replace(moment, outcome="")
            if index == mismatch.index:
                error = show(mismatch.actual["error"], 2000)
                checks = (Check("the whole case", "no error", error, "breaks"), *checks)
        elif index == mismatch.index:
            moment = denied(moment, observation_of(taken), mismatch.actual, mismatch.field)
            checks = moment.checks
        moments.append(replace(moment, checks=checks, skipped=shown[index]))
    return Timeline(tuple(moments), unit="Call")


def agreed(number: int, call: Call, taken: Step, held: int) -> Moment:
    """Describe a call that went as the model says, after which `held` slots were taken."""
    state = taken.state
    events = [event.to_wire() for event in taken.events]
    return Moment(
        number,
        spell_call(call),
        outcome(taken.result, [event.kind for event in taken.events]).removeprefix("-"),
        (_agreement("result", show(taken.result)), _agreement("events", _events(events))),
        (
            ("model's slots", f"{held:,} of {state.cap:,}" if state.cap else f"{held:,}"),
            ("model's warning", "armed" if state.armed else "not armed"),
            ("model's open passes", f"{state.open_passes:,}"),
        ),
    )


def denied(
    moment: Moment, expected: Mapping[str, Any], actual: Mapping[str, Any], field: str
) -> Moment:
    """Compare all that was observed of a call whose first wrong field is `field`."""
    checks = []
    for name, wanted in expected.items():
        got = actual.get(name)
        if name not in actual or (got is None and name.endswith("Count")):
            continue  # A trace need not record every field.
        if name == "reservedSlots" and isinstance(got, list):
            got = sorted(got, key=lambda item: item if isinstance(item, str) else "")
        spell = _events if name == "events" else _whole
        agrees = name != field and matches(wanted, got)
        checks.append(Check.of(name, spell(wanted), spell(_like(wanted, got)), agrees))
    return replace(moment, outcome="", checks=tuple(checks))


def _like(expected: object, actual: object) -> object:
    """Drop from `actual` the differences that are allowed, so that the real one comes first."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        if expected.get("kind") == actual.get("kind"):
            return {key: _like(expected[key], actual[key]) for key in expected if key in actual}
    elif isinstance(expected, list) and isinstance(actual, list):
        return [*map(_like, expected, actual), *actual[len(expected) :]]
    elif isinstance(actual, float) and is_whole(actual):
        return int(actual)
    return actual


def _events(events: object) -> str:
    if not isinstance(events, list) or not all(isinstance(event, dict) for event in events):
        return _whole(events)
    lines = []
    for event in events:
        lines.append(_whole(event.get("kind")))
        lines += [f"  {key}: {_whole(value)}" for key, value in event.items() if key != "kind"]
    return "\n".join(lines) or "none"


def _whole(value: object) -> str:
    """The report cuts a long value itself, around the place where it differs."""
    return show(value, sys.maxsize)


def _some(names: Collection[str]) -> str:
    rest = len(names) - NAMES_SHOWN
    return show(list(islice(names, NAMES_SHOWN)), 400) + f" and {rest:,} more" * (rest > 0)


def _agreement(subject: str, value: str) -> Check:
    return Check(subject, value, value, "agrees")
