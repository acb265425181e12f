"""One row for each property, as a table or as JSON, and the exit status."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from textwrap import indent

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from mcpslots_check.reporting.timeline import Timeline
from mcpslots_check.verify.job import WORST_FIRST, Job, Outcome, Property, Verdict


@dataclass(frozen=True)
class Row:
    id: str
    claim: str
    method: str
    reach: str
    verdict: Verdict
    detail: str
    timeline: Timeline | None = None


def merge(results: Iterable[tuple[Job, Mapping[str, Outcome]]]) -> list[Row]:
    """A property that several jobs share gets the worst of their verdicts."""
    parts: dict[str, list[tuple[Property, str, Outcome]]] = {}
    for job, outcomes in results:
        for decided in job.properties:
            parts.setdefault(decided.id, []).append((decided, job.method, outcomes[decided.id]))
    rows = []
    for found in parts.values():
        decided, _, worst = min(found, key=lambda part: WORST_FIRST.index(part[2].verdict))
        method = ", ".join(dict.fromkeys(method for _, method, _ in found))
        states = sum(outcome.states for _, _, outcome in found)
        reach = f"{states:,} states" if states and worst.verdict == "holds" else worst.reach
        evidence = worst.detail, worst.timeline
        rows.append(Row(decided.id, decided.claim, method, reach, worst.verdict, *evidence))
    return rows


def exit_status(rows: Sequence[Row]) -> int:
    verdicts = {row.verdict for row in rows}
    if verdicts & {"refuted", "not proved"}:
        return 1
    return 0 if verdicts == {"holds"} else 2


def to_json(rows: Sequence[Row], seconds: float) -> str:
    properties = [{k: v for k, v in vars(row).items() if k != "timeline"} for row in rows]
    report = {"ok": exit_status(rows) == 0, "seconds": round(seconds, 1), "properties": properties}
    return json.dumps({"version": 1, **report}, indent=2)


def show(rows: Sequence[Row], seconds: float, console: Console) -> None:
    table = Table("claim", "method", "reach", Column("verdict", no_wrap=True), box=box.SIMPLE_HEAD)
    table.pad_edge = table.show_edge = False
    for row in rows:
        verdict = Text(row.verdict, "green" if row.verdict == "holds" else "bold red")
        table.add_row(Text(row.claim), Text(row.method), Text(row.reach), verdict)
    console.print(table)
    for row in rows:
        if row.verdict != "holds":
            console.print(Text(f"\n{row.id} {row.verdict}: {row.claim}", "bold red"))
            console.print(Text(indent(row.detail, "  ")), soft_wrap=True)
    console.print(Text(f"\n{tally(rows, seconds)}"))


def tally(rows: Sequence[Row], seconds: float) -> str:
    counts = Counter(row.verdict for row in rows)
    failures = "".join(f", {counts[v]} {v}" for v in WORST_FIRST[:-1] if counts[v])
    return f"{counts['holds']} of {len(rows)} properties hold{failures} ({seconds:.0f} s)"
