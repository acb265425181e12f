"""Finding the clients' config files, and the project that a folder belongs to."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from mcpslots.config.dialects import DIALECTS, Dialect


def find_config_files(workspace: Path, home: Path | None = None) -> list[Path]:
    """The usual files that exist. The user's come first, so that the workspace's win a merge."""
    home = Path.home() if home is None else home
    return list(user_files(home, os.environ) | project_files(workspace))


def user_files(home: Path, environ: Mapping[str, str]) -> dict[Path, Dialect]:
    found: dict[Path, Dialect] = {}
    for dialect in DIALECTS.values():
        for pattern in dialect.home_files:
            places = [(home, pattern), moved(pattern, environ)]
            for folder, rest in filter(None, places):
                found |= dict.fromkeys(_existing(folder, rest), dialect)
    return found


def project_files(folder: Path) -> dict[Path, Dialect]:
    return {
        path: dialect
        for dialect in DIALECTS.values()
        for pattern in dialect.workspace_files
        for path in _existing(folder, pattern)
    }


# Variables that move a folder of home, each with the start of the paths that it replaces.
_MOVES = (
    ("XDG_CONFIG_HOME", ".config/", ""),
    ("CLAUDE_CONFIG_DIR", ".claude/", ""),
    ("CLAUDE_CONFIG_DIR", ".claude.json", ".claude.json"),
    ("CODEX_HOME", ".codex/", ""),
    ("GEMINI_CLI_HOME", ".gemini/", ".gemini/"),
    ("QWEN_HOME", ".qwen/", ""),
)


def moved(file: str, environ: Mapping[str, str]) -> tuple[Path, str] | None:
    """The folder to which a variable has moved a file of home, and the file's path below it."""
    for variable, start, replacement in _MOVES:
        if file.startswith(start) and environ.get(variable):
            folder = Path(os.path.expanduser(environ[variable])).absolute()
            return folder, replacement + file.removeprefix(start)
    return None


def in_home(file: str, environ: Mapping[str, str]) -> list[Path]:
    """Where a client looks for a file of home. Empty if `environ` names no home."""
    if place := moved(file, environ):
        return [Path(*place)]
    return [Path(environ["HOME"], file)] if environ.get("HOME") else []


def checkout_of(folder: Path) -> Path | None:
    """The top folder of the git checkout around a folder."""
    return next((it for it in (folder, *folder.parents) if os.path.lexists(it / ".git")), None)


def folders_of_project(folder: Path) -> list[Path]:
    """The folders from the top of the checkout down to this one."""
    top = checkout_of(folder) or folder
    return [it for it in (*reversed(folder.parents), folder) if it.is_relative_to(top)]


def claude_projects(workspace: Path) -> list[str]:
    """The keys under which ~/.claude.json keeps what applies in a folder. A later one wins.

    Claude Code takes all folders and worktrees of a git repository for one project.
    """
    root = checkout_of(workspace) or workspace
    with suppress(OSError, ValueError):
        private = root / (root / ".git").read_text("utf-8").removeprefix("gitdir:").strip()
        root = (private / (private / "commondir").read_text("utf-8").strip()).resolve().parent
    return list(dict.fromkeys([root.as_posix(), workspace.as_posix()]))


def _existing(folder: Path, pattern: str) -> list[Path]:
    paths = sorted(folder.glob(pattern)) if "*" in pattern else [folder / pattern]
    return list(filter(os.path.isfile, paths))
