"""One seeded run of a fleet: three daemons under load and faults, and then a calm.

The cap is checked against the machines' process tables at every turn of the clock. In the calm,
every call must have been answered, each daemon must get a slot again, and etcd must end up empty.
"""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Final

from mcpslots.core.fleet.ledger import Terms
from mcpslots_check.chaos.fleet.network import MEMBERS
from mcpslots_check.chaos.fleet.stage import CLUSTER, Call, Daemon, Stage
from mcpslots_check.explore.world import Violation, claim
from mcpslots_check.fleet.properties import EFFECTS
from mcpslots_check.verify.job import Property
from mcpslots_spec import fleet

CAP, LOST, WAITS = (
    claim("fleet", check)
    for check in (fleet.cap_holds, fleet.no_slot_is_lost, fleet.no_wait_beside_room)
)
PROPERTIES: Final[tuple[Property, ...]] = (CAP, LOST, WAITS, EFFECTS)

_SERVERS: Final = ("a", "b", "stubborn")
_STEPS: Final = 30
_CALM: Final = 6.0 * CLUSTER.ttl  # longer than any call, its wait, and a silent watch


@dataclass
class Outcome:
    story: list[str] = field(default_factory=list)
    tally: Counter[str] = field(default_factory=Counter)  # of faults, and of how calls ended
    violation: Violation | None = None


def run_fleet(seed: int) -> Outcome:
    run = _Run(seed)
    # The runtime logs what an effect raises, and goes on.
    log, alarm = logging.getLogger("mcpslots"), _Alarm(logging.ERROR)
    log.addHandler(alarm)
    try:
        run.play()
    except Violation as violation:
        run.outcome.violation = violation
    except Exception as error:
        run.outcome.violation = Violation([EFFECTS.id], f"A daemon raised {error!r}.")
    finally:
        log.removeHandler(alarm)
    return run.outcome


class _Alarm(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        raise RuntimeError(record.getMessage(), record.exc_info and record.exc_info[1])


class _Run:
    def __init__(self, seed: int) -> None:
        self.stage, self.outcome = Stage(seed), Outcome()
        self.chance, self.clock = self.stage.chance, self.stage.clock
        self.terms = Terms(self.chance.randint(1, 3), "enforce")
        self.calls: list[Call] = []
        self.live = [self._start() for _ in range(3)]
        self._faults: dict[str, Callable[[Daemon, float], object]] = {
            "is cut off": self._cut_off,
            "is frozen": self._freeze,
            "is killed": self._kill,
            "has a bad line": self._spoil_line,
            "sees etcd lose a member": self._lose_member,
            "sees etcd go away": self._lose_etcd,
            "sees etcd compact": self._compact,
        }

    def play(self) -> None:
        self.clock.after_turn = self._check_cap
        for _ in range(_STEPS):
            daemon, seconds = self.chance.choice(self.live), self.chance.choice([0.1, 2, 15, 50])
            if self.chance.random() < 0.7:
                server = self.chance.choice(_SERVERS)
                self._note(f"{daemon.name} gets a call of {seconds} s for {server}")
                self.calls.append(daemon.call(server, seconds))
            else:
                fault = self.chance.choice(list(self._faults))
                self._note(f"{daemon.name} {fault}, for {seconds} s")
                self.outcome.tally[fault] += 1
                self._faults[fault](daemon, seconds)
            self.clock.run(self.chance.choice([0, 0.02, 1, 8]))
        self._calm_down()

    def _calm_down(self) -> None:
        self.clock.run(_CALM)
        for call in self.calls:
            if call.answer is None and not call.daemon.is_dead:
                raise Violation([WAITS.id], f"A call on {call.daemon.name} was never answered.")
            self.outcome.tally["served" if call.has_succeeded else "not served"] += 1
        last = [daemon.call("a") for daemon in self.live]
        self.clock.run(_CALM / 3)
        if unserved := [call.daemon.name for call in last if not call.has_succeeded]:
            raise Violation([WAITS.id], f"After the faults, {unserved[0]} got no slot.")
        if left := [key for key in self.stage.etcd.pairs if b"/claims/" in key]:
            raise Violation([LOST.id], f"No server is wanted, and etcd has {len(left)} claims.")

    def _check_cap(self) -> None:
        if not fleet.cap_holds(fleet.Start(self.stage.slots_in_use, None, self.terms.cap)):
            held = [
                f"{name} on {it.name}" for it in self.stage.daemons for name in sorted(it.running)
            ]
            text = f"At {self.clock.time:.2f} s, under cap {self.terms.cap}: {', '.join(held)}."
            raise Violation([CAP.id], text)

    def _start(self) -> Daemon:
        return self.stage.start(self.terms, 1 + self.chance.choice([-1, 0, 1]) * fleet.MOST_DRIFT)

    def _note(self, text: str) -> None:
        self.outcome.story.append(f"At {self.clock.time:.2f} s, {text}.")

    def _cut_off(self, daemon: Daemon, seconds: float) -> None:
        daemon.route.is_cut = True
        self.clock.call_later(seconds, setattr, daemon.route, "is_cut", False)

    def _freeze(self, daemon: Daemon, seconds: float) -> None:
        daemon.machine.freeze()
        self.clock.call_later(seconds, daemon.thaw)

    def _kill(self, daemon: Daemon, seconds: float) -> None:
        daemon.kill()
        self.live[self.live.index(daemon)] = self._start()

    def _spoil_line(self, daemon: Daemon, seconds: float) -> None:
        daemon.route.mishaps = 0.4
        self.clock.call_later(seconds, setattr, daemon.route, "mishaps", 0)

    def _lose_member(self, daemon: Daemon, seconds: float) -> None:
        self.stage.down.add(member := self.chance.choice(MEMBERS))
        self.stage.etcd.elect()
        self.clock.call_later(seconds, self.stage.down.discard, member)

    def _lose_etcd(self, daemon: Daemon, seconds: float) -> None:
        self.stage.down.update(MEMBERS)
        self.clock.call_later(seconds, self.stage.down.clear)
        self.clock.call_later(seconds, self.stage.etcd.elect)

    def _compact(self, daemon: Daemon, seconds: float) -> None:
        self.stage.etcd.call("kv/compaction", {"revision": self.stage.etcd.revision})
