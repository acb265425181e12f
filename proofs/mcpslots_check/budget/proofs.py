"""Proves the theorems about the budget, and finds the witnesses that they are not vacuous."""

import inspect
from collections.abc import Iterable
from typing import Any

from mcpslots_check.budget.contracts import SUBJECTS, THEOREMS, Theorem, subjects
from mcpslots_check.budget.counterexample import refuted_by, where
from mcpslots_check.budget.given import Given
from mcpslots_check.budget.prover import Arguments, Confirmed, Counterexample, Unproved, prove
from mcpslots_check.budget.stand_ins import Unsupported
from mcpslots_check.budget.together import VALUES, Member, together
from mcpslots_check.budget.witnesses import WITNESSES, never
from mcpslots_check.verify.job import Outcome, worst

PROVED = Outcome("holds", "all inputs")


def check_together(names: Iterable[str]) -> dict[str, Outcome]:
    """Prove several theorems in one search. `can_join` must be true of each.

    A counterexample refutes only the theorems that fail on it, and the others are tried again.
    If the search fails and no theorem is to blame, each is checked alone.
    """
    outcomes: dict[str, Outcome] = {}
    left = list(names)
    while left:
        found = prove(together, members=[Member(THEOREMS[name]) for name in left])
        if isinstance(found, Confirmed):
            return outcomes | dict.fromkeys(left, PROVED)
        refuted = {}
        if isinstance(found, Counterexample):
            given = found.arguments["given"]
            refuted = {name: no for name in left if (no := _refute(THEOREMS[name], given))}
        outcomes |= refuted or {name: check_alone(name) for name in left}
        left = [name for name in left if name not in outcomes]
    return outcomes


def _refute(theorem: Theorem, given: Given) -> Outcome | None:
    member = Member(theorem)
    for value in VALUES[member.parameter]:
        try:
            if member.holds(given, [value]):
                continue
        except Unsupported:
            continue  # The next search runs into the same problem, and reports it.
        except Exception:
            pass  # An exception refutes the theorem too.
        return refuted_by(theorem, {"given": given, member.parameter: value})
    return None


def check_alone(name: str) -> Outcome:
    return worst(check_theorem(name, subject) for subject in subjects(THEOREMS[name]))


def check_theorem(name: str, subject: str | None) -> Outcome:
    theorem = THEOREMS[name]
    fixed: dict[str, Any] = {} if subject is None else {"subject": SUBJECTS[subject]}
    match prove(theorem, **fixed):
        case Confirmed():
            return PROVED
        case Unproved(reason):
            return Outcome("not proved", "", where(fixed) + reason)
        case Counterexample(arguments):
            return refuted_by(theorem, arguments)


def check_witnesses() -> Outcome:
    for witness in WITNESSES:
        found = prove(never, witness=witness)
        # An exception is a counterexample too, so look at the step itself.
        if not isinstance(found, Counterexample) or not _shows(found.arguments):
            return Outcome("not proved", "", f"The solver did not find {witness.description}.")
    return Outcome("holds", f"{len(WITNESSES)} witnesses")


def _shows(arguments: Arguments) -> bool:
    try:
        return bool(arguments["witness"].test(inspect.unwrap(never)(**arguments)))
    except Exception:
        return False
