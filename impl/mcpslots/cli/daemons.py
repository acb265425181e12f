"""How a command that looks at a running daemon, or acts on it, chooses that daemon."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Final, TypeVar

import click

from mcpslots.config.redaction import printable
from mcpslots.daemon.client import DaemonClient, DaemonError
from mcpslots.daemon.locate import ALL_PROJECTS, LocateError

TIMEOUT_SECONDS: Final = 15

Command = TypeVar("Command", bound=Callable[..., object])
Answer = TypeVar("Answer")


def daemon_options(command: Command) -> Command:
    """Add the options that choose a daemon. They reach the command as its `workspace`."""
    workspace = click.option(
        "--workspace",
        metavar="DIR",
        help="The workspace of a `serve`.  [default: the one around this folder, or else --user]",
    )
    user = click.option(
        "--user",
        "workspace",
        flag_value=ALL_PROJECTS,
        help="The user's daemon, which serves `run` in all projects.",
    )
    return workspace(user(command))


def ask(workspace: str | None, question: Callable[[DaemonClient], Awaitable[Answer]]) -> Answer:
    async def exchange() -> Answer:
        async with DaemonClient.find(workspace, timeout=TIMEOUT_SECONDS) as client:
            return await question(client)

    try:
        return asyncio.run(exchange())
    except (LocateError, DaemonError, OSError) as error:
        raise click.ClickException(printable(str(error))) from None
