"""Checks the properties after every turn of the clock in which anything that they read changed."""

from collections import Counter
from collections.abc import Callable
from typing import Final

from mcpslots_check.chaos.capacity import CapacityJudge
from mcpslots_check.chaos.causes import has_cause
from mcpslots_check.chaos.clients import Client
from mcpslots_check.chaos.stage import Stage
from mcpslots_check.explore.world import Violation, claim, require
from mcpslots_check.isolation import observer
from mcpslots_check.pool.properties import BUDGET_CALLS
from mcpslots_check.pool.words import view_words
from mcpslots_spec import isolation, pool

EQUAL: Final = claim("isolation", isolation.replies_equal_the_models).id
_INSTANT: Final = 1e-7
TABLE_PROPERTIES: Final = (
    pool.slots_match_entries,
    pool.processes_within_cap,
    pool.processes_have_entries,
)


class Judge:
    def __init__(self, stage: Stage) -> None:
        self.on_change: Callable[[], object] | None = None  # for further checks
        self._stage, self._scene = stage, stage.scene
        self._capacity = CapacityJudge(stage)
        self._budgets = stage.budgets
        self._is_line_due = False
        stage.clock.after_turn = self.check

    def check(self) -> None:
        scene, servers = self._scene, self._stage.servers.values()
        has_calls = self._budgets.has_calls
        if not scene.has_changed and not has_calls:
            return
        scene.has_changed = False
        if scene.violation is not None:
            raise scene.violation
        taken = len(self._budgets.slots)
        admitted = self._budgets.follow() if has_calls else []
        slots = self._budgets.slots
        self._capacity.follow_cap(taken, has_admitted=bool(admitted))
        for client in self._stage.clients.values():
            if client.has_news:
                self._check_client(client, max(taken, len(slots)))
        born = [life for server in servers for life in server.born]
        stopped = [life for server in servers for life in server.stopped]
        if has_calls or born or stopped:
            for server in servers:
                server.born, server.stopped = [], []
            require("pool", TABLE_PROPERTIES, self.pool_view(), view_words)
        if born:
            self._capacity.check_limits(born)
        if stopped:
            self._capacity.check_evictions(stopped)
        if admitted:
            self._capacity.check_admissions(admitted, slots)
        if not self._is_line_due and self._capacity.has_line(slots):
            # The end of a remote connection may show only in a later turn of the same instant.
            self._is_line_due = True
            scene.clock.call_later(_INSTANT, self._check_line)
        if self.on_change is not None:
            self.on_change()

    def check_events(self) -> None:
        """Check that each API session got exactly the events of the time when it was open."""
        stage = self._stage
        for number, session in enumerate(
            stage.api.sessions if stage.plan.settings.pooling else (), 1
        ):
            last = session.last
            if last is not None and session.is_ended_by_stop:
                last = max(last, session.first + len(session.events))
            sent = stage.budgets.events[session.first : last]
            expected = [{**event.to_wire(), "kind": None, "scope": "workspace"} for event in sent]
            actual = [{**event.data, "kind": None} for _, event in session.events]
            if actual != (expected[: len(actual)] if session.is_cut_short else expected):
                text = f"API session {number} got the events {actual}, and not {expected}."
                raise Violation([BUDGET_CALLS.id], text)

    def pool_view(self, *, at_rest: bool = False) -> pool.View:
        """The daemon's own entries and the simulated processes, for the pool's properties."""
        stage, numbers = self._stage, Counter[tuple[str, str]]()

        def key(kind: str, name: str) -> pool.Key:
            numbers[kind, name] += 1
            return pool.Key(name, f"#{numbers[kind, name]}")

        limits, scopes = stage.plan.limits, stage.service.runtime.state.scheduler.table.scopes
        entries = [
            pool.Entry(key("entry", name), refs=0)
            for scope in scopes.values()
            for name, group in scope.names.items()
            for entry in group.values()
            if entry.takes_slot
        ]
        is_pooling = stage.plan.settings.pooling
        return pool.View(
            limits.mode if is_pooling else "off",
            self._capacity.limits.cap or limits.cap,
            slots=self._budgets.slots,
            entries=tuple(entries),
            processes=tuple([key("process", it.server.name) for it in stage.lives if it.is_alive]),
            at_rest=at_rest,
        )

    def _check_line(self) -> None:
        self._is_line_due = False
        self._capacity.check_waiting(self._budgets.slots)

    def _check_client(self, client: Client, slots: int) -> None:
        client.has_news = False
        for error in client.errors:
            if not has_cause(self._stage, client, error, slots):
                text = (
                    f"Nothing that has happened explains the error of {client.name}: {error.text}"
                )
                raise Violation([EQUAL], text)
            if error.call is not None:
                error.call.may_fail = True
        client.errors.clear()
        observer.check(client.model, is_at_rest=False)
