"""Replacing a file in one step, without losing what a client saves at the same moment."""

import ctypes
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mcpslots.config.documents import decode
from mcpslots.config.errors import ConfigError

LOCK_SECONDS = 5

_CODECS = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")


def encode_like(path: Path, original: bytes, text: str) -> bytes:
    """The text in the encoding of the original, with its byte-order mark if it has one."""
    old = decode(path, original)
    return next(
        (mark + text).encode(codec)
        for codec in _CODECS
        for mark in ("", "\ufeff")
        if (mark + old).encode(codec) == original
    )


def why_not_writable(path: Path) -> str | None:
    real = path.resolve()
    status = real.stat()
    if not (
        status.st_mode & 0o222 and os.access(real, os.W_OK) and os.access(real.parent, os.W_OK)
    ):
        return "the file or its folder is read-only"
    if status.st_nlink > 1:
        return "the file has a hard link, which replacing it would break"
    return None


@contextmanager
def claude_lock(path: Path) -> Iterator[None]:
    """Take the lock that Claude Code holds while it saves its file. The lock is a folder."""
    lock = path.with_name(f"{path.name}.lock")
    deadline = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            lock.mkdir()
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                raise ConfigError(path, f"it is locked; if no client runs, remove {lock}") from None
            time.sleep(0.02)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):
            lock.rmdir()


def replace_if_unchanged(path: Path, old: bytes, new: bytes) -> bool:
    """Put `new` in the file if it still holds `old`. A symlink stays, and its target changes."""
    real = path.resolve()
    descriptor, name = tempfile.mkstemp(dir=real.parent, prefix=f".{real.name}.", suffix=".draft")
    draft = Path(name)
    try:
        with open(descriptor, "wb") as file:
            status = real.stat()
            os.fchown(descriptor, status.st_uid, status.st_gid)
            shutil.copystat(real, draft)
            file.write(new)
            file.flush()
            os.fsync(descriptor)
        if real.read_bytes() != old:
            return False
        if not _swap(draft, real):
            os.replace(draft, real)
            return True
        # The draft now holds the former file, which shows whether a client saved it just now.
        if draft.read_bytes() == old:
            return True
        if real.read_bytes() == new:
            os.replace(draft, real)
        return False
    finally:
        draft.unlink(missing_ok=True)


def _swap(one: Path, other: Path) -> bool:
    """Exchange two files in one step. False where the system or the file system cannot."""
    libc, exchange, here = ctypes.CDLL(None), 2, -100  # RENAME_EXCHANGE or RENAME_SWAP; AT_FDCWD
    with suppress(AttributeError):
        if sys.platform == "darwin":
            return bool(libc.renamex_np(bytes(one), bytes(other), exchange) == 0)
        return bool(libc.renameat2(here, bytes(one), here, bytes(other), exchange) == 0)
    return False
