"""Checks a Python class without an adapter, for use in a test."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any

from mcpslots_check.budget.driver import method_and_arguments
from mcpslots_check.conform.diagnose import Cause
from mcpslots_check.conform.protocol import Case, Implementation, ProtocolError
from mcpslots_check.conform.run import finding_of, run_cases, verdicts
from mcpslots_check.conform.shrink import Failure
from mcpslots_check.conform.suite.catalog import all_cases
from mcpslots_check.conform.suite.fresh import AFTER_A_BATCH, MID_PASS
from mcpslots_check.reporting.console import render_finding, render_report
from mcpslots_check.reporting.options import select


def assert_conforms(
    make_budget: Callable[..., Any], *, filters: Sequence[str] = (), seed: int = 0
) -> None:
    """Run the suite, and raise AssertionError with the report unless it passes.

    `make_budget(client_budget=..., mode=..., on_event=...)` must give an object with the five
    calls of `McpBudget`, `reserved_slots` and `refused_server_names`. An event is the protocol's
    dict, or has a `to_wire()` that returns it.
    """
    __tracebackhide__ = True
    cases = {case.name: case for case in all_cases(seed)}
    chosen = select(list(cases), [filters] if isinstance(filters, str) else filters)

    def replay(_: Sequence[Case], origin: str | None) -> str:
        name = getattr(make_budget, "__name__", "make_budget")
        return f"assert_conforms({name}, filters={[origin] if origin else filters!r}, seed={seed})"

    implementation = InProcess(make_budget)
    if leak := _shared_state(implementation):
        evidence = render_finding("FAILED", finding_of(leak, replay))
        raise AssertionError(f"the budget's objects share state\n\n{evidence}")

    report = run_cases(implementation, [cases[name] for name in chosen], replay)
    if report.exit_status:
        raise AssertionError(f"the budget does not conform\n\n{render_report(report)}")


def _shared_state(implementation: Implementation) -> Cause | None:
    """Look for state that the class's objects share.

    This comes before the suite. A class cannot be started afresh as a process can, so shared state
    would spoil the evidence of every other case.
    """
    for case in (AFTER_A_BATCH, MID_PASS):
        try:
            (_, first), (_, again) = verdicts(implementation, [case, case])
        except ProtocolError:
            return None
        if again and not first:
            return Cause("fresh", (), Failure.of(case, again), earlier=(case,))
    return None


@dataclass(frozen=True)
class InProcess:
    """This `Implementation` makes the calls on Python objects in the same process."""

    make_budget: Callable[..., Any]

    def __call__(self, cases: Sequence[Case]) -> Generator[object, None, None]:
        for case in cases:
            try:
                yield {"observations": self._observe(case)}
            except Exception as error:
                yield {"error": f"{type(error).__name__}: {error}"}

    def _observe(self, case: Case) -> list[dict[str, object]]:
        events: list[Any] = []
        budget = self.make_budget(client_budget=case.cap, mode=case.mode, on_event=events.append)
        observations = []
        for call in case.calls:
            method, arguments = method_and_arguments(call)
            result = getattr(budget, method)(*arguments)
            observations.append(
                {
                    # An enum of strings is as good as a string.
                    "result": str.__str__(result) if isinstance(result, str) else result,
                    "events": [e if isinstance(e, dict) else e.to_wire() for e in events],
                    "reservedSlots": list(budget.reserved_slots),
                    "refusedServerNames": list(budget.refused_server_names),
                }
            )
            events.clear()
        return observations
