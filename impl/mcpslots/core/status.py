"""What the hub tells its users about itself. None of it holds a secret."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from mcpslots.core.definition import Definition
from mcpslots.core.failure import Failure
from mcpslots.core.scheduler.effects import WORKSPACE, Key
from mcpslots.core.scheduler.entry import Entry, Scope
from mcpslots.core.state import Instance, State
from mcpslots_spec.vocabulary import MCP_BUDGET_WARN_FRACTION, Mode, Transport

Connection: TypeAlias = Literal["connected", "connecting", "disconnected"]
Discovery: TypeAlias = Literal["not_started", "in_progress", "completed"]


@dataclass(frozen=True, slots=True)
class EntrySnapshot:
    index: int
    refs: int  # sessions
    status: Connection
    pid: int | None


@dataclass(frozen=True, slots=True)
class ServerSnapshot:
    name: str
    transport: Transport
    enabled: bool
    status: Connection
    refused: bool
    failure: Failure | None  # why it cannot start, or its latest failure since it last started
    entries: tuple[EntrySnapshot, ...]

    @property
    def error(self) -> str | None:
        return None if self.failure is None else str(self.failure)


@dataclass(frozen=True, slots=True)
class BudgetSnapshot:
    scope: Literal["workspace", "session"]
    session_id: str | None
    mode: Mode
    budget: int | None
    live_count: int
    reserved_slots: tuple[str, ...]
    refused: tuple[str, ...]

    @property
    def reserved_count(self) -> int:
        return len(self.reserved_slots)

    @property
    def is_nearly_full(self) -> bool:
        return (
            self.budget is not None
            and self.reserved_count >= MCP_BUDGET_WARN_FRACTION * self.budget
        )


@dataclass(frozen=True, slots=True)
class Snapshot:
    mode: Mode
    client_budget: int | None
    discovery: Discovery
    client_count: int  # connected names
    subprocess_count: int
    session_count: int
    servers: tuple[ServerSnapshot, ...]  # in config order
    budgets: tuple[BudgetSnapshot, ...]  # none in mode "off"


def snapshot(state: State, pids: dict[Key, int]) -> Snapshot:
    table = state.scheduler.table
    by_name: dict[str, list[Instance]] = {}
    for instance in state.instances.values():
        by_name.setdefault(instance.key.name, []).append(instance)
    refused = {name for scope in table.scopes.values() for name in scope.refused_names}
    servers = tuple(
        _server(state, definition, by_name.get(name, []), name in refused, pids)
        for name, definition in state.known_definitions().items()
    )
    discovery: Discovery = "completed" if state.has_discovered else "not_started"
    if any(
        instance.is_discovering and instance.discoverers for instance in state.instances.values()
    ):
        discovery = "in_progress"
    budgets = (_budget(state, label, scope) for label, scope in table.scopes.items())
    return Snapshot(
        mode=table.limits.mode,
        client_budget=table.limits.cap,
        discovery=discovery,
        client_count=sum(server.status == "connected" for server in servers),
        subprocess_count=len(pids),
        session_count=sum(not session.is_resting for session in state.sessions.values()),
        servers=servers,
        budgets=() if table.limits.mode == "off" else tuple(filter(None, budgets)),
    )


def _server(
    state: State,
    definition: Definition,
    instances: list[Instance],
    is_refused: bool,
    pids: dict[Key, int],
) -> ServerSnapshot:
    config = definition.config
    pairs = [(it, entry) for it in instances if (entry := state.scheduler.table.get(it.key))]
    entries = tuple(
        EntrySnapshot(entry.index, len(_sessions(state, it)), _connection(entry), pids.get(it.key))
        for it, entry in pairs
        if entry.takes_slot
    )
    connections = {_connection(entry) for _, entry in pairs}
    status: Connection = "connecting" if "connecting" in connections else "disconnected"
    failure = state.failures.get(config.name)
    if config.enabled and definition.obstacle:
        failure = Failure(definition.obstacle)
    return ServerSnapshot(
        name=config.name,
        transport=config.transport,
        enabled=config.enabled,
        status="connected" if "connected" in connections else status,
        refused=is_refused and not entries,
        failure=failure,
        entries=entries,
    )


def _sessions(state: State, instance: Instance) -> set[str]:
    return {*instance.discoverers, *(state.clients[id].session for id in instance.clients)}


def _connection(entry: Entry) -> Connection:
    if entry.process == "running":
        return "connected"
    is_giving_up = entry.process == "failed" and entry.reconnects is None
    is_coming = entry.obstacle == "exit" or (entry.granted and not is_giving_up)
    return "connecting" if is_coming else "disconnected"


def _budget(state: State, label: str, scope: Scope) -> BudgetSnapshot | None:
    session = state.sessions.get(label)
    if label != WORKSPACE and (session is None or session.is_resting):
        return None
    return BudgetSnapshot(
        scope="workspace" if session is None else "session",
        session_id=session.label if session else None,
        mode=scope.budget.mode,
        budget=scope.budget.client_budget,
        live_count=scope.connected_count,
        reserved_slots=tuple(sorted(scope.budget.reserved_slots)),
        refused=scope.refused_names,
    )
