"""The options that several commands share, and what they are read into."""

import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import click

from mcpslots.config.dialects import DIALECTS
from mcpslots.config.errors import ConfigError
from mcpslots.config.files import merge_files
from mcpslots.config.locations import find_config_files
from mcpslots.config.redaction import printable
from mcpslots.config.server import ServerConfig
from mcpslots.config.settings import (
    BUDGET_FLAG,
    BUDGET_VARIABLE,
    MODE_FLAG,
    MODE_VARIABLE,
    BudgetSettings,
    SettingError,
    read_settings,
)
from mcpslots.config.wrapping import connects_to

Command = TypeVar("Command", bound=Callable[..., object])

workspace_option = click.option(
    "--workspace",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default=".",
    metavar="DIR",
    help="The workspace's folder.  [default: the current one]",
)


def config_options(command: Command) -> Command:
    config = click.option(
        "--config",
        "config_paths",
        type=click.Path(readable=False, path_type=Path),
        multiple=True,
        metavar="FILE",
        help="A client's config file. Repeat it to merge files; the later one wins by name.",
    )
    dialect = click.option(
        "--dialect",
        type=click.Choice(list(DIALECTS)),
        help="The client that the files were written for.  [default: known from each path]",
    )
    return config(dialect(workspace_option(command)))


def budget_options(command: Command) -> Command:
    budget = click.option(
        BUDGET_FLAG,
        "budget",
        metavar="N",
        help=f"How many servers may run.  [variable: {BUDGET_VARIABLE}]",
    )
    mode = click.option(
        MODE_FLAG,
        "mode",
        metavar="off|warn|enforce",
        help=f"Only enforce refuses; a budget alone means warn.  [variable: {MODE_VARIABLE}]",
    )
    return budget(mode(command))


def servers_from(
    config_paths: Sequence[Path], dialect: str | None, workspace: Path, *, to_serve: bool = True
) -> list[ServerConfig]:
    if not config_paths:
        raise click.ClickException(_advice_without_config(workspace))
    try:
        if to_serve:
            return read_servers(config_paths, dialect, workspace)
        return merge_files(config_paths, dialect, workspace, os.environ)
    except ConfigError as error:
        raise click.ClickException(str(error)) from None


def read_servers(paths: Sequence[Path], dialect: str | None, workspace: Path) -> list[ServerConfig]:
    """Read the servers of the config files. A file with a fault raises ConfigError."""
    servers = merge_files(paths, dialect, workspace, os.environ)
    return [_without_loop(server, workspace) for server in servers]


def settings_from(budget: str | None, mode: str | None) -> BudgetSettings:
    try:
        settings = read_settings(budget, mode)
    except SettingError as error:
        raise click.ClickException(str(error)) from None
    if settings.notice:
        click.echo(settings.notice, err=True)
    return settings


def _without_loop(server: ServerConfig, workspace: Path) -> ServerConfig:
    """Given a file that was written for its clients, a daemon would connect to itself for ever."""
    if connects_to([server.command or "", *server.args], server.name, workspace):
        problem = "it points back at this daemon; give --config the file with the real command"
        return replace(server, problem=problem)
    return server


def _advice_without_config(workspace: Path) -> str:
    """A file in a cloned repository names commands, so none is read unless the user names it."""
    command = ["mcpslots", click.get_current_context().info_name or "serve"]
    if workspace != Path.cwd():
        command += "--workspace", str(workspace)
    found = find_config_files(workspace)
    if not found:
        lines = [
            f"no --config was given, and no client's config file is in {workspace} or your home.",
            f"Name one: {shlex.join(command)} --config FILE",
        ]
    else:
        options = [word for path in found for word in ("--config", str(path))]
        lines = [
            "no --config was given. These config files exist:",
            *(f"  {path}" for path in found),
            "Name those that you trust:",
            f"  {shlex.join(command + options)}",
        ]
    return "\n".join(map(printable, lines))
