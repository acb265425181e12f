"""A snapshot for the terminal. What comes from a config or a server is never taken as markup."""

from collections.abc import Iterator
from typing import Final

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from mcpslots.config.redaction import printable
from mcpslots.daemon.wire import BudgetCell, ServerCell, WorkspaceSnapshot
from mcpslots_spec.vocabulary import MCP_BUDGET_REARM_FRACTION, MCP_BUDGET_WARN_FRACTION

_GAUGE_WIDTH: Final = 48  # both thresholds fall on a cell's edge
_MOST_GAUGES: Final = 5
_COLOURS: Final = {"error": "red", "warning": "yellow", "ok": "green", "disabled": "dim"}


def render(url: str, snapshot: WorkspaceSnapshot) -> RenderableType:
    counts = (
        f"sessions {snapshot.get('sessionCount', '?')}, "
        f"servers connected {snapshot['clientCount']}, "
        f"processes {snapshot.get('subprocessCount', '?')}"
    )
    parts: list[RenderableType] = [
        Text.assemble((printable(snapshot["workspaceCwd"]), "bold"), f" at {url}"),
        Text(counts),
        Text(),
        *_budgets(snapshot),
        Text(),
        _servers(snapshot["servers"]),
    ]
    if advice := list(_advice(snapshot)):
        parts += Text(), *advice
    return Group(*parts)


def _budgets(snapshot: WorkspaceSnapshot) -> Iterator[Text]:
    mode, cap = snapshot["budgetMode"], snapshot.get("clientBudget")
    if mode == "off":
        remedy = "--mcp-client-budget N" if cap is None else "--mcp-budget-mode warn or enforce"
        yield Text(f"The budget is off. To count slots, start the daemon with {remedy}.")
    elif cap is None:
        yield Text(f"Mode {mode} has no cap. To set one, use --mcp-client-budget N.")
    elif not snapshot["budgets"]:
        yield Text(f"Each session has a cap of {cap}, in mode {mode}. None is open.")
    else:
        cells = sorted(snapshot["budgets"], key=_held, reverse=True)
        for cell in cells[:_MOST_GAUGES]:
            yield from _gauge(cell, cap)
        yield _thresholds()
        if len(cells) > _MOST_GAUGES:
            yield Text(f"Only the fullest {_MOST_GAUGES} of {len(cells)} budgets are shown.")


def _held(cell: BudgetCell) -> int:
    return cell.get("reservedCount", cell["liveCount"])


def _gauge(cell: BudgetCell, cap: int) -> Iterator[Text]:
    held = _held(cell)
    if cell["scope"] == "session":
        yield Text(f"session {printable(cell.get('sessionId', ''))}")
    # Rounded down, so that the bar reaches a mark only when the count does.
    filled = min(_GAUGE_WIDTH, max(held * _GAUGE_WIDTH // cap, held > 0))
    yield Text.assemble(
        ("█" * filled, _COLOURS[cell["status"]]),
        ("░" * (_GAUGE_WIDTH - filled), "dim"),
        (f" {held} of {cap} slots", "bold"),
        f", {cell['mode']}",
    )


def _thresholds() -> Text:
    line = ""
    for fraction, label in (
        (MCP_BUDGET_REARM_FRACTION, "re-arm"),
        (MCP_BUDGET_WARN_FRACTION, "warn"),
    ):
        line = line.ljust(int(_GAUGE_WIDTH * fraction) - 1) + f"^ {label} {100 * fraction:g}%"
    return Text(line, "dim")


def _servers(servers: list[ServerCell]) -> RenderableType:
    if not servers:
        return Text("The config has no servers.")
    table = Table(box=None, pad_edge=False)
    for heading in ("server", "state", "transport", "sessions", "processes"):
        table.add_column(heading, overflow="fold")
    for server in servers:
        entries = server.get("entrySummary", [])
        pids = [str(entry["pid"]) for entry in entries if "pid" in entry]
        listed = f" (pid {', '.join(pids)})" if 0 < len(pids) <= 3 else ""
        state = _state(server)
        table.add_row(
            Text(printable(server["name"])),
            Text(state, "dim" if state == "stopped" else _COLOURS[server["status"]]),
            Text(server["transport"]),
            Text(str(sum(entry["refs"] for entry in entries))),
            Text(f"{len(pids)}{listed}"),
        )
    return table


def _state(server: ServerCell) -> str:
    if server["disabled"]:
        return "off"
    if server.get("disabledReason") == "budget":
        return "refused"
    if server["mcpStatus"] == "disconnected":
        return "failed" if "error" in server else "stopped"
    if server["mcpStatus"] == "connected":
        in_use = any(entry["refs"] for entry in server.get("entrySummary", []))
        return "connected" if in_use else "idle"
    return "connecting"


def _advice(snapshot: WorkspaceSnapshot) -> Iterator[Text]:
    servers = snapshot["servers"]
    if refused := [printable(server["name"]) for server in servers if _state(server) == "refused"]:
        yield Text.assemble(("Refused: ", "bold red"), ", ".join(refused))
    for hint in dict.fromkeys(cell["hint"] for cell in snapshot["budgets"] if "hint" in cell):
        yield Text(printable(hint))
    failed = [server for server in servers if "error" in server]
    for server in failed:
        cause = "\n  ".join(map(printable, [server["error"], *server.get("stderr", [])]))
        yield Text.assemble((f"{printable(server['name'])}: ", "bold red"), cause)
    if failed:
        yield Text("After a change to the config or its variables, start the daemon again.")
