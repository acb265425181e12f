"""Plays one scenario on a daemon, and checks the properties after each step."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path

from mcpslots_check.audit.evidence import checks_of
from mcpslots_check.audit.patience import FairClock
from mcpslots_check.audit.subject import LEAST_PATIENCE, START_UP_LIMIT, Subject, started
from mcpslots_check.reporting.timeline import Check
from mcpslots_spec.daemon import PROPERTIES, Property
from mcpslots_spec.scenario import Scenario
from mcpslots_spec.view import View

# These properties tell when a step is over, so a play waits for them even if it does not judge
# them. Once one of them is broken, the forecast no longer applies.
PACE = tuple(p for p in PROPERTIES if p.name in ("cap/admitted-run", "leaks/drain", "leaks/slot"))
# No wait can prove that no late event or process is coming. More looks only make it likelier.
FEW_LOOKS, MANY_LOOKS = 3, 12


@dataclass(frozen=True)
class Setup:
    command: Sequence[str]
    scratch: Path
    patience: float
    drain_delay: float
    # While shrinking guesses, it waits no longer than this for a judged property.
    haste: float = inf


@dataclass(frozen=True)
class Breach:
    property: Property
    scenario: Scenario  # This ends with the step that showed the breach.
    checks: tuple[tuple[Check, ...], ...]  # These are grouped by step.
    # This is None if the broken part of the property must hold at every moment.
    waited: float | None
    # If this is False, the breach may have shown only because the play was waiting for another
    # property.
    shows_alone: bool


@dataclass
class Record:
    """A record collects what the plays have found so far."""

    tested: set[Property] = field(default_factory=set)
    breaches: list[Breach] = field(default_factory=list)
    broken: set[Property] = field(default_factory=set)
    # For each play that had to stop early, this has the property of PACE that was broken.
    cut_short_by: list[Property] = field(default_factory=list)


async def play(
    setup: Setup, scenario: Scenario, judged: Collection[Property], record: Record
) -> None:
    """Play a scenario on a new daemon, and add what it shows to `record`.

    The play does not wait for a property that `record` already has as broken. It raises CouldNotRun
    if the daemon cannot be talked to.
    """
    async with started(setup.command, scenario, setup.scratch, setup.patience) as subject:
        await _Play(setup, scenario, subject, judged, record).run()


class _Play:
    def __init__(
        self,
        setup: Setup,
        scenario: Scenario,
        subject: Subject,
        judged: Collection[Property],
        record: Record,
    ) -> None:
        self._setup, self._scenario, self._subject, self._record = setup, scenario, subject, record
        self._judged = judged
        self._intact = list(dict.fromkeys((*judged, *PACE)))
        self._seen: dict[Property, list[tuple[Check, ...]]] = {prop: [] for prop in judged}

    async def run(self) -> None:
        for number, step in enumerate(self._scenario.steps, 1):
            await self._subject.do(step)
            is_last = number == len(self._scenario.steps)
            view = await self._come_to_rest(MANY_LOOKS if is_last else FEW_LOOKS)
            if self._is_over():
                if not is_last:
                    self._record.cut_short_by += [p for p in PACE if p not in self._intact][:1]
                return
            for prop, seen in self._seen.items():
                seen.append(checks_of(prop, view, is_broken=False))

    def _is_over(self) -> bool:
        lost_pace = any(prop not in self._intact for prop in PACE)
        return lost_pace or not any(prop in self._intact for prop in self._judged)

    async def _come_to_rest(self, looks: int) -> View:
        """Look at the daemon repeatedly, until all properties hold for `looks` looks in a row.

        A property that need only hold at rest is broken if it stays false until its time limit.
        """
        clock, good_looks = FairClock(self._subject.is_busy), 0
        last_true = dict.fromkeys(self._intact, 0.0)
        # Properties that keep changing may never all be true at once, so the wait has a limit.
        give_up = 2 * max(map(self._time_for, self._intact))
        while True:
            view = await self._subject.view()
            waiting = self._judge(view, last_true, clock.now)
            good_looks = 0 if waiting else good_looks + 1
            if good_looks == looks or clock.now > give_up or self._is_over():
                if any(process.ready for process in view.processes):
                    unsettled = self._record.broken.union(waiting)
                    held = (prop for prop in self._intact if prop not in unsettled)
                    self._record.tested.update(prop for prop in held if prop.applies(view))
                return view
            await clock.pause()
            if len(set(view.running)) < view.forecast.cap:
                await self._subject.repeat_refused_restarts()

    def _judge(self, view: View, last_true: dict[Property, float], now: float) -> list[Property]:
        waiting = []
        for prop in list(self._intact):
            applies = prop.applies(view)
            if applies and not prop.always(view):
                self._break(prop, view, None)
            elif not applies or prop.at_rest(view):
                last_true[prop] = now
            elif now - last_true[prop] > self._time_for(prop):
                self._break(prop, view, self._time_for(prop))
            elif prop in PACE or prop not in self._record.broken:
                waiting.append(prop)
        return waiting

    def _time_for(self, prop: Property) -> float:
        judged = prop in self._judged
        seconds = self._setup.patience if judged else max(self._setup.patience, LEAST_PATIENCE)
        if prop.lingers:
            hangs = any(kind == "hanging" for _, kind in self._scenario.servers)
            seconds += max(self._setup.drain_delay, START_UP_LIMIT if hangs else 0)
        return min(seconds, self._setup.haste) if judged else seconds

    def _break(self, prop: Property, view: View, waited: float | None) -> None:
        self._intact.remove(prop)
        if prop in self._judged:
            so_far = replace(self._scenario, steps=tuple(view.forecast.steps))
            seen = (*self._seen[prop], checks_of(prop, view, is_broken=True))
            shows_alone = waited is not None or len(self._judged) == 1
            self._record.breaches.append(Breach(prop, so_far, seen, waited, shows_alone))
            self._record.broken.add(prop)
