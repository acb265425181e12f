"""Defines a theorem's input, which stands for any state and any call."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from mcpslots_check.budget.sameness import same
from mcpslots_check.budget.stand_ins import NAME, AnyFrozenSet, AnyMap
from mcpslots_check.budget.transition import Subject, Transition
from mcpslots_spec.budget import State
from mcpslots_spec.calls import BeginBulkPass, Call, EndBulkPass, RecordRefusal, Release, TryReserve
from mcpslots_spec.invariants import is_valid
from mcpslots_spec.vocabulary import MODES, TRANSPORTS, Mode, Refusals

name = cast(str, NAME)
CALLS: tuple[Call, ...] = (
    TryReserve(name),
    Release(name),
    BeginBulkPass(),
    EndBulkPass(),
    *(RecordRefusal(name, transport) for transport in TRANSPORTS),
)


@dataclass
class Config:
    """A config has only integers, because CrossHair can cover all their values.

    Every value stands for some mode or cap, so none has to be excluded.
    """

    mode_index: int
    limit: int  # This is the cap. A value under 1 means that there is none.

    @cached_property
    def mode(self) -> Mode:
        return MODES[_choose(self.mode_index, len(MODES))]

    @cached_property
    def cap(self) -> int | None:
        return self.limit if self.limit >= 1 else None


@dataclass
class Given:
    config: Config
    holds_name: bool
    holds_others: int
    armed: bool
    open_passes: int
    queued_name: bool
    queued_others: int
    refused_name: bool
    refused_others: int
    call_index: int
    live_count: int  # A negative value means that the budget's owner supplies no live count.

    def state(self) -> State:
        held: Any = AnyFrozenSet(self.holds_name, self.holds_others)
        queued: Any = AnyMap("queued", self.queued_name, self.queued_others)
        refused: Any = AnyMap("last refused", self.refused_name, self.refused_others)
        mode, cap = self.config.mode, self.config.cap
        return State(
            mode, cap, held, self.armed, self.open_passes, Refusals(queued), Refusals(refused)
        )

    @cached_property
    def call(self) -> Call:
        return CALLS[_choose(self.call_index, len(CALLS))]

    @cached_property
    def live(self) -> int | None:
        return self.live_count if self.live_count >= 0 else None

    def step(self, subject: Subject) -> Transition:
        """Make the call in the state. This happens once per subject, however many theorems ask.

        Subjects that take the same step get one object, so that a clause is judged only once.
        """
        if subject not in self._steps:
            taken = subject(self.state(), self.call, self.live)
            twins = [other for other in self._steps.values() if same(other, taken)]
            self._steps[subject] = twins[0] if twins else taken
        return self._steps[subject]

    @cached_property
    def _steps(self) -> dict[Subject, Transition]:
        return {}


def meets_invariants(given: Given) -> bool:
    # `&` keeps this to one branch for the solver.
    counts = (given.holds_others >= 0) & (given.queued_others >= 0) & (given.refused_others >= 0)
    return counts and is_valid(given.state())


def _choose(index: int, count: int) -> int:
    """Turn a symbolic index into a plain one under `count`. The solver tries each in turn."""
    low, high = 0, count - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if index <= middle else (middle + 1, high)
    return low
