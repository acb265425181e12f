"""Puts a whole page together: the verdict, the findings, the charts and the list of cases."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from importlib.resources import files
from typing import Self
from xml.etree.ElementTree import Element, SubElement, tostring

from mcpslots_check.reporting.chart import Chart
from mcpslots_check.reporting.console import some_names, tally
from mcpslots_check.reporting.html.markup import table, tag
from mcpslots_check.reporting.html.plot import figure
from mcpslots_check.reporting.html.steps import stepper
from mcpslots_check.reporting.report import Finding, Report, Table

MOST_ROWS = 500


@dataclass(frozen=True)
class Page:
    command: str
    verdict: str  # This is "passed", "failed" or "could not run".
    summary: str = ""
    error: str = ""
    findings: Sequence[tuple[str, Finding]] = ()  # Each has a label, such as "failed" or "advice".
    charts: Sequence[Chart] = ()
    about_charts: str = ""
    lists: Sequence[tuple[str, Table]] = ()  # Each has a heading.

    @classmethod
    def of(cls, report: Report) -> Self:
        new = report.new_findings
        findings = [("failed", finding) for finding in new]
        findings += [("known", finding) for finding in report.findings if finding not in new]
        findings += [("advice", finding) for finding in report.advice]
        lists = []
        for status in ("failed", "error", "stale", "known", "skipped", "passed"):
            cases = [case for case in report.cases if case.status == status]
            columns = 2 if any(case.note for case in cases) else 1
            rows = tuple((case.name, case.note)[:columns] for case in cases)
            lists.append((status, Table(("Case", "Note")[:columns], rows)))
        return cls(
            report.command, report.verdict, tally(report), report.error, findings, lists=lists
        )


def to_html(page: Page) -> bytes:
    style, script = (
        (files(__package__) / name).read_text("utf-8") for name in ("report.css", "report.js")
    )
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{page.verdict.capitalize()}: mcpslots-check {page.command}"),
    )
    body = tag("body", tag("main", *_sections(page)))
    SubElement(head, "style").text = style
    SubElement(body, "script").text = script
    document = tostring(tag("html", head, body, lang="en"), "unicode", method="html")
    return f"<!doctype html>\n{document}\n".encode()


def _sections(page: Page) -> Iterator[Element]:
    title = tag("h1", _badge(page.verdict), f" mcpslots-check {page.command}")
    yield tag("header", title, tag("p", page.summary))
    if page.error:
        yield tag("section", tag("h2", "Why the check stopped"), tag("pre", page.error))
    if len(page.findings) > 1:
        links = (
            tag("li", _badge(label), " ", tag("a", finding.rule, href=f"#finding-{number}"))
            for number, (label, finding) in enumerate(page.findings, 1)
        )
        yield tag("nav", tag("ul", *links), aria_label="Findings")
    for number, (label, finding) in enumerate(page.findings, 1):
        yield _finding(label, finding, f"finding-{number}")
    if page.charts:
        about = tag("p", page.about_charts)
        yield tag("section", tag("h2", "Slots over time"), about, *map(figure, page.charts))
    for heading, listed in page.lists:
        if listed.rows:
            summary = tag("summary", f"{heading.capitalize()} ({len(listed.rows):,})")
            details = tag("details", summary, _table(listed))
            if not page.findings and heading not in ("passed", "skipped"):
                details.set("open", "")  # Nothing else on the page explains the verdict.
            yield details


def _finding(label: str, finding: Finding, id: str) -> Element:
    evidence = None
    if finding.timeline:
        evidence = stepper(finding.timeline, id)
    elif finding.table:
        evidence = _table(finding.table)
    says_more = finding.cases and finding.cases != (finding.rule,)
    return tag(
        "section",
        tag("h2", _badge(label), f" {finding.rule}"),
        tag("p", finding.statement),
        tag("p.detail", finding.detail) if finding.detail else None,
        evidence,
        tag("p.note", f"Seen in {some_names(finding.cases)}") if says_more else None,
        tag("p.note", "To see it again, run:") if finding.replay else None,
        tag("pre.replay", finding.replay) if finding.replay else None,
        id=id,
    )


def _table(listed: Table) -> Element:
    rows = (tag("tr", *(tag("td", cell) for cell in row)) for row in listed.rows[:MOST_ROWS])
    rest = len(listed.rows) - MOST_ROWS
    more = tag("p.note", f"The other {rest:,} are not listed.") if rest > 0 else None
    return tag("div", table("list", listed.columns, rows), more)


def _badge(label: str) -> Element:
    return tag("span.badge", label, data_label=label)


def _digest(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
