"""`mcpslots servers`: what the config files define. It starts nothing."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from mcpslots.budget.slots import McpBudget
from mcpslots.cli.options import budget_options, config_options, servers_from, settings_from
from mcpslots.config.redaction import printable
from mcpslots.config.server import ServerConfig
from mcpslots.config.settings import BudgetSettings

_WIDEST_ALIGNED_NAME = 40


@click.command()
@config_options
@budget_options
@click.option("--json", "as_json", is_flag=True, help="Print the list as a JSON array.")
def servers(
    config_paths: tuple[Path, ...],
    dialect: str | None,
    workspace: Path,
    budget: str | None,
    mode: str | None,
    as_json: bool,
) -> None:
    """List the servers in config files, and which would get a slot. Starts nothing."""
    settings = settings_from(budget, mode)
    configs = servers_from(config_paths, dialect, workspace, to_serve=False)
    slots = _slots(configs, settings)
    if as_json:
        click.echo(json.dumps([_describe(server, slots) for server in configs], indent=2))
    elif configs:
        _print_table(configs, slots)
        if slots is not None:
            click.echo(f"\n{_summary(slots, settings)}")


def _slots(configs: Sequence[ServerConfig], settings: BudgetSettings) -> dict[str, bool] | None:
    """Whether each server that can start gets a slot in a first discovery. None without a cap."""
    if settings.client_budget is None or settings.mode == "off":
        return None
    budget = McpBudget(client_budget=settings.client_budget, mode=settings.mode)
    wanted = (server.name for server in configs if server.enabled and not server.problem)
    return {name: budget.try_reserve(name) != "refused" for name in wanted}


def _describe(server: ServerConfig, slots: dict[str, bool] | None) -> dict[str, object]:
    row: dict[str, object] = {
        "name": server.name,
        "transport": server.transport,
        "enabled": server.enabled,
    }
    if server.problem:
        row["problem"] = server.problem
    if server.ignored_keys:
        row["ignoredKeys"] = server.ignored_keys
    if slots is not None:
        row["slot"] = slots.get(server.name, False)
    return row


def _print_table(configs: Sequence[ServerConfig], slots: dict[str, bool] | None) -> None:
    rows = [("SERVER", "TRANSPORT", "STATE")]
    rows += [(printable(each.name), each.transport, _state(each, slots)) for each in configs]
    width = min(max(len(name) for name, _, _ in rows), _WIDEST_ALIGNED_NAME)
    for name, transport, state in rows:
        line = f"{name:{width}}  {transport:9}  {state}"
        click.echo(line.encode(sys.stdout.encoding, "backslashreplace"))


def _state(server: ServerConfig, slots: dict[str, bool] | None) -> str:
    if not server.enabled:
        return "disabled"
    if server.problem:
        return f"cannot start: {server.problem}"
    state = "enabled"
    if slots is not None:
        state = "gets a slot" if slots[server.name] else "refused: no slot left"
    ignored = ", ".join(server.ignored_keys)
    return f"{state}; not applied: {ignored}" if ignored else state


def _summary(slots: dict[str, bool], settings: BudgetSettings) -> str:
    taken = sum(slots.values())
    summary = f"{taken} of {settings.client_budget} slots"
    if not settings.pooling:
        summary += " in each session"
    if settings.mode == "warn":
        return f"{summary}. Mode warn refuses nothing; --mcp-budget-mode enforce does."
    return f"{summary}, {len(slots) - taken} refused."
