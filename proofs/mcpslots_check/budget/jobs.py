"""Lists the jobs with which `mcpslots-check verify` checks the budget."""

from collections.abc import Callable, Sequence
from functools import partial

from mcpslots_check.budget.contracts import THEOREMS
from mcpslots_check.budget.interface import check_interface
from mcpslots_check.budget.lockstep import Lockstep, ModelRun
from mcpslots_check.budget.machines import run_machine
from mcpslots_check.budget.proofs import check_alone, check_together, check_witnesses
from mcpslots_check.budget.search import search
from mcpslots_check.budget.threads import check_threads
from mcpslots_check.budget.together import can_join
from mcpslots_check.verify.job import Job, Outcome, Property

PROOFS = {
    name: Property(f"budget/proof/{name.replace('_', '-')}", str(theorem.__doc__))
    for name, theorem in THEOREMS.items()
}
WITNESSES = Property(
    "budget/proof/witnesses", "The theorems are not vacuous: they cover large and deep states."
)
RANDOM_MODEL = Property("budget/random/model", "The model keeps its invariants in long histories.")
RANDOM_CLASS = Property(
    "budget/random/class", "McpBudget and its readers follow the model in long histories."
)
SEARCH = Property(
    "budget/search", "With real containers, the invariants hold and McpBudget follows the model."
)
THREADS = Property(
    "budget/threads", "Concurrent calls and their events are linearizable against the model."
)
INTERFACE = Property(
    "budget/interface", "Event JSON, bulk_pass(), listeners and bad arguments behave as documented."
)


def jobs() -> list[Job]:
    joined = [name for name, theorem in THEOREMS.items() if can_join(theorem)]
    first, *others = (
        _job("proof", PROOFS[name], partial(check_alone, name), cost=2)
        for name in THEOREMS
        if name not in joined
    )
    return [
        first,  # The base of the induction comes first in the report.
        Job("proof", tuple(PROOFS[name] for name in joined), partial(_prove, joined), cost=12),
        *others,
        _job("solver", WITNESSES, check_witnesses, cost=1),
        Job("Hypothesis", (RANDOM_MODEL, RANDOM_CLASS), _run_machines, cost=3),
        _job("search", SEARCH, search, cost=3),
        _job("real threads", THREADS, check_threads, cost=4),
        _job("examples", INTERFACE, check_interface, cost=0),
    ]


def _prove(names: Sequence[str]) -> dict[str, Outcome]:
    return {PROOFS[name].id: outcome for name, outcome in check_together(names).items()}


def _run_machines() -> dict[str, Outcome]:
    # The lockstep also holds the model to its invariants, so a pass there is a pass for both.
    of_class = run_machine(Lockstep)
    of_model = of_class if of_class.verdict == "holds" else run_machine(ModelRun)
    return {RANDOM_MODEL.id: of_model, RANDOM_CLASS.id: of_class}


def _job(method: str, decided: Property, check: Callable[[], Outcome], cost: float) -> Job:
    return Job(method, (decided,), partial(_decide, decided.id, check), cost=cost)


def _decide(property_id: str, check: Callable[[], Outcome]) -> dict[str, Outcome]:
    return {property_id: check()}
