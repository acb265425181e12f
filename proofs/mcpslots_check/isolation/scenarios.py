"""The situations in which the hub is searched. In each, every order of all steps is tried."""

from mcpslots.core.scheduler.effects import Limits
from mcpslots.core.state import Settings
from mcpslots_check.isolation.client import Profile
from mcpslots_check.isolation.server import Traits
from mcpslots_check.isolation.setting import Actor
from mcpslots_check.isolation.world import Scenario

OLD, NEW = Profile("handshake"), Profile("stateless")
OTHER = Profile(capability="elicitation")
PROBING = Profile(probes=True)
LEFT, RIGHT = Profile(roots="left"), Profile(roots="right")
ROOTS = Traits(asks_roots=True)
ONE_SLOT = Limits(1, "enforce")


def two(
    first: str, second: str, one: Profile = OLD, other: Profile | None = None
) -> tuple[Actor, ...]:
    return Actor(first, one), Actor(second, other or one)


DEFAULT = [
    Scenario("readers with equal ids", two("read, cancel", "read"), "progress log"),
    Scenario("a writer beside a reader", two("read, write, read", "read"), "log"),
    Scenario("two writers", two("write, read, leave", "write, read, leave")),
    Scenario("other capabilities", two("read", "read, leave", other=OTHER)),
    Scenario("both eras", two("write, read", "read, write", other=NEW)),
    Scenario(
        "a probe of a handshake server",
        two("read", "read", PROBING),
        traits=Traits("handshake"),
        is_slow=True,
    ),
    Scenario("questions", two("ask, cancel", "ask")),
    Scenario("stateless questions", two("ask", "read, ask", NEW)),
    Scenario("tasks", two("start task, get a1", "get a1"), "restart"),
    Scenario("stateless tasks", two("start task, get a1", "get a1", NEW)),
    Scenario("subscriptions", two("subscribe, write", "subscribe, leave"), "update"),
    Scenario("a subscriber and a crash", two("subscribe", "read"), "crash update"),
    Scenario(
        "stateless subscriptions", two("subscribe, write", "subscribe, cancel", NEW), "update"
    ),
    Scenario("crashes", two("write, read, read", "read"), "crash"),
    Scenario("a crash under readers", two("read", "read"), "crash crash"),
    Scenario("a restart", two("write, read", "read, leave"), "restart"),
    Scenario("time-outs", two("write, rest, read", "read"), "call"),
    Scenario("slow starts", two("write", "read"), "crash", is_slow=True),
    Scenario("other roots", two("read", "read", LEFT, RIGHT), traits=ROOTS),
    Scenario("equal roots", two("read, write", "read", LEFT), traits=ROOTS),
    Scenario("sleep", two("level, read, read", "write, read"), "idle idle"),
    Scenario("sleep by request", two("write, read", "read"), "sleep confirmed-sleep"),
    Scenario(
        "a stale catalog", two("list, read, write", "read"), "idle upgrade", Traits(version=0)
    ),
    Scenario(
        "one slot",
        (Actor("read, write, leave"), Actor("read, read", server="y")),
        "call",
        limits=ONE_SLOT,
    ),
    Scenario("one process", two("write, leave", "write, read"), limits=Limits(processes=1)),
    Scenario("a discovery", two("write, leave", "read, leave"), "discover"),
    Scenario(
        "the kill switch",
        two("read, write, leave", "read, leave"),
        settings=Settings(pooling=False),
    ),
    Scenario("a remote server", two("write, read", "read"), "expiry", is_remote=True),
]
DEEP = [
    Scenario(
        "three clients",
        (Actor("read, write"), Actor("read, ask"), Actor("subscribe, leave")),
        "update",
    ),
    Scenario(
        "long scripts", two("read, write, cancel, read", "subscribe, read, write"), "crash log"
    ),
    Scenario("slow restarts", two("write, read", "read, leave"), "restart crash", is_slow=True),
    Scenario("slow roots", two("read, write", "read", LEFT, RIGHT), "crash", ROOTS, is_slow=True),
    Scenario(
        "slow eviction",
        (Actor("read, write, leave"), Actor("read, read", server="y")),
        "call idle",
        limits=ONE_SLOT,
        is_slow=True,
    ),
]
