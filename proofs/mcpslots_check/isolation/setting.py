"""What a scenario consists of: its clients, its servers, and what else may happen."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from mcpslots.config.server import ServerConfig
from mcpslots.core.definition import Definition
from mcpslots.core.scheduler.effects import Limits
from mcpslots.core.state import Settings
from mcpslots_check.isolation.client import Profile
from mcpslots_check.isolation.server import Traits


class Actor(NamedTuple):
    """A client, and what it does in turn after its greeting. It need not wait for replies.

    A step is a verb of the model, "get MARK", "list", "level", "cancel", "rest" or "leave".
    """

    script: str
    profile: Profile = Profile()
    server: str = "x"


@dataclass(frozen=True)
class Setting:
    name: str
    actors: tuple[Actor, ...]
    # What else may happen, each as often as it is named: "crash", "restart", "expiry", "upgrade",
    # "log", "progress", "update", "discover", "sleep", "confirmed-sleep", or the firing of a timer
    # of a kind, such as "idle".
    extras: str = ""
    traits: Traits = Traits()  # noqa: RUF009
    limits: Limits = field(default_factory=Limits)
    settings: Settings = field(default_factory=Settings)
    is_slow: bool = False  # Greetings, lists and exits are steps of their own.
    is_remote: bool = False
    labels: bool = False

    def swaps(self) -> list[dict[Hashable, Hashable]]:
        return []

    def __str__(self) -> str:
        return self.name


@cache
def definition(name: str, is_remote: bool) -> Definition:
    return Definition(ServerConfig(name, "http" if is_remote else "stdio", command=name))
