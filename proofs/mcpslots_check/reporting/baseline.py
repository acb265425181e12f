"""Reads, writes and applies a baseline, which is a list of the cases that are known to fail."""

import json
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from mcpslots.config.documents import read_document
from mcpslots.config.errors import ConfigError
from mcpslots_check.reporting.report import CaseResult, Report
from mcpslots_check.reporting.text import CouldNotRun

VERSION = 1


def read_baseline(path: Path) -> frozenset[str]:
    # A baseline is read like a config file, so that a comment can say why an entry is there.
    try:
        baseline = read_document(path, toml=False)
    except ConfigError as error:
        raise CouldNotRun(f"cannot read the baseline {error}") from None
    match baseline:
        case {"version": "1" | "1.0", "failures": [*names]} if all(
            isinstance(n, str) for n in names
        ):
            return frozenset(names)
        case {"version": str(version)} if re.fullmatch("[2-9]|[1-9][0-9]{1,8}", version):
            raise CouldNotRun(f"the baseline {path} has version {version}: upgrade mcpslots")
    raise CouldNotRun(
        f'the baseline {path} must look like {{"version": 1, "failures": ["case/name"]}}'
    )


def format_baseline(names: Collection[str]) -> str:
    return json.dumps({"version": VERSION, "failures": sorted(names)}, indent=2) + "\n"


def apply_baseline(report: Report, listed: Collection[str], missing: Collection[str]) -> Report:
    """Mark the listed failures as known. A listed case that passes, or is `missing`, is stale."""

    def judge(case: CaseResult) -> CaseResult:
        if case.name in listed and case.status == "failed":
            return replace(case, status="known")
        if case.name in listed and case.status == "passed":
            return CaseResult(case.name, "stale", "passes now; remove it from the baseline")
        return case

    gone = [CaseResult(n, "stale", "no such case; remove it from the baseline") for n in missing]
    return replace(report, cases=(*map(judge, report.cases), *gone))
