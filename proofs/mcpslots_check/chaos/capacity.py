"""Checks the process table and the clients' waiting calls against the capacity model.

From outside, it is not always certain whether a server is idle, or since when a call has needed a
slot. The daemon gets the benefit of every such doubt, so whatever is reported has really happened.
"""

from collections.abc import Collection
from math import inf
from typing import Final

from mcpslots.core import roots
from mcpslots_check.chaos.local import LocalLife
from mcpslots_check.chaos.servers import Life, Server
from mcpslots_check.chaos.stage import Stage
from mcpslots_check.explore.world import require
from mcpslots_check.pool.words import view_words
from mcpslots_spec import capacity, pool

_ROUNDING: Final = 1e-6
_TIME_TO_MEASURE: Final = 1.0
_TIME_FOR_ROOTS: Final = roots.TIME_TO_ASK + roots.TIME_TO_SETTLE + 0.2


class CapacityJudge:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._clock, limits = stage, stage.clock, stage.plan.limits
        self._is_pooling = stage.plan.settings.pooling
        cap = limits.cap if self._is_pooling and limits.mode == "enforce" else None
        self.limits = capacity.Limits(
            limits.mode, cap, limits.processes, limits.starts, limits.memory
        )
        self._sizes: dict[Life, int] = {}
        self._is_over_cap = False

    def follow_cap(self, taken: int, *, has_admitted: bool) -> None:
        """Names keep their slots when the cap is lowered, but no further name gets one."""
        cap = self._stage.plan.limits.cap
        if cap is not None and self.limits.cap is not None:
            self._is_over_cap = taken > cap
            if (allowed := cap if has_admitted else max(cap, taken)) != self.limits.cap:
                self.limits = self.limits._replace(cap=allowed)

    def check_limits(self, born: list[Life]) -> None:
        """Check the limits after a start. Remote servers count only against the cap."""
        self._sizes |= {life: self._known_size(life) for life in born}
        lives = self._stage.lives
        local = [self._process(life) for life in lives if isinstance(life, LocalLife)]
        names = [capacity.Process(name, "running") for name in {it.server.name: 0 for it in lives}]
        for processes in (local, names):
            view = capacity.View(self.limits, tuple(processes))
            require("capacity", [capacity.limits_hold], view, view_words)

    def has_line(self, slots: Collection[str]) -> bool:
        waiting = (it.plan.server for it in self._stage.clients.values() if it.open)
        return self.limits.cap is not None and any(name not in slots for name in waiting)

    def check_waiting(self, slots: Collection[str]) -> None:
        if len(slots) <= (self._stage.plan.limits.cap or 0) and (line := self._line(slots)):
            processes = [
                self._process(life, self._idle_since(server) < inf)
                for server in self._stage.servers.values()
                for life in server.lives
            ]
            between = frozenset(slots) - {process.name for process in processes}
            view = capacity.View(self.limits, tuple(processes), tuple(line), between)
            require("capacity", [capacity.no_wait_beside_idle], view, view_words)
            calls = frozenset(pool.Claim("a client", pool.Key(name)) for name in line)
            waits = pool.View("enforce", self._stage.plan.limits.cap, frozenset(slots), calls=calls)
            require("pool", [pool.no_slot_wasted], waits, view_words)

    def check_admissions(self, admitted: list[str], slots: Collection[str]) -> None:
        if self.limits.cap is not None and (line := self._line([*slots, *admitted])):
            line = {name: self._wanted_since(self._stage.servers[name]) for name in admitted} | line
            before = capacity.View(self.limits, (), tuple(sorted(line, key=line.__getitem__)))
            step = capacity.Step(before, frozenset(admitted))
            require("capacity", [capacity.first_come_first_served], step, view_words)

    def check_evictions(self, stopped: list[Life]) -> None:
        """Check that the longest idle servers gave way.

        A server counts as evicted if all its processes stop while it is idle, and before its time.
        """
        stage, settings = self._stage, self._stage.plan.settings
        if self.limits.memory is not None or not self._is_pooling or stage.scene.is_ending:
            return
        if self._is_over_cap:
            return
        used: dict[str, float] = {}
        for life in stopped:
            server = life.server
            is_early = self._clock.time < life.used + min(settings.drain, settings.idle) - _ROUNDING
            has_rested = any(client.has_timed_out for client in server.clients.values())
            is_idle = self._idle_since(server, [it for it in stopped if it.server is server]) < inf
            if is_early and is_idle and not (server.serving or has_rested or life.is_outdated):
                used[server.name] = max(life.used, used.get(server.name, 0))
        if not used:
            return
        others = [server for server in stage.servers.values() if server.name not in used]
        line = [it.name for it in others if self.limits.cap and self._may_be_wanted(it)]
        if len(line) > len(used):
            # A remote server may have given way too, which shows only in a later turn.
            others = [it for it in others if it.plan.transport == "stdio"]
        since = used | {it.name: time for it in others if (time := self._idle_since(it)) < inf}
        order = sorted(since, key=since.__getitem__)
        processes = tuple(capacity.Process(name, "running", is_idle=True) for name in order)
        before = capacity.View(self.limits, processes, tuple(line))
        step = capacity.Step(before, evicted=tuple(name for name in order if name in used))
        require("capacity", [capacity.longest_idle_gives_way], step, view_words)

    def _process(self, life: Life, is_idle: bool = False) -> capacity.Process:
        now, is_up = self._clock.time, life.stopped is None
        return capacity.Process(
            life.server.name,
            "stopping" if not is_up else "starting" if life.ready > now else "running",
            is_idle and is_up,
            self._sizes.get(life, 0),
            now - life.born >= self._stage.plan.limits.slow_start - _ROUNDING,
        )

    def _known_size(self, life: Life) -> int:
        """The memory that the daemon must expect a new process to take, or 0 if it may not know.

        A process that replaces one of unknown size takes over that one's share of the memory.
        """
        if self.limits.memory is None:
            return 0
        # What the last daemon knew may never have been saved.
        since = self._stage.scene.replaced_at
        alike = (
            it for it in life.server.history if it.edition == life.edition and it.born >= since
        )
        earlier = [it for it in alike if it is not life]
        is_measured = any(
            it.ready + _TIME_TO_MEASURE < min(it.stopped or inf, life.born) and not it.is_doomed
            for it in earlier
        )
        may_replace = any(
            (it.is_doomed or not it.owners or (self._stage.api.open and it.ended == life.born))
            and it.stopped is not None
            and not self._sizes.get(it)
            for it in earlier
        )
        return life.server.plan.size if is_measured and not may_replace else 0

    def _may_be_wanted(self, server: Server) -> bool:
        now = self._clock.time
        return (
            bool(self._stage.api.open or server.restarts)
            or now in (self._stage.api.closed_at, server.active_at)
            or any(it.may_want_server or it.active_at >= now for it in server.clients.values())
        )

    def _idle_since(self, server: Server, lives: list[Life] | None = None) -> float:
        """The latest time at which the server may have become idle, or inf if it may be busy."""
        lives, plan = lives or server.serving, server.plan
        # On a server that is never shared, or has not listed its tools, a read counts as a write.
        is_doubtful = plan.shared is False or any(
            it.is_doomed or it.is_impaired or it.is_outdated or not it.model.era or it.ready == inf
            for it in lives
        )
        if not lives or is_doubtful or self._may_be_wanted(server):
            return inf
        times = [it.active_at for it in server.clients.values()]
        latest = max(server.active_at, self._stage.api.closed_at, *times)
        latest += _TIME_FOR_ROOTS * plan.traits.asks_roots
        return latest if latest < self._clock.time else inf

    def _line(self, slots: Collection[str]) -> dict[str, float]:
        """The names that surely wait for a slot, with the latest time at which each began to."""
        line: dict[str, float] = {}
        for client in self._stage.clients.values():
            if client.is_gone and client.plan.profile.roots:
                continue  # Its calls may wait for roots that it can no longer name.
            if client.open and (name := client.plan.server) not in slots:
                server, sent = self._stage.servers[name], next(iter(client.open.values()))
                # A changed entry is another server, for which the call queues anew.
                since = max([sent, server.changed_at, *(it.ended for it in server.history)])
                since += _TIME_FOR_ROOTS * bool(client.plan.profile.roots)
                if since <= self._clock.time:
                    line[name] = min(since, line.get(name, inf))
        return dict(sorted(line.items(), key=lambda item: item[1]))

    def _wanted_since(self, server: Server) -> float:
        """The earliest time since which the name may have stood in line without a break."""
        api, now = self._stage.api, self._clock.time
        spans = [
            (it.wanted_since, now if it.may_want_server else it.active_at)
            for it in server.clients.values()
        ]
        spans.append((api.opened_at, now if api.open else api.closed_at))
        spans.append((server.restarted_at, now if server.restarts else server.active_at))
        since = now
        for start, end in sorted(spans, reverse=True):
            since = min(start, since) if end >= since else since
        return since
