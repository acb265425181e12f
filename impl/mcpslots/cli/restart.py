"""`mcpslots restart`."""

from typing import Final

import click

from mcpslots.cli.daemons import ask, daemon_options
from mcpslots.config.redaction import printable

_REASONS: Final = {
    "disabled": "it is switched off in its config",
    "budget_would_exceed": "there is no room for it under the limits",
    "not_running": "it is not running",
}


@click.command()
@daemon_options
@click.argument("name")
def restart(workspace: str | None, name: str) -> None:
    """Replace the processes of the server NAME. Its clients stay connected.

    Calls in flight fail. A client for which the server held state is told so by one error.
    """
    answer = ask(workspace, lambda client: client.restart(name), changes=True)
    if answer.get("skipped"):
        raise click.ClickException(f"{name!r} was not restarted: {_REASONS[answer['reason']]}")
    entries = answer.get("entries", [])
    if failures := [entry["reason"] for entry in entries if not entry["restarted"]]:
        text = f"{len(failures)} of the {len(entries)} processes of {name!r} did not start again"
        raise click.ClickException(printable(f"{text}: {failures[0]}"))
    click.echo(f"Restarted {name!r}.")
