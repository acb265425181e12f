"""Holds one step of the scheduler against the specification: who got a slot, and who gave way."""

from collections.abc import Sequence
from typing import NamedTuple

from mcpslots.core.scheduler.effects import Effect, Key, Refused, Report, Restarted, Stop
from mcpslots.core.scheduler.table import Table
from mcpslots_check.explore.world import Violation, require
from mcpslots_check.pool.bounds import Size
from mcpslots_check.pool.facts import FAILED, URGENT, Facts
from mcpslots_check.pool.properties import EFFECTS, ORDER
from mcpslots_check.pool.states import key_of, limits_of
from mcpslots_check.pool.words import view_words
from mcpslots_spec import capacity, pool
from mcpslots_spec.vocabulary import RefusedBatch

_ASKS_TO_STOP = ("failed", "restart", "replace", "end", "shutdown")
_BEHIND_THE_CONFIG = 1000


class Moment(NamedTuple):
    """One step. `line` and `idle` are as they were before the scheduler decided."""

    kind: str
    keys: Sequence[Key]  # those that the input was about
    asked: list[Key]  # those that are due a slot or a refusal at once
    line: dict[Key, float]
    idle: tuple[Key, ...]
    effects: list[Effect]


def check(bounds: Size, facts: Facts, table: Table, moment: Moment) -> None:
    kind, keys = moment.kind, moment.keys
    if kind in ("end", "shutdown", "failed"):
        left = {*filter(facts.is_alive, keys)}
        if kind != "failed":
            left |= facts.restarts | {timer.subject for timer in facts.timers}
        if not left.isdisjoint(keys):
            raise Violation(
                [EFFECTS.id], f"A process, timer or restart outlasts the input {kind!r}."
            )
    stops = [it.key for it in moment.effects if type(it) is Stop]
    chosen = [key for key in stops if kind not in _ASKS_TO_STOP or key not in keys]
    granted = [
        key
        for key in moment.line
        if key not in facts.line and (it := table.get(key)) and it.granted
    ]
    is_refusing = moment.asked or any(
        type(it) in (Refused, Restarted, Report) for it in moment.effects
    )
    for scope in bounds.scope_list if chosen or granted or is_refusing else ():
        ours = _Scope(bounds, facts, table, moment, scope, chosen, granted)
        require("pool", pool.STEP_PROPERTIES, ours.pool_step(), view_words)
        # For the other limits, single processes give way, and so in another order.
        if (
            (chosen or granted)
            and bounds.mode == "enforce"
            and not (bounds.processes or bounds.memory)
        ):
            require("capacity", ORDER, ours.capacity_step(), view_words)


class _Scope:
    """What a step did within one budget."""

    def __init__(
        self,
        bounds: Size,
        facts: Facts,
        table: Table,
        moment: Moment,
        label: str,
        chosen: list[Key],
        granted: list[Key],
    ) -> None:
        self.bounds, self.facts, self.moment, self.label = bounds, facts, moment, label
        self.chosen = [key for key in chosen if key.scope == label]
        self.entries = [it for group in table.scopes[label].names.values() for it in group.values()]
        self.promised = {
            it.key.name for it in self.entries if it.obstacle == "exit" and not it.granted
        }
        self.had_slot = {it.key.name for it in self.entries if it.granted and it.key not in granted}
        self.newcomers = {key.name for key in granted if key.scope == label} - self.had_slot
        # Each waiting name has its best rank. Failed ones take turns, behind all others.
        self.ranks: dict[str, float] = {}
        for turn, (key, rank) in sorted(enumerate(moment.line.items()), key=lambda it: it[1][1]):
            if key.scope == label and (key in facts.line or key in granted):
                self.ranks.setdefault(
                    key.name, _BEHIND_THE_CONFIG + turn if rank == FAILED else rank
                )

    def pool_step(self) -> pool.Step:
        facts, moment, ranks = self.facts, self.moment, self.ranks
        told, restarts, otherwise, batches = list[Key](), list[Key](), list[Key](), []
        for it in moment.effects:
            if type(it) is Refused:
                (told if it.obstacle == "slot" else otherwise).append(it.key)
            elif type(it) is Restarted:
                (restarts if it.outcome == "slot" else otherwise).append(it.key)
            elif type(it) is Report and it.scope == self.label and type(it.event) is RefusedBatch:
                batches.append(tuple(sorted(it.event.refused_servers)))
        if moment.kind == "give_up" and batches:
            told += moment.keys  # Its caller learns of it from the result.
        served = [it.key for it in self.entries if it.granted or it.obstacle == "exit"] + otherwise
        # A promise lapses if it rested on another's, which is then withdrawn.
        lapsed = [key for key in told + restarts if key not in moment.asked]
        waiting = {it.key.name for it in self.entries if it.key in facts.line} - {
            it.key.name for it in self.entries if it.takes_slot
        }
        return pool.Step(
            cap=self.bounds.cap if self.bounds.mode == "enforce" else None,
            in_use=frozenset(map(key_of, filter(facts.is_wanted, self.chosen))),
            claimed=frozenset(
                [it.key.name for it in self.entries if it.granted and facts.is_wanted(it.key)]
            )
            | self.promised,
            ended=frozenset(map(key_of, self.chosen)),
            turned_away=self._names([key for key in moment.asked if key not in served] + lapsed),
            told=self._names(told + restarts),
            batches=tuple(batches),
            refused_restarts=self._names(
                [key for key in restarts if key.name not in self._names(told)]
            ),
            refilled=tuple(
                [(name, ranks[name]) for name in self.newcomers if ranks[name] != URGENT]
            ),
            passed_over=tuple([(name, ranks[name]) for name in sorted(waiting) if name in ranks]),
        )

    def capacity_step(self) -> capacity.Step:
        moment = self.moment
        drained = moment.keys if moment.kind == "timer_fired" or not self.bounds.drain else ()
        evicted = [key for key in self.chosen if key in moment.idle and key not in drained]
        idle = [
            key
            for key in moment.idle
            if key.scope == self.label and (key in evicted or key in self.facts.idle)
        ]
        before = capacity.View(
            limits_of(self.bounds),
            processes=tuple([capacity.Process(key.name, "running", True) for key in idle]),
            line=tuple(
                [
                    name
                    for name, rank in self.ranks.items()
                    if rank == URGENT and name not in self.had_slot
                ]
            ),
            reconnecting=frozenset(
                [it.key.name for it in self.entries if it.granted and it.key not in idle]
            ),
        )
        # A name that is promised a slot has its answer, and waits only for an exit.
        admitted = frozenset(self.newcomers and self.newcomers | self.promised)
        return capacity.Step(before, admitted, tuple(dict.fromkeys(key.name for key in evicted)))

    def _names(self, keys: list[Key]) -> tuple[str, ...]:
        return tuple(sorted({key.name for key in keys if key.scope == self.label})) if keys else ()
