"""What a process inherits from the one that starts it, apart from its variables."""

from typing import Final, NamedTuple


class Heritage(NamedTuple):
    """What a client of `run` would have passed on. A default leaves it as the daemon has it."""

    umask: int = -1
    # The device and the inode of the folder. Its path may come to name another folder.
    folder: tuple[int, int] | None = None
    niceness: int | None = None
    processors: tuple[int, ...] = ()
    limits: tuple[tuple[int, int, int], ...] = ()  # each resource, with its soft and hard limit


FROM_DAEMON: Final = Heritage()

# Node and the shells give a script that has no `#!` line to `sh`. These words before it do that.
BY_SHELL: Final = ("/bin/sh", "-c", 'exec "$0" "$@"')
