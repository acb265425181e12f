"""Checks the properties that the audit checks from outside.

They need a *forecast*, which is the specification's account of what must happen. A forecast knows
only sessions of upstream's API, and needs the daemon to come to rest between two steps. So some
rounds have no MCP clients, and go step by step.
"""

from collections.abc import Iterable
from functools import partial
from itertools import groupby
from typing import Any, Final, cast

from mcpslots_check.audit.evidence import checks_of
from mcpslots_check.chaos.judge import Judge
from mcpslots_check.chaos.plan import FAULTS, Action
from mcpslots_check.chaos.stage import Stage
from mcpslots_check.explore.world import Violation
from mcpslots_spec import daemon, scenario
from mcpslots_spec.view import Process, Snapshot, View

PROPERTIES: Final = tuple(
    it for it in (*daemon.PROPERTIES, *daemon.ADVICE) if it.name != "leaks/sigkill"
)
_NEED_NO_FORECAST: Final = ("snapshot/connected", "snapshot/counts")
_PATIENCE: Final = 200.0  # seconds, for a step to come to rest


def play(stage: Stage, judge: Judge) -> None:
    forecast, api, clock = _forecast(stage), stage.api, stage.clock
    judge.on_change = lambda: _require(_broken(_view(stage, forecast, None), "always"))
    for _, group in groupby(stage.plan.actions, lambda action: action.time):
        actions = list(group)
        steps = [cast(Any, it) for it in actions if it.verb not in FAULTS]
        if steps:
            forecast.advance(tuple(scenario.Action(it.verb, it.subject) for it in steps))
            api.step, api.refused_restarts = len(forecast.steps), []
        closing = [
            it for it, due in zip(api.sessions, forecast.sessions, strict=False) if not due.is_open
        ]
        for action in actions:
            deed = partial(_act, stage, action)
            clock.call_later(0, stage.scene.do, str(action), deed)
        # The forecast closes sessions before it opens any.
        for session in [it for it in closing if it in api.open]:
            api.close_session(session, len(stage.budgets.events))
            judge.check()
        clock.run(0)
        _come_to_rest(stage, forecast)
    judge.on_change = None


def check_snapshot(stage: Stage) -> None:
    """In any round, the snapshot of a daemon at rest agrees with the process table."""
    forecast, lives = _forecast(stage), stage.lives
    is_at_rest = all(
        it.stopped is None and it.ready < stage.clock.time and it.is_alive for it in lives
    )
    is_local = all(life.server.plan.transport == "stdio" for life in lives)
    limits, slots = stage.plan.limits, len(stage.budgets.slots)
    is_plain = limits.memory is None and (limits.mode != "enforce" or slots <= (limits.cap or 0))
    if is_at_rest and is_local and is_plain and stage.plan.settings.pooling:
        stage.api.refused_restarts = []
        view = _view(stage, forecast, stage.api.snapshot(), with_events=False)
        _require(it for it in _broken(view, "at_rest") if it[0].name in _NEED_NO_FORECAST)


def _act(stage: Stage, action: Action) -> None:
    if action.verb not in ("close", "close-newest", "drain"):
        stage.act(action)


def _come_to_rest(stage: Stage, forecast: scenario.Forecast) -> None:
    """Let time pass until every property holds.

    A failing server starts and stops again and again. So, as in the audit, a property counts as
    broken only if it was false each time that it was checked.
    """
    api, clock, began = stage.api, stage.clock, stage.clock.time
    clock.run(_PATIENCE, lambda: not any(server.restarts for server in stage.servers.values()))
    never_true = set(PROPERTIES)
    while True:
        clock.run(0.3 + (clock.time - began) / 8)
        view = _view(stage, forecast, None if stage.scene.is_ending else api.snapshot())
        _require(_broken(view, "always"))
        broken = _broken(view, "at_rest")
        never_true &= {prop for prop, _ in broken}
        if not broken or clock.time - began > _PATIENCE:
            _require(it for it in broken if it[0] in never_true)
            return
        if len(set(view.running)) < forecast.cap:
            # A slot may have come free since a restart was refused.
            names, api.refused_restarts = api.refused_restarts, []
            for name in names:
                forecast.repeat_restart(name)
                clock.call_later(0, api.restart, stage.servers[name])


def _forecast(stage: Stage) -> scenario.Forecast:
    limits, servers = stage.plan.limits, tuple((it.name, it.kind) for it in stage.plan.servers)
    return scenario.Forecast(scenario.Scenario(limits.mode, limits.cap or 1, servers, ()))


def _view(
    stage: Stage, forecast: scenario.Forecast, snapshot: Snapshot | None, with_events: bool = True
) -> View:
    now, sessions = stage.clock.time, stage.api.sessions if with_events else []
    processes = [
        Process(server.name, life.beside, life.ready <= now, life.is_alive)
        for server in stage.servers.values()
        for life in server.history
    ]
    events = [session.events for session in sessions]
    events += [[]] * (len(forecast.sessions) - len(events))
    is_left = stage.scene.is_ending and not stage.has_stopped
    return View(forecast, processes, events, snapshot, stage.api.refused_restarts, is_left)


def _broken(view: View, part: str) -> list[tuple[daemon.Property, View]]:
    return [(it, view) for it in PROPERTIES if it.applies(view) and not getattr(it, part)(view)]


def _require(broken: Iterable[tuple[daemon.Property, View]]) -> None:
    if found := list(broken):
        checks = checks_of(*found[0], is_broken=True)
        text = "\n".join(
            f"{it.subject}: expected {it.expected}\nactual: {it.actual}" for it in checks
        )
        raise Violation([f"daemon/{prop.name}" for prop, _ in found], text)
