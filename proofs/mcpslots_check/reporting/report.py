"""What a run of named cases found."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from typing import Literal, TypeAlias

from mcpslots_check.reporting.timeline import Timeline

# "known" and "stale" come from a baseline: a listed case that fails, and one that does not.
Status: TypeAlias = Literal["passed", "failed", "skipped", "error", "known", "stale"]


@dataclass(frozen=True)
class CaseResult:
    name: str  # path-like, such as "passes/nested/3"
    status: Status
    note: str = ""  # why it was skipped, or could not run


@dataclass(frozen=True)
class Table:
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Finding:
    """One cause, however many cases it shows in."""

    rule: str  # the rule's name in the manual
    statement: str  # the rule, in the manual's words
    cases: tuple[str, ...]
    detail: str = ""
    table: Table | None = None
    replay: str = ""  # a command that shows it again
    timeline: Timeline | None = None  # The HTML report shows this instead of the table.

    def to_wire(self) -> dict[str, object]:
        """Return the finding as version 1 of the JSON reports has it, which is without steps."""
        wire = asdict(replace(self, timeline=None))
        del wire["timeline"]
        return wire


@dataclass(frozen=True)
class Report:
    command: str  # such as "conform"
    cases: tuple[CaseResult, ...]
    findings: tuple[Finding, ...] = ()
    advice: tuple[Finding, ...] = ()  # never changes the exit status
    error: str = ""  # why the run could not start or finish
    facts: tuple[tuple[str, str | int], ...] = ()  # for the summary, such as ("seed", 7)

    @property
    def counts(self) -> Counter[Status]:
        return Counter(case.status for case in self.cases)

    @property
    def exit_status(self) -> Literal[0, 1, 2]:
        """0: all holds. 1: something does not. 2: nothing failed, but not everything ran."""
        counts = self.counts
        if counts["failed"] or counts["stale"] or self.new_findings:
            return 1
        if self.error or counts["error"] or not counts["passed"] + counts["known"]:
            return 2
        return 0

    @property
    def verdict(self) -> str:
        return ("passed", "failed", "could not run")[self.exit_status]

    @property
    def new_findings(self) -> tuple[Finding, ...]:
        """The findings that the baseline does not cover in full."""
        known = {case.name for case in self.cases if case.status == "known"}
        return tuple(f for f in self.findings if not (f.cases and known.issuperset(f.cases)))
