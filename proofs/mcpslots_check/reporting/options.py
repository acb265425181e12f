"""Defines and carries out the options that all commands with named cases share."""

import functools
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NoReturn

import click

from mcpslots_check.reporting.baseline import apply_baseline, format_baseline, read_baseline
from mcpslots_check.reporting.console import render_report
from mcpslots_check.reporting.files import FILE, html_option, write_file, write_html
from mcpslots_check.reporting.html.page import Page
from mcpslots_check.reporting.machine import to_json, to_junit
from mcpslots_check.reporting.report import Report
from mcpslots_check.reporting.text import CouldNotRun

filter_option = click.option(
    "-k",
    "--filter",
    "filters",
    multiple=True,
    metavar="PATTERN",
    help="Run only cases whose name has these whole parts. * is a wildcard. May be repeated.",
)


def select(names: Sequence[str], filters: Sequence[str]) -> list[str]:
    """Return the names that any filter matches. A filter that matches no name is an error."""
    chosen = set() if filters else set(names)
    for pattern in filters:
        found = [name for name in names if fnmatchcase(f"/{name}/", f"*/{pattern.strip('/')}/*")]
        if not found:
            raise CouldNotRun(
                f"no case matches {pattern!r}. A filter matches whole parts of a name, "
                "and * is a wildcard; --list shows the names"
            )
        chosen.update(found)
    return [name for name in names if name in chosen]


@dataclass
class Reporter:
    filters: Sequence[str] = ()
    list_only: bool = False
    as_json: bool = False
    junit: Path | None = None
    listed: frozenset[str] = frozenset()
    write_baseline: Path | None = None
    html: Path | None = None
    _missing: Collection[str] = field(default=(), init=False)

    def choose(self, names: Sequence[str]) -> list[str]:
        """Choose the cases to run from all `names`. With --list, print them and exit instead."""
        self._missing = sorted(self.listed.difference(names))
        chosen = select(names, self.filters)
        if self.list_only:
            click.echo("\n".join(chosen))
            sys.exit(0)
        return chosen

    def finish(self, report: Report) -> NoReturn:
        """Print the report, write its files, and exit with its status."""
        report = apply_baseline(report, self.listed, self._missing)
        click.echo(to_json(report) if self.as_json else render_report(report))
        if self.junit:
            write_file(self.junit, to_junit(report))
        write_html(self.html, Page.of(report))
        # A run that broke off would drop the failures that it did not reach.
        if self.write_baseline and not (report.error or report.counts["error"]):
            failing = {case.name for case in report.cases if case.status in ("failed", "known")}
            judged = {case.name for case in report.cases if case.status != "skipped"}
            write_file(
                self.write_baseline, format_baseline(failing | (self.listed - judged)).encode()
            )
        sys.exit(report.exit_status)


def report_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the shared options to a click command, which gets them as its argument `reporter`."""

    @filter_option
    @click.option("--list", "list_only", is_flag=True, help="Print the names of the cases.")
    @click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
    @click.option("--junit", type=FILE, help="Also write the report as JUnit XML.")
    @html_option
    @click.option(
        "--baseline",
        type=FILE,
        help="Excuse the failures that this file lists. A listed case that passes is an error.",
    )
    @click.option("--write-baseline", type=FILE, help="Write this run's failures as a baseline.")
    @functools.wraps(command)
    def with_reporter(
        filters: Sequence[str],
        list_only: bool,
        as_json: bool,
        junit: Path | None,
        html: Path | None,
        baseline: Path | None,
        write_baseline: Path | None,
        **others: Any,
    ) -> None:
        reporter = Reporter(
            filters, list_only, as_json, junit, write_baseline=write_baseline, html=html
        )
        try:
            if baseline:
                reporter.listed = read_baseline(baseline)
            command(reporter=reporter, **others)
        except CouldNotRun as error:
            reporter.finish(Report(command.__name__, (), error=error.message))

    return with_reporter
