"""Simulated files: a folder of small ones, and a file without a name."""

import os
from collections.abc import Callable


class Folder:
    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self.error: int | None = None  # While this is set, every call fails with that errno.
        self.on_error: Callable[[], object] | None = None

    def read(self, name: str) -> bytes | None:
        self._fail_if_broken(name)
        return self.files.get(name)

    def write(self, name: str, data: bytes) -> None:
        self._fail_if_broken(name)
        self.files[name] = data

    def _fail_if_broken(self, name: str) -> None:
        if self.error is not None:
            if self.on_error is not None:
                self.on_error()
            raise OSError(self.error, os.strerror(self.error), name)


class ScratchFile:
    def __init__(self) -> None:
        self._data = bytearray()

    def read(self) -> bytes:
        return bytes(self._data)

    def write(self, offset: int, data: bytes) -> None:
        self._data[offset : offset + len(data)] = data

    def truncate(self, size: int) -> None:
        del self._data[size:]
