"""Arranges the rows of `verify` for the HTML report."""

from collections.abc import Sequence

from mcpslots_check.reporting.html.page import Page
from mcpslots_check.reporting.report import Finding, Table
from mcpslots_check.reporting.text import shell_command
from mcpslots_check.verify.job import WORST_FIRST
from mcpslots_check.verify.report import Row, exit_status, tally


def page_of(rows: Sequence[Row], seconds: float, deep: bool) -> Page:
    # One counterexample may refute several properties. Its last step names them all.
    first_rows: dict[object, Row] = {}
    for row in rows:
        if row.verdict == "refuted":
            first_rows.setdefault(row.timeline or row.id, row)
    findings = [("refuted", _finding(row, deep)) for row in first_rows.values()]
    lists = []
    for verdict in WORST_FIRST:
        alike = [row for row in rows if row.verdict == verdict]
        columns = 4 if verdict in ("refuted", "holds") else 5
        cells = tuple((r.id, r.claim, r.method, r.reach, r.detail)[:columns] for r in alike)
        lists.append(
            (verdict, Table(("Property", "Claim", "Method", "Reach", "Why")[:columns], cells))
        )
    overall = ("passed", "failed", "could not run")[exit_status(rows)]
    return Page("verify", overall, tally(rows, seconds), findings=findings, lists=lists)


def _finding(row: Row, deep: bool) -> Finding:
    replay = shell_command(["mcpslots-check", "verify", *["--deep"] * deep, "--only", row.id])
    detail = "" if row.timeline else row.detail
    return Finding(row.id, row.claim, (), detail, replay=replay, timeline=row.timeline)
