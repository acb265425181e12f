"""`mcpslots connect`. Clients wait for it at every start, so it imports little."""

from pathlib import Path

import click

from mcpslots.daemon.locate import LocateError, find_daemon, socket_path
from mcpslots.daemon.shim import ShimError, hand_over


@click.command()
@click.option(
    "--workspace",
    metavar="DIR",
    help="The daemon's workspace.  [default: the nearest around this folder, or the only one]",
)
@click.argument("name")
def connect(workspace: str | None, name: str) -> None:
    """Be the daemon's server NAME, for a client that speaks stdio.

    Put this command in the client's config, in place of the server's own.
    """
    try:
        hand_over(socket_path(Path(find_daemon(workspace).workspace)), name)
    except (LocateError, ShimError) as error:
        raise click.ClickException(str(error)) from None
