"""Reads the theorems and their clauses out of the contracts."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from mcpslots_check.budget import theorems
from mcpslots_check.budget.transition import on_class, on_model

Theorem = Callable[..., Any]

THEOREMS: dict[str, Theorem] = {
    name: theorem
    for name, theorem in vars(theorems).items()
    if inspect.isfunction(theorem) and theorem.__module__ == theorems.__name__
}
SUBJECTS = {"model": on_model, "class": on_class}


@dataclass(frozen=True)
class Clause:
    description: str
    condition: Callable[..., object]
    parameters: tuple[str, ...]

    def holds(self, values: Mapping[str, object]) -> bool:
        return bool(self.condition(*[values[name] for name in self.parameters]))


def assumptions(theorem: Any) -> list[Clause]:
    """Return a theorem's preconditions, in the order of the source."""
    contracts = [contract for group in theorem.__preconditions__ for contract in group]
    return list(map(_clause, reversed(contracts)))


def guarantees(theorem: Any) -> list[Clause]:
    """Return a theorem's postconditions, in the order of the source."""
    return list(map(_clause, reversed(theorem.__postconditions__)))


def subjects(theorem: Theorem) -> list[str | None]:
    return [*SUBJECTS] if "subject" in inspect.signature(theorem).parameters else [None]


def _clause(contract: Any) -> Clause:
    parameters = tuple(inspect.signature(contract.condition).parameters)
    return Clause(contract.description, contract.condition, parameters)
