"""What all who take part in a round have in common: the machine, and the record of the round."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import pairwise
from math import inf
from random import Random

from mcpslots_check.chaos.host.machine import SimulatedMachine
from mcpslots_check.chaos.plan import Plan
from mcpslots_check.explore.world import Violation


class Scene:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.machine = SimulatedMachine()
        self.clock = self.machine.clock
        self.injected: Counter[str] = Counter()  # A fault counts when the daemon meets it.
        self.traffic: list[tuple[float, str, str]] = []  # each message, with its time and receiver
        self.notes: list[tuple[float, str]] = []  # what a story tells of
        self.deeds: list[tuple[float, str, int]] = []  # each with the number of notes before it
        self.violation: Violation | None = None
        self.has_changed = False  # Something that the judges look at is new in this turn.
        self.is_ending = False  # The daemon has been told to stop.
        self.is_upgrading = False  # Another will follow it.
        self.replaced_at = -inf  # when the present daemon took the place of another

    def chance(self, name: str) -> Random:
        """Each party draws its own delays, so that leaving out an action changes few of them."""
        return Random(f"{self.plan.seed}/{name}")

    def do(self, sentence: str, deed: Callable[[], object]) -> None:
        self.deeds.append((self.clock.time, sentence, len(self.notes)))
        deed()

    def note(self, text: str) -> None:
        self.notes.append((self.clock.time, text))
        self.has_changed = True

    def fail(self, broken: Iterable[str], detail: str) -> None:
        """This does not raise, because it may be called from inside the daemon."""
        self.violation = self.violation or Violation(list(broken), detail)
        self.has_changed = True


def torn(data: bytes, chance: Random) -> list[bytes]:
    cuts = sorted({0, chance.randrange(len(data)), chance.randrange(len(data)), len(data)})
    return [data[start:end] for start, end in pairwise(cuts)]
