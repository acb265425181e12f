"""Represents the budget's calls as values, so a history can be stored, generated and replayed."""

from dataclasses import dataclass
from typing import TypeAlias

from mcpslots_spec import budget
from mcpslots_spec.vocabulary import Transport


@dataclass(frozen=True, slots=True)
class TryReserve:
    name: str


@dataclass(frozen=True, slots=True)
class Release:
    name: str


@dataclass(frozen=True, slots=True)
class RecordRefusal:
    name: str
    transport: Transport


@dataclass(frozen=True, slots=True)
class BeginBulkPass:
    pass


@dataclass(frozen=True, slots=True)
class EndBulkPass:
    pass


Call: TypeAlias = TryReserve | Release | RecordRefusal | BeginBulkPass | EndBulkPass


def step(state: budget.State, call: Call, live: int | None = None) -> budget.Step:
    match call:
        case TryReserve(name):
            return budget.try_reserve(state, name, live)
        case Release(name):
            return budget.release(state, name)
        case RecordRefusal(name, transport):
            return budget.record_refusal(state, name, transport, live)
        case BeginBulkPass():
            return budget.begin_bulk_pass(state)
        case EndBulkPass():
            return budget.end_bulk_pass(state, live)
