"""Runs an audit, and builds its report even if an error or a signal ends it early."""

import asyncio
import signal
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from mcpslots_check.audit.campaign import Campaign
from mcpslots_check.audit.launch import check_placeholders
from mcpslots_check.audit.notation import explain_start, explain_step, write, write_step
from mcpslots_check.audit.play import Breach, Setup
from mcpslots_check.audit.scenarios import FIXED, generate
from mcpslots_check.reporting.console import progress
from mcpslots_check.reporting.report import CaseResult, Finding, Report, Table
from mcpslots_check.reporting.text import CouldNotRun, shell_command
from mcpslots_check.reporting.timeline import Moment, Timeline
from mcpslots_spec.daemon import ADVICE, PROPERTIES, Property
from mcpslots_spec.scenario import Scenario


@dataclass(frozen=True)
class Plan:
    command: Sequence[str]
    names: Collection[str]  # These name the properties to judge.
    # If any are given, they replace the fixed and the generated scenarios.
    scenarios: Sequence[Scenario]
    seed: int
    search: float
    shrink: float
    jobs: int
    patience: float
    drain_delay: float
    replay_options: Sequence[str]


def run_audit(plan: Plan) -> Report:
    check_placeholders(plan.command)
    judged = [prop for prop in PROPERTIES if prop.name in plan.names]
    advice = ADVICE if len(judged) == len(PROPERTIES) else ()
    with (
        # The path must be short, because daemons put Unix sockets there.
        tempfile.TemporaryDirectory(prefix="audit", ignore_cleanup_errors=True) as scratch,
        progress("auditing", None) as on_play,
    ):
        setup = Setup(plan.command, Path(scratch).resolve(), plan.patience, plan.drain_delay)
        campaign = Campaign(setup, [*judged, *advice], plan.jobs, on_play)
        error = asyncio.run(_conduct(campaign, plan))

    def findings(properties: Sequence[Property]) -> tuple[Finding, ...]:
        breaches = filter(None, map(campaign.shortest, properties))
        return tuple(_finding(b, b.property in campaign.minimal, plan) for b in breaches)

    cases = tuple(_case(prop, campaign, plan, error) for prop in judged)
    searched = [("seed", plan.seed)] if plan.search and not plan.scenarios else []
    cut = len(campaign.record.cut_short_by)
    facts = (("scenarios", campaign.played), *([("unfinished", cut)] if cut else []), *searched)
    if error and not findings(judged):
        cases = ()
    return Report("audit", cases, findings(judged), findings(advice), error, facts)


async def _conduct(campaign: Campaign, plan: Plan) -> str:
    """Play and shrink the scenarios. Return why the audit broke off, or "" if it did not."""
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # A signal that is ignored, as under `nohup`, stays ignored.
        if signal.getsignal(number) is not signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    try:
        await campaign.play_all(plan.scenarios or FIXED)
        if not plan.scenarios and plan.search:
            await campaign.play_all(generate(plan.seed), plan.search)
        if plan.shrink:
            await campaign.shrink(plan.shrink)
    except CouldNotRun as error:
        return error.message
    except asyncio.CancelledError:
        return "interrupted"
    return ""


def _case(prop: Property, campaign: Campaign, plan: Plan, error: str) -> CaseResult:
    if prop in campaign.record.broken:
        return CaseResult(prop.name, "failed")
    if error:
        return CaseResult(prop.name, "skipped", "the audit broke off")
    for other in campaign.record.cut_short_by:
        if other.name not in plan.names:
            note = f"a scenario could not go on, because {other.name} fails; add -k {other.name}"
            return CaseResult(prop.name, "error", note)
    if prop in campaign.record.tested:
        return CaseResult(prop.name, "passed")
    if plan.scenarios:
        return CaseResult(prop.name, "skipped", "this scenario did not test the property")
    return CaseResult(prop.name, "error", "no scenario got far enough to test the property")


def _finding(breach: Breach, is_minimal: bool, plan: Plan) -> Finding:
    prop, scenario = breach.property, write(breach.scenario)
    cut_short = "" if is_minimal or not plan.shrink else " (--shrink ran out of time)"
    detail = f"Scenario: {scenario}{cut_short}"
    if breach.waited is not None:
        detail += f"\nAfter the last step the property stayed false for {breach.waited:g} s."
    steps = list(zip(breach.scenario.steps, breach.checks, strict=True))
    moments = (
        Moment(number, write_step(step), explain_step(step), checks)
        for number, (step, checks) in enumerate(steps, 1)
    )
    rows = tuple((write_step(step), checks[-1].actual) for step, checks in steps)
    cases = (prop.name,) if prop in PROPERTIES else ()
    only = ["-k", prop.name] if cases and breach.shows_alone else []
    replay = ["mcpslots-check", "audit", *only, "--scenario", scenario, *plan.replay_options]
    return Finding(
        prop.name,
        prop.statement,
        cases,
        detail,
        Table(("step", "seen"), rows),
        shell_command([*replay, "--", *plan.command]),
        Timeline(tuple(moments), explain_start(breach.scenario)),
    )
