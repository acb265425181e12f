"""`mcpslots-check trace`."""

import json
import os
import sys
from pathlib import Path
from typing import BinaryIO

import click

from mcpslots_check.reporting.console import progress, render_finding
from mcpslots_check.reporting.files import html_option, write_html
from mcpslots_check.reporting.html.page import Page
from mcpslots_check.reporting.text import CouldNotRun, counted
from mcpslots_check.trace.charts import Charts
from mcpslots_check.trace.lines import TraceError
from mcpslots_check.trace.replay import replay


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@html_option
def trace(file: BinaryIO, as_json: bool, html: Path | None) -> None:
    """Replay a recorded trace through the model.

    The report names the first line that the model cannot explain. FILE is in JSON Lines, and
    - stands for standard input.
    """
    charts = Charts()
    try:
        size = os.fstat(file.fileno()).st_size if file.seekable() else None
        with progress("replaying", size) as on_progress:
            outcome = replay(file, on_progress, charts if html else None)
    except (TraceError, OSError) as error:
        if as_json:
            _print_json("could not run", error=str(error))
        write_html(html, Page("trace", "could not run", error=f"{file.name}: {error}"))
        raise CouldNotRun(f"{file.name}: {error}") from None

    finding = outcome.finding
    verdict = "failed" if finding else "passed"
    skipped = f"Skipped {counted(outcome.cut_off, 'cut-off line')}.\n" if outcome.cut_off else ""
    explained = f"{counted(outcome.calls, 'call')} of {counted(outcome.budgets, 'budget')}"
    summary = f"The model explains {explained}{f', but not line {outcome.line}' * bool(finding)}."
    if as_json:
        _print_json(verdict, **vars(outcome) | {"finding": finding and finding.to_wire()})
    else:
        if finding:
            click.echo(render_finding("FAILED", finding) + "\n")
        click.echo(f"{skipped}{verdict.upper()}. {summary}")
    page = Page(
        "trace",
        verdict,
        f"{file.name}: {summary} {skipped}",
        findings=[("failed", finding)] if finding else [],
        charts=charts.kept,
        about_charts=charts.explain(),
    )
    write_html(html, page)
    sys.exit(1 if finding else 0)


def _print_json(verdict: str, **fields: object) -> None:
    click.echo(json.dumps({"version": 1, "verdict": verdict, **fields}, indent=2))
