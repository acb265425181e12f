"""The client's end of `mcpslots connect`: it hands its standard input and output to the daemon."""

import os
import socket
import stat
import threading
from contextlib import chdir, suppress
from pathlib import Path

from mcpslots.daemon import handover


class ShimError(Exception):
    """The text is for the user."""


def hand_over(door: Path, name: str) -> None:
    """Return when the client has gone, or has ended its input and has had its replies."""
    source, _ = _as_pipe(0)
    sink, copier = _as_pipe(1)
    with socket.socket(socket.AF_UNIX) as daemon:
        try:
            with chdir(door.parent):  # The path of a socket may have only about 100 bytes.
                daemon.connect(door.name)
            socket.send_fds(daemon, [handover.encode("connect", name)], [source, sink])
            last_words = daemon.makefile(errors="replace").read()
        except OSError as error:
            raise ShimError(f"no connection to the daemon: {error}") from None
    if copier is not None:
        os.close(sink)
        copier.join()
    if last_words.startswith("error "):
        raise ShimError(last_words.removeprefix("error "))
    if last_words != "done":
        raise ShimError(
            "the daemon has stopped. When it runs again, restart this server in your client"
        )


def _as_pipe(descriptor: int) -> tuple[int, threading.Thread | None]:
    """The daemon cannot wait for a file or a terminal, so those are copied through a pipe."""
    mode = os.fstat(descriptor).st_mode
    if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
        return descriptor, None
    read_end, write_end = os.pipe()
    ends = (0, write_end) if descriptor == 0 else (read_end, 1)
    copier = threading.Thread(target=_copy, args=ends, daemon=True)
    copier.start()
    return read_end if descriptor == 0 else write_end, copier


def _copy(source: int, sink: int) -> None:
    with suppress(OSError), open(sink, "wb") as output:
        while data := os.read(source, 256 * 1024):
            output.write(data)
            output.flush()
