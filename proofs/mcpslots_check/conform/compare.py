"""Compares observations with the model, and names the rule that a difference breaks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mcpslots_check.conform.oracle import Oracle
from mcpslots_check.conform.protocol import Case, ProtocolError, is_whole, show
from mcpslots_check.reporting.text import counted
from mcpslots_spec.budget import Step
from mcpslots_spec.calls import Call, Release, TryReserve

FIELDS = ("result", "events", "reservedSlots", "refusedServerNames")
_REQUIRED = frozenset(FIELDS)


@dataclass(frozen=True)
class Mismatch:
    """A mismatch describes the first call of a case that went wrong."""

    index: int
    rule: str
    field: str  # This is the observation's first wrong field, or "error" if the case raised one.
    actual: Mapping[str, Any]


def judge(case: Case, answer: object) -> Mismatch | None:
    """Return the first mismatch between an answer and the model, if there is one.

    This raises ProtocolError if the answer does not have the protocol's shape.
    """
    if isinstance(answer, dict) and answer.get("error") is not None:
        return Mismatch(len(case.calls) - 1, "no-error", "error", answer)
    observations = answer.get("observations") if isinstance(answer, dict) else None
    if not isinstance(observations, list):
        raise ProtocolError(f'an answer must have a list of "observations", not {show(answer)}')
    if len(observations) != len(case.calls):
        got, calls = counted(len(observations), "observation"), counted(len(case.calls), "call")
        raise ProtocolError(f"the answer has {got} for {calls}")

    oracle = Oracle(case.mode, case.cap)
    for index, (call, actual) in enumerate(zip(case.calls, observations, strict=True)):
        try:
            if type(actual) is not dict or not actual.keys() >= _REQUIRED:
                raise ProtocolError(f"it must have {', '.join(FIELDS)}, but is {show(actual)}")
            taken = oracle.call(call)
            if field := first_difference(taken, actual):
                return Mismatch(
                    index, broken_rule(oracle, call, taken, field, actual), field, actual
                )
        except ProtocolError as error:
            raise ProtocolError(f"observation {index + 1}: {error}") from None
    return None


def first_difference(taken: Step, actual: Mapping[str, Any]) -> str | None:
    """Return the first field that differs from the model. A trace may leave out the two lists."""
    state, result, events = taken.state, actual["result"], actual["events"]
    if result != taken.result or type(result) is not type(taken.result):
        if not isinstance(result, str | bool | None):
            raise ProtocolError(f'"result" must be a string, a boolean or null, not {show(result)}')
        return "result"
    if taken.events or events != []:
        _require_list("events", events, dict, "objects")
        if not matches([event.to_wire() for event in taken.events], events):
            return "events"
    if "reservedSlots" in actual and not _same_in_any_order(state.held, actual["reservedSlots"]):
        _require_list("reservedSlots", actual["reservedSlots"], str, "strings")
        return "reservedSlots"
    if "refusedServerNames" in actual and actual["refusedServerNames"] != list(state.last_refused):
        _require_list("refusedServerNames", actual["refusedServerNames"], str, "strings")
        return "refusedServerNames"
    return None


def matches(expected: object, actual: object) -> bool:
    """Tell whether two JSON values are equal, ignoring keys that only `actual` has."""
    if isinstance(expected, dict):
        return isinstance(actual, dict) and all(
            key in actual and matches(value, actual[key]) for key, value in expected.items()
        )
    if isinstance(expected, list):
        return (
            isinstance(actual, list)
            and len(expected) == len(actual)
            and all(map(matches, expected, actual))
        )
    return expected == actual and (type(expected) is not int or is_whole(actual))


def broken_rule(
    oracle: Oracle, call: Call, taken: Step, field: str, actual: Mapping[str, Any]
) -> str:
    state = taken.state
    if state.mode == "off" or state.cap is None:
        return "untracked"
    if field in ("result", "reservedSlots", "reservedCount"):
        if isinstance(call, TryReserve):
            return "already-held" if taken.result == "already_held" else "cap"
        return "release" if isinstance(call, Release) else "slots-only"
    if field != "events":
        return "last-refused" if state.mode == "enforce" else "warn-never-refuses"

    expected = [event.to_wire() for event in taken.events]
    expected_kinds = [event["kind"] for event in expected]
    kinds = [event.get("kind") for event in actual["events"]]
    if any(kind not in ("budget_warning", "refused_batch") for kind in kinds):
        return "event-fields"
    due = expected_kinds.count("budget_warning")
    if kinds.count("budget_warning") != due:
        return "re-arm" if oracle.warnings > due else "warning"
    if kinds != expected_kinds:
        return "batch" if state.mode == "enforce" else "warn-never-refuses"
    servers = [{"name": name, "transport": way} for name, way in state.last_refused.items()]
    if kinds == ["refused_batch"] and not matches(
        servers, actual["events"][0].get("refusedServers")
    ):
        return "batch"
    return "event-fields"


def _same_in_any_order(held: frozenset[str], listed: object) -> bool:
    if listed == list(held):  # This is several times as fast as hashing each name.
        return True
    try:
        return type(listed) is list and len(listed) == len(held) and set(listed).issuperset(held)
    except TypeError:
        return False


def _require_list(field: str, value: object, item: type, items: str) -> None:
    if not isinstance(value, list) or not all(isinstance(each, item) for each in value):
        raise ProtocolError(f'"{field}" must be a list of {items}, not {show(value)}')
