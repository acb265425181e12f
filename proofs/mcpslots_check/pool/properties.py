"""The properties that the searches of the scheduler decide."""

from mcpslots_check.explore.world import claim
from mcpslots_check.verify.job import Property
from mcpslots_spec import capacity, pool

BUDGET_CALLS = Property(
    "pool/budget-calls-fit-the-model",
    "The budget's calls are a run that the model accepts, and no event is lost.",
)
EFFECTS = Property(
    "pool/effects-can-be-carried-out",
    "The core never raises, its effects fit the inputs, and shutdown ends everything.",
)
ORDER = (capacity.first_come_first_served, capacity.longest_idle_gives_way)
PROPERTIES = (
    *(
        claim("pool", it)
        for it in (*pool.STATE_PROPERTIES, *pool.STEP_PROPERTIES, *pool.RUN_PROPERTIES)
    ),
    BUDGET_CALLS,
    EFFECTS,
    *(claim("capacity", check) for check in (*capacity.STATE_PROPERTIES, *ORDER)),
)
