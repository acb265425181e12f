"""Which files `setup` looks at, and why it may have to leave one alone."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mcpslots.config.dialects import Dialect, Keys, dialect_of
from mcpslots.config.locations import checkout_of, folders_of_project, project_files, user_files
from mcpslots.setup.records import Record, read_records


@dataclass(frozen=True, eq=False)
class Target:
    path: Path
    dialect: Dialect
    project: Path | None = None  # the folder to which a project's file belongs
    obstacle: str | None = None  # why no further server may be wrapped in it
    is_recorded: bool = False  # `setup` has changed it, and so may repair and undo that
    added_args: frozenset[Keys] = frozenset()
    wrapped: frozenset[Keys] = frozenset()


def find_targets(named: Sequence[Path], folder: Path, environ: Mapping[str, str]) -> list[Target]:
    """The named files, or else the user's, this project's, and all those changed before."""
    records = {record.path.resolve(): record for record in read_records()}
    of_user = user_files(Path.home(), environ)
    found = dict(of_user)
    for each in folders_of_project(folder):
        found |= project_files(each)
    candidates: list[tuple[Path, Dialect, str | None]]
    if named:
        paths = (Path(os.path.abspath(path)) for path in named)
        candidates = [(path, found.get(path) or dialect_of(path), None) for path in paths]
    else:
        candidates = [(path, dialect, _git_obstacle(path)) for path, dialect in found.items()]
        elsewhere = "setup does not usually change this file from here; name it to wrap more"
        candidates += (
            (it.path, it.dialect, elsewhere) for it in records.values() if os.path.isfile(it.path)
        )

    targets: dict[Path, Target] = {}
    for path, dialect, obstacle in candidates:
        real = Path(os.path.realpath(path))
        record = records.get(real, Record(path, dialect))
        project = None if path in of_user else path.parent
        target = Target(
            path, dialect, project, obstacle, real in records, record.added_args, record.wrapped
        )
        targets.setdefault(real, target)
    return list(targets.values())


def _git_obstacle(path: Path) -> str | None:
    """Why git rules a file out. Our path would break a tracked file on every other machine."""
    real = path.resolve()
    if checkout_of(real.parent) is None:
        return None
    # A repository's own settings could make git run a program.
    git = ["git", "-c", "core.fsmonitor=false", "--literal-pathspecs"]
    try:
        listing = subprocess.run(
            [*git, "ls-files", "--", real.name],
            cwd=real.parent,
            env={name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )
    except (OSError, subprocess.CalledProcessError):
        return "git cannot tell whether it tracks the file; name the file to change it"
    return "git tracks the file; name the file to change it" if listing.stdout else None
