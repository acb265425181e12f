"""Runs the model forward, and says what should be observed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Self, cast

from mcpslots_check.conform.protocol import Case
from mcpslots_spec.budget import State, Step
from mcpslots_spec.calls import Call, step
from mcpslots_spec.vocabulary import Mode, Refusals, Transport


class _HeldInPlace(dict[str, None]):
    """This set changes in place. It keeps the order of insertion, as most adapters' lists do."""

    def union(self, names: Iterable[str]) -> Self:
        for name in names:
            self[name] = None
        return self

    def difference(self, names: Iterable[str]) -> Self:
        for name in names:
            self.pop(name, None)
        return self


class _QueuedInPlace(dict[str, Transport]):
    def copy(self) -> Self:
        return self


class Oracle:
    """An oracle is one budget of the model. A step that it returns is valid until its next call.

    The model copies its containers at each call. No earlier state is needed here, so it gets
    containers that change in place, and a call costs the same however much is held.
    """

    def __init__(self, mode: Mode, cap: int | None) -> None:
        self.state = State(mode, cap, cast(frozenset[str], _HeldInPlace()))
        self.warnings = 0

    def call(self, call: Call, live: int | None = None) -> Step:
        before = self.state
        taken = step(before, call, live)
        self.state = after = taken.state
        if after.queued is not before.queued and len(after.queued) == 1:
            self.state = replace(after, queued=Refusals(_QueuedInPlace(after.queued)))
        self.warnings += before.armed and not after.armed
        return taken


def observation_of(taken: Step) -> dict[str, object]:
    return {
        "result": taken.result,
        "events": [event.to_wire() for event in taken.events],
        "reservedSlots": sorted(taken.state.held),
        "refusedServerNames": list(taken.state.last_refused),
    }


def expected_observations(case: Case) -> Iterator[dict[str, object]]:
    oracle = Oracle(case.mode, case.cap)
    return (observation_of(oracle.call(call)) for call in case.calls)
