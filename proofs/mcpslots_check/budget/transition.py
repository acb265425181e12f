"""Makes one call on the real model or the real class, and records it for the contracts to judge."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mcpslots import McpBudget
from mcpslots_check.budget.abstraction import put_in_state, state_of
from mcpslots_check.budget.driver import perform
from mcpslots_check.budget.stand_ins import AnyFrozenSet, AnySet
from mcpslots_spec.budget import State
from mcpslots_spec.calls import Call, step
from mcpslots_spec.vocabulary import BudgetEvent, BudgetWarning, RefusedBatch, ReserveResult


@dataclass
class Transition:
    before: State
    call: Call
    live: int | None
    after: State
    answer: ReserveResult | bool | None
    events: tuple[BudgetEvent, ...]

    @property
    def tracking(self) -> bool:
        return self.before.mode != "off" and self.before.cap is not None

    @property
    def enforcing(self) -> bool:
        return self.before.mode == "enforce" and self.before.cap is not None

    @property
    def cap(self) -> int:
        """Return the cap. Only a rule that applies while the budget is tracking may ask for it."""
        assert self.before.cap is not None
        return self.before.cap

    @property
    def warnings(self) -> list[BudgetWarning]:
        return [event for event in self.events if isinstance(event, BudgetWarning)]

    @property
    def batches(self) -> list[RefusedBatch]:
        return [event for event in self.events if isinstance(event, RefusedBatch)]


Subject = Callable[[State, Call, int | None], Transition]


def on_model(before: State, call: Call, live: int | None) -> Transition:
    return Transition(before, call, live, *step(before, call, live))


def on_class(before: State, call: Call, live: int | None) -> Transition:
    events: list[BudgetEvent] = []
    budget = build(before, events.append, None if live is None else lambda: live)
    answer = perform(budget, call)
    return Transition(before, call, live, abstract(budget), answer, tuple(events))


def build(
    state: State,
    on_event: Callable[[BudgetEvent], object] | None,
    live_count: Callable[[], int] | None,
) -> McpBudget:
    """Make a budget with the real constructor, and then put it in `state`."""
    budget = McpBudget(
        client_budget=state.cap, mode=state.mode, on_event=on_event, live_count=live_count
    )
    put_in_state(budget, state, thaw=_convert_to(AnySet, set))
    return budget


def abstract(budget: McpBudget) -> State:
    return state_of(budget, freeze=_convert_to(AnyFrozenSet, frozenset))


def _convert_to(stand_in: type, real: type) -> Callable[[Any], Any]:
    def convert(names: Any) -> Any:
        if isinstance(names, (AnySet, AnyFrozenSet)):
            return stand_in(names.has_name, names.others)
        return real(names)

    return convert
