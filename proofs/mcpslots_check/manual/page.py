"""Fills the template with the invariants, the theorems and the pictures."""

from importlib.resources import files
from string import Template

from mcpslots_check.budget.contracts import THEOREMS, assumptions, guarantees
from mcpslots_check.budget.given import meets_invariants
from mcpslots_check.budget.witnesses import WITNESSES
from mcpslots_check.manual.pictures import hysteresis, state_diagram
from mcpslots_spec.invariants import INVARIANTS


def render() -> str:
    template = files("mcpslots_check.manual").joinpath("semantics.md").read_text(encoding="utf-8")
    return Template(template).substitute(
        state_diagram=state_diagram(),
        hysteresis=hysteresis(),
        invariants="\n".join(f"| `{rule.__name__}` | {rule.__doc__} |" for rule in INVARIANTS),
        theorems="\n\n".join(map(_theorem, THEOREMS)),
        witnesses="; ".join(witness.description for witness in WITNESSES),
    )


def _theorem(name: str) -> str:
    theorem = THEOREMS[name]
    assumed = [c.description for c in assumptions(theorem) if c.condition is not meets_invariants]
    opening = " ".join([f"**{theorem.__doc__}**", *assumed])
    clauses = (f"- {clause.description}" for clause in guarantees(theorem))
    return "\n".join([f"### `{name}`", "", opening, "", *clauses])
