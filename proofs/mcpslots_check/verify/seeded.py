"""Runs a Hypothesis state machine the same way every time."""

from hypothesis import HealthCheck, Phase, Verbosity, settings
from hypothesis.stateful import RuleBasedStateMachine, run_state_machine_as_test


def run_seeded(
    machine: type[RuleBasedStateMachine], examples: int, steps: int, *, shrinks: bool = True
) -> None:
    """Raises what the machine raised in its smallest failing example, or else in its first."""
    options = settings(
        max_examples=examples,
        stateful_step_count=steps,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink] if shrinks else [Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    run_state_machine_as_test(machine, settings=options)
