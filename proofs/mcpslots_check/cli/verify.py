"""`mcpslots-check verify`."""

import os
import posixpath
import sys
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import click
from rich.console import Console

from mcpslots_check.reporting.files import html_option, write_html
from mcpslots_check.reporting.html.page import Page
from mcpslots_check.verify import report
from mcpslots_check.verify.job import Job, Outcome, worst
from mcpslots_check.verify.page import page_of
from mcpslots_check.verify.runner import run_jobs


class CannotRun(click.ClickException):
    exit_code = 2


@click.command()
@click.option("--only", multiple=True, metavar="TEXT", help="Only properties whose id has TEXT.")
@click.option("--list", "list_only", is_flag=True, help="List the properties and run nothing.")
@click.option("--deep", is_flag=True, help="Also search at larger sizes. Takes minutes.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@html_option
@click.option(
    "--workers",
    type=click.IntRange(min=1),
    default=lambda: min(os.cpu_count() or 1, 8),
    help="Checks to run at once. By default one for each core, up to 8.",
)
@click.option(
    "--time-limit",
    type=click.FloatRange(min=0, max=10**6, min_open=True),
    metavar="SECONDS",
    help="For each check. One that takes longer is not proved.",
)
def verify(
    only: tuple[str, ...],
    list_only: bool,
    deep: bool,
    as_json: bool,
    html: Path | None,
    workers: int,
    time_limit: float | None,
) -> None:
    """Prove and check the installed budget and hub.

    Exit status: 0 if all holds, 1 if something is refuted or not proved, 2 if it could not run.
    """
    try:
        jobs = _select(_all_jobs(deep), only)
    except CannotRun as error:
        write_html(html, Page("verify", "could not run", error=error.message))
        raise
    if list_only:
        for decided in dict.fromkeys(p for job in jobs for p in job.properties):
            click.echo(f"{decided.id:<32} {decided.claim}")
        return
    if time_limit is not None:
        jobs = [replace(job, time_limit=time_limit) for job in jobs]

    began = time.monotonic()
    outcomes: dict[int, Mapping[str, Outcome]] = {}
    for job, found in run_jobs(jobs, workers):
        outcomes[id(job)] = found
        click.echo(f"[{len(outcomes)}/{len(jobs)}] {_progress(job, found)}", err=True)
    rows = report.merge((job, outcomes[id(job)]) for job in jobs)
    seconds = time.monotonic() - began
    if as_json:
        click.echo(report.to_json(rows, seconds))
    else:
        report.show(rows, seconds, Console(width=None if sys.stdout.isatty() else 140))
    write_html(html, page_of(rows, seconds, deep))
    sys.exit(report.exit_status(rows))


def _all_jobs(deep: bool) -> list[Job]:
    try:
        from mcpslots_check.budget import jobs as budget
        from mcpslots_check.chaos import jobs as chaos
        from mcpslots_check.fleet import jobs as fleet
        from mcpslots_check.isolation import jobs as isolation
        from mcpslots_check.pool import jobs as pool
    except Exception as error:
        raise CannotRun(f"cannot load the checks: {error!r}") from error
    searches = *pool.jobs(deep), *isolation.jobs(deep), *fleet.jobs(deep)
    return [*budget.jobs(), *searches, *chaos.jobs()]


def _select(jobs: list[Job], only: tuple[str, ...]) -> list[Job]:
    for text in only:
        if not any(text in decided.id for job in jobs for decided in job.properties):
            raise CannotRun(f"no property has {text!r} in its id; --list shows them")
    selected = []
    for job in jobs:
        wanted = tuple(p for p in job.properties if not only or any(t in p.id for t in only))
        if wanted:
            selected.append(replace(job, properties=wanted))
    return selected


def _progress(job: Job, found: Mapping[str, Outcome]) -> str:
    outcome = worst(found.values())
    name = posixpath.commonpath(list(found)) or next(iter(found)).partition("/")[0]
    return f"{name}: {outcome.verdict} ({', '.join(filter(None, [job.method, outcome.reach]))})"
