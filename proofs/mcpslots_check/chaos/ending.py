"""Ends a round. The faults stop, every request must be answered, and nothing may be left."""

from collections.abc import Callable
from typing import Final

from mcpslots_check.chaos import forecast
from mcpslots_check.chaos.clients import ONE_REPLY, Client
from mcpslots_check.chaos.judge import Judge
from mcpslots_check.chaos.plan import Action
from mcpslots_check.chaos.stage import Stage
from mcpslots_check.explore.world import Violation, claim, require
from mcpslots_check.isolation import observer
from mcpslots_check.pool.words import view_words
from mcpslots_check.verify.job import Property
from mcpslots_spec import pool

RECOVERS: Final = Property(
    "chaos/recovers", "Once the faults stop, every client that is still there is served again."
)
NOTHING_LEFT: Final = claim("pool", pool.nothing_left_behind).id
PATIENCE: Final = 1000.0  # seconds, which is far beyond every time limit of the daemon
_TRIES: Final = 3  # One try may find its session lost, and another may be told of lost state.


def await_next_daemon(stage: Stage) -> None:
    while stage.scene.is_upgrading:
        if not stage.clock.run(PATIENCE, lambda: not stage.scene.is_upgrading):
            raise Violation([NOTHING_LEFT], "The daemon does not stop.")
        stage.clock.run(0)


def recover(stage: Stage) -> None:
    _do(stage, "the faults stop", stage.calm)
    _await_replies(stage)
    _wait(stage, lambda: not any(it.is_out_of_order for it in stage.lives))
    clients = [client for client in stage.clients.values() if not client.is_gone]
    served = [client for client in clients if _is_served(stage, client)]
    stage.clock.run(2)
    subscribed = [it for it in served if it.model.is_subscribed and it.is_listening]
    for server in stage.servers.values():
        if not any(life.is_doomed or life.is_impaired for life in server.serving):
            for client in [it for it in subscribed if it.plan.server == server.name]:
                client.model.record.missed |= {"update"}
                _act(stage, Action(0, "update", server.name))
    stage.clock.run(1)
    _await_replies(stage)
    forecast.check_snapshot(stage)


def empty(stage: Stage, judge: Judge) -> None:
    for client in stage.clients.values():
        _do(stage, f"{client.name} leaves", client.leave)
    for _ in list(stage.api.open):
        _act(stage, Action(0, "close"))
    _do(stage, "time passes", stage.api.hang_up)
    _wait(stage, lambda: not stage.machine.timers and not stage.lives)
    require("pool", [pool.nothing_left_behind], judge.pool_view(at_rest=True), view_words)
    runtime = stage.service.runtime
    state, labels = runtime.state, (it.label for it in runtime.state.sessions.values())
    _require_none(
        {
            "timers": len(stage.machine.timers),
            "connections": len(stage.service.connections),
            "requests to remote servers": sum(len(web.exchanges) for web in stage.machine.webs),
            # The one session for a server's stateless requests is kept, and holds nothing.
            "sessions": sum(not label.startswith("stateless") for label in labels),
            "clients": len(state.clients),
            "instances": sum(not it.lost for it in state.instances.values()),
            "links": len(runtime.links),
        }
    )
    _act(stage, Action(0, "sigterm"))


def stop(stage: Stage, judge: Judge) -> None:
    """Wait for a daemon that has been told to stop, and check that it has left nothing."""
    if not stage.clock.run(PATIENCE, lambda: stage.has_stopped):
        raise Violation([NOTHING_LEFT], "The daemon does not stop.")
    _require_none({"processes": sum(life.is_alive for life in stage.lives)})
    _do(stage, "the daemon has stopped", stage.calm)
    _await_replies(stage)
    _wait(stage, lambda: all(it.stream and it.stream.is_over for it in stage.api.sessions))
    judge.check_events()


def _is_served(stage: Stage, client: Client) -> bool:
    """Whether a read succeeds. A refusal is no violation, since others may hold all the room."""
    for _ in range(_TRIES):
        client.last_error = None
        _act(stage, Action(0, "read", client.name, 0.001))
        _await_replies(stage)
        if client.last_error is None or client.last_error.refusal:
            return client.last_error is None
    raise Violation(
        [RECOVERS.id], f"{client.name} got {_TRIES} errors after the faults had stopped."
    )


def _await_replies(stage: Stage) -> None:
    clients, servers = stage.clients.values(), stage.servers.values()
    if not _wait(stage, lambda: not any(it.is_waiting for it in clients)):
        waiting = {it.name: list(it.open) for it in clients if it.is_waiting}
        raise Violation([ONE_REPLY], f"These requests are never answered: {waiting}")
    if not _wait(stage, lambda: not any(server.restarts for server in servers)):
        raise Violation(
            [claim("pool", pool.requests_are_answered).id], "A restart is never answered."
        )
    for client in clients:
        is_quiet = stage.servers[client.plan.server].active_at < stage.clock.time
        if is_quiet and not client.is_gone and not stage.scene.is_ending:
            observer.check(client.model, is_at_rest=True)


def _wait(stage: Stage, condition: Callable[[], object]) -> bool:
    waited = 0.0
    while not condition() and waited < PATIENCE:
        stage.clock.run(pause := waited / 2 + 0.05)
        waited += pause
    return waited < PATIENCE


def _act(stage: Stage, action: Action) -> None:
    _do(stage, str(action), lambda: stage.act(action))


def _do(stage: Stage, sentence: str, deed: Callable[[], object]) -> None:
    stage.clock.call_later(0, stage.scene.do, sentence, deed)
    stage.clock.run(0)


def _require_none(counts: dict[str, int]) -> None:
    if left := [f"{kind}: {count}" for kind, count in counts.items() if count]:
        raise Violation([NOTHING_LEFT], f"These are left behind: {', '.join(left)}.")
