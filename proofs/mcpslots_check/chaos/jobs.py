"""The simulation's row of `mcpslots-check verify`."""

from typing import Final

from mcpslots_check.chaos.runs import explain, run
from mcpslots_check.reporting.console import render_finding
from mcpslots_check.verify.job import Job, Outcome, Property

SHORT_RUN: Final = Property(
    "chaos/short-run", "The whole daemon keeps its properties under every simulated fault."
)
SEED: Final = 0


def jobs() -> list[Job]:
    return [Job("simulation", (SHORT_RUN,), _run, cost=2)]


def _run() -> dict[str, Outcome]:
    result = run(SEED)
    reach = f"{result.inputs.total():,} events"
    if not result.broken:
        return {SHORT_RUN.id: Outcome("holds", reach)}
    finding = explain([result])
    text = render_finding("FAILED", finding)
    return {SHORT_RUN.id: Outcome("refuted", reach, text, timeline=finding.timeline)}
