"""Joins many theorems into one contract, so that the solver walks their common paths only once."""

import inspect
from collections.abc import Sequence

from icontract import ensure

from mcpslots_check.budget.contracts import Theorem, assumptions, guarantees
from mcpslots_check.budget.given import Given, meets_invariants
from mcpslots_check.budget.theorems import any_valid_state
from mcpslots_check.budget.transition import on_class, on_model

# A theorem has one parameter beside `given`. These are all the values that it can take.
VALUES: dict[str, Sequence[object]] = {"subject": (on_model, on_class), "listening": (True, False)}


def can_join(theorem: Theorem) -> bool:
    """Is this a theorem about every call in every valid state?

    One that assumes more is proved alone, where the prover notices an assumption that nothing
    meets. So is one that promises nothing, which the prover rejects.
    """
    return (
        list(inspect.signature(theorem).parameters) in [["given", name] for name in VALUES]
        and [clause.condition for clause in assumptions(theorem)] == [meets_invariants]
        and bool(guarantees(theorem))
    )


class Member:
    """A member is a theorem that can join. It is taken apart before the solver starts."""

    def __init__(self, theorem: Theorem) -> None:
        self._body = inspect.unwrap(theorem)
        self._clauses = guarantees(theorem)
        _, self.parameter = inspect.signature(theorem).parameters

    def holds(self, given: Given, choices: Sequence[object]) -> bool:
        """Does the theorem hold with each of these values for its parameter?"""
        judged = object()
        for value in choices:
            result = self._body(given, value)
            values = {"given": given, "result": result, self.parameter: value}
            for clause in self._clauses:
                is_known = result is judged and self.parameter not in clause.parameters
                if not is_known and not clause.holds(values):
                    return False
            judged = result
        return True


@any_valid_state
@ensure(lambda result: result, "Every clause of every member holds.")
def together(given: Given, members: Sequence[Member]) -> bool:
    return all(member.holds(given, VALUES[member.parameter]) for member in members)
