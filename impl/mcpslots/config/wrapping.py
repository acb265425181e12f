"""Recognising the entries that run mcpslots itself."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from mcpslots.config.errors import ServerProblem

PROGRAM = "mcpslots"
# How `setup` wraps a command that holds its arguments in the same string.
WRAPPED_LINE = re.compile(rf"(?P<program>/(?:\S*/)?{PROGRAM}) run --name \S+ -- (?=.)")

_LAUNCHERS = ("uvx", "uv", "pipx")


def own_arguments(words: Sequence[str]) -> Sequence[str]:
    """The arguments that a command line gives to mcpslots. Empty if it runs something else."""
    reach = words if words and PurePath(words[0]).name in _LAUNCHERS else words[:1]
    for index, word in enumerate(reach):
        is_ours = PurePath(word).name.partition("@")[0] == PROGRAM
        if is_ours and words[index + 1 : index + 2] in (["run"], ["connect"]):
            return words[index + 1 :]
    return []


def unwrapped(words: list[str]) -> list[str]:
    """The server's own command line, without any `mcpslots run` before it."""
    while True:
        match own_arguments(words):
            case ["run", "--name", _, *rest]:
                pass
            case ["run", option, *rest] if option.startswith("--name="):
                pass
            case ["run", *rest]:
                pass
            case _:
                return words
        words = rest[1:] if rest[:1] == ["--"] else rest
        if not words:
            raise ServerProblem("it runs `mcpslots run` with no command")


def connects_to(words: list[str], name: str, workspace: Path) -> bool:
    """Whether a command line is `mcpslots connect` to that server of that workspace."""
    match [word for word in own_arguments(words) if word != "--"]:
        case ["connect", server]:
            return server == name
        case ["connect", "--workspace", folder, server]:
            return server == name and (workspace / folder).resolve() == workspace
    return False
