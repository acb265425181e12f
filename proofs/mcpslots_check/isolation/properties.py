"""The properties that the searches of the hub decide."""

from mcpslots_check.explore.world import claim
from mcpslots_check.isolation import observer
from mcpslots_check.pool.properties import EFFECTS
from mcpslots_check.verify.job import Property
from mcpslots_spec import capacity, pool
from mcpslots_spec import isolation as model

READERS_SHARE = Property(
    "isolation/readers-share", "Clients that greet alike and only read are served by one process."
)
NOTHING_LEFT = claim("pool", pool.nothing_left_behind)
STEP_CHECKS = (capacity.state_is_never_evicted, capacity.writes_stay_off_shared)
PROPERTIES = (
    *observer.PROPERTIES,
    READERS_SHARE,
    *(claim("capacity", check) for check in (capacity.limits_hold, *STEP_CHECKS)),
    NOTHING_LEFT,
    EFFECTS,
)
ONE_REPLY = claim("isolation", model.one_reply_each).id
