"""Selects a part of the suite whose vectors take under 5 MB, so that a port can commit them."""

from mcpslots_check.conform.protocol import Case
from mcpslots_check.conform.suite.catalog import fixed_cases
from mcpslots_check.conform.suite.names import FAMILIES
from mcpslots_check.reporting.options import select

SHORT_NAMES = [family for family in FAMILIES if family != "long"]
# These take some cases of every family. They avoid large caps, because each observation lists the
# slots.
FILTERS = (
    "fresh",
    "transitions/*/no-cap",
    "transitions/*/cap-1",
    "transitions/enforce/cap-2",
    "sequences/refuse",
    "sequences/reserve",
    "caps/sweep/*/cap-?",
    "caps/sweep/enforce/cap-[1-3]?",
    "caps/sweep/enforce/cap-51",
    "caps/sweep/warn/cap-100",
    "caps/sweep/enforce/cap-128",
    "caps/churn/enforce/cap-72",
    "caps/far-past/*/cap-8",
    "caps/huge/enforce",
    "passes/nested/260",
    "passes/*/9",
    "batches/long/260",
    "batches/twice/17",
    "batches/then",
    "batches/transports",
    "repeats/*/12",
    "repeats/later-pass/260",
    "repeats/warning/warn/260",
    "mixed/cycles/*/enforce/cap-8",
    "mixed/discovery/cap-16",
    "mixed/sweep-in-a-pass/enforce/cap-40",
    "names/long/slots/enforce",
    *(f"names/{family}/{use}" for family in SHORT_NAMES for use in ("slots/enforce", "batch")),
)


def compact_cases() -> list[Case]:
    cases = {case.name: case for case in fixed_cases()}
    return [cases[name] for name in select(list(cases), FILTERS)]
