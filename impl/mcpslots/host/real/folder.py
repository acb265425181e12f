"""A folder that only the user can read, whose files are written whole and whose size is bounded."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Final

MAX_BYTES: Final = 64 * 2**20
MAX_FILES: Final = 1000


class PrivateFolder:
    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self, name: str) -> bytes | None:
        try:
            with (self._path / name).open("rb") as file:
                os.utime(file.fileno())  # The files that were used least lately go first.
                return file.read(MAX_BYTES)
        except FileNotFoundError:
            return None

    def write(self, name: str, data: bytes) -> None:
        for folder in (self._path.parent, self._path):
            folder.mkdir(mode=0o700, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=self._path, suffix=".draft")
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
            os.replace(draft, self._path / name)
        finally:
            Path(draft).unlink(missing_ok=True)
        with suppress(FileNotFoundError):  # Another daemon is pruning too.
            self._prune()

    def _prune(self) -> None:
        files = sorted(
            ((it.stat(), it) for it in self._path.iterdir()), key=lambda it: -it[0].st_mtime
        )
        total = 0
        for count, (stat, file) in enumerate(files, 1):
            total += stat.st_size
            if total > MAX_BYTES or count > MAX_FILES:
                file.unlink()
