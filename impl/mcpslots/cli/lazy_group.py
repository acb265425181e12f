"""A command group that imports a command only when it runs, so that each starts quickly."""

import io
import os
import sys
from importlib import import_module
from typing import Any

import click


def current_folder() -> str | None:
    """Return None if it has been deleted."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


class LazyGroup(click.Group):
    """The command NAME is the attribute NAME of the module `package.NAME`."""

    def __init__(self, *args: Any, package: str, names: list[str], **kwargs: Any) -> None:
        super().__init__(*args, context_settings={"help_option_names": ["-h", "--help"]}, **kwargs)
        self._package = package
        self._names = names

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # names need not fit the terminal
        try:
            return super().invoke(ctx)
        except FileNotFoundError:
            if current_folder() is not None:
                raise
            raise click.ClickException("this folder has been deleted; change to another") from None

    def list_commands(self, ctx: click.Context) -> list[str]:
        return self._names

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._names:
            return None
        command: click.Command = getattr(import_module(f"{self._package}.{cmd_name}"), cmd_name)
        # The list of commands shows the whole first sentence, which click would cut short.
        command.short_help = command.get_short_help_str(limit=200)
        return command
