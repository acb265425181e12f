"""Defines a case and its JSON form, which adapters, vectors and traces share."""

import json
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from mcpslots_check.reporting.text import shorten
from mcpslots_spec.calls import BeginBulkPass, Call, EndBulkPass, RecordRefusal, Release, TryReserve
from mcpslots_spec.vocabulary import MODES, TRANSPORTS, Mode

OPS = "tryReserve, release, recordRefusal, beginBulkPass, endBulkPass"


@dataclass(frozen=True)
class Case:
    """A case is a series of calls to make on a fresh budget."""

    name: str
    mode: Mode
    cap: int | None
    calls: tuple[Call, ...]

    @property
    def cost(self) -> int:
        """Estimate the work in calls. A call costs more when its observation lists many slots."""
        if self.mode == "off" or self.cap is None:
            return len(self.calls)
        names = len({call.name for call in self.calls if isinstance(call, TryReserve)})
        return len(self.calls) * (200 + names) // 200


# Calling an implementation starts it afresh. It then yields its parsed answer to each case in turn.
Implementation: TypeAlias = Callable[[Sequence[Case]], Generator[object, None, None]]


class ProtocolError(Exception):
    """This error means that the input breaks the protocol, so there is nothing to judge."""


class EndedEarly(ProtocolError):
    """This error means that the adapter ended before it had answered every case."""


def show(value: object, limit: int = 120) -> str:
    """Write a value as short JSON in ASCII, so that names which only look alike are told apart."""
    try:
        return shorten(json.dumps(value, default=repr), limit)
    except RecursionError:  # Python parses deeper values than it can write.
        return "a deeply nested value"


def call_to_wire(call: Call) -> dict[str, str]:
    match call:
        case TryReserve(name):
            return {"op": "tryReserve", "name": name}
        case Release(name):
            return {"op": "release", "name": name}
        case RecordRefusal(name, transport):
            return {"op": "recordRefusal", "name": name, "transport": transport}
        case BeginBulkPass():
            return {"op": "beginBulkPass"}
        case EndBulkPass():
            return {"op": "endBulkPass"}


def case_to_wire(case: Case) -> dict[str, object]:
    calls = [call_to_wire(call) for call in case.calls]
    return {"config": {"mode": case.mode, "budget": case.cap}, "calls": calls}


def to_line(value: object) -> bytes:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    for separator in "\x85\u2028\u2029":  # Some readers of lines end a line at these.
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return text.encode(errors="backslashreplace") + b"\n"


def call_from_wire(wire: Mapping[str, Any]) -> Call:
    op, name = wire.get("op"), wire.get("name")
    if op == "beginBulkPass":
        return BeginBulkPass()
    if op == "endBulkPass":
        return EndBulkPass()
    if op not in ("tryReserve", "release", "recordRefusal"):
        raise ProtocolError(f'"op" must be one of {OPS}, not {show(op)}')
    if not isinstance(name, str):
        raise ProtocolError(f'the "name" of {op} must be a string, not {show(name)}')
    if op != "recordRefusal":
        return TryReserve(name) if op == "tryReserve" else Release(name)
    transport = wire.get("transport")
    if transport not in TRANSPORTS:
        known = ", ".join(TRANSPORTS)
        raise ProtocolError(f'"transport" must be one of {known}, not {show(transport)}')
    return RecordRefusal(name, transport)


def config_from_wire(wire: object) -> tuple[Mode, int | None]:
    if not isinstance(wire, dict) or not wire.keys() >= {"mode", "budget"}:
        raise ProtocolError(f'"config" must have a "mode" and a "budget", not {show(wire)}')
    mode, cap = wire["mode"], wire["budget"]
    if mode not in MODES:
        raise ProtocolError(f'"mode" must be one of {", ".join(MODES)}, not {show(mode)}')
    if cap is not None and not (is_whole(cap) and cap > 0):
        raise ProtocolError(f'"budget" must be a positive integer or null, not {show(cap)}')
    return mode, cap and int(cap)


def case_from_wire(name: str, wire: object) -> Case:
    match wire:
        case {"config": config, "calls": [_, *_] as calls} if all(type(c) is dict for c in calls):
            return Case(name, *config_from_wire(config), tuple(map(call_from_wire, calls)))
    raise ProtocolError('a case must have a "config" and a list of one or more "calls"')


def is_whole(value: object) -> bool:
    """Tell whether a JSON value is a whole number. 4.0 is one, but true is not."""
    return type(value) is int or (type(value) is float and value.is_integer())
