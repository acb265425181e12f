"""How a daemon makes itself known, and how commands find it.

Each workspace has a folder under ~/.mcpslots. The place depends on HOME alone, because MCP clients
pass few other variables on. A daemon keeps its record locked, and the kernel drops that lock
however the daemon ends. So a record left behind is never believed, and the token never goes to
whatever took the port over.

`mcpslots connect` imports this module, so it must stay quick to import.
"""

import hashlib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Final, TextIO

if sys.platform != "win32":  # where `mcpslots --help` must work all the same
    import fcntl

DEFAULT_HOSTNAME: Final = "127.0.0.1"
DEFAULT_PORT: Final = 4170


class LocateError(Exception):
    """There is no daemon to use, or one too many. The message is for the user."""


@dataclass(frozen=True)
class DaemonAddress:
    workspace: str
    host: str
    port: int
    pid: int
    token: str | None = field(repr=False)  # None under --no-auth

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"http://{host}:{self.port}"


def running_daemons() -> list[DaemonAddress]:
    """This user's daemons that are alive now."""
    found = (_read_if_alive(record) for record in _root().glob("*/daemon.json"))
    return sorted((daemon for daemon in found if daemon), key=lambda daemon: daemon.workspace)


def find_daemon(workspace: str | os.PathLike[str] | None = None) -> DaemonAddress:
    """The daemon of `workspace`. Without one: the nearest around this folder, or the only one.

    An address is good for now. Ask again before connecting again.
    """
    daemons = {Path(daemon.workspace): daemon for daemon in running_daemons()}
    if not daemons:
        raise LocateError("no daemon is running; start one with: mcpslots serve --config FILE")
    served = ", ".join(repr(daemon.workspace) for daemon in daemons.values())
    if workspace is not None:
        wanted = Path(workspace).expanduser().resolve()
        if wanted not in daemons:
            raise LocateError(f"no daemon is running for {str(wanted)!r}, only for {served}")
        return daemons[wanted]
    if len(daemons) == 1:
        return next(iter(daemons.values()))
    with suppress(FileNotFoundError):  # the working folder was deleted
        here = Path.cwd()
        for folder in (here, *here.parents):
            if folder in daemons:
                return daemons[folder]
    raise LocateError(f"several daemons are running; choose with --workspace: {served}")


def token_file(workspace: Path) -> Path:
    return _folder(workspace) / "token"


def catalog_path() -> Path:
    return _root() / "catalog"


def socket_path(workspace: Path) -> Path:
    return _folder(workspace) / "socket"


def stored_token(workspace: Path) -> str:
    """The workspace's generated token. It is made once, so that clients outlive a restart."""
    with _open_private(token_file(workspace)) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        token = file.buffer.read().decode("utf-8-sig", "replace").strip()
        if not token:
            token = os.urandom(32).hex()
            file.write(f"{token}\n")
        return token


@contextmanager
def claim(workspace: Path) -> Iterator[None]:
    """Be the one daemon of `workspace`: a second one would double the cap."""
    folder = _folder(workspace)
    with _open_private(folder / "lock") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            other = _read_if_alive(folder / "daemon.json")
            where = f"at {other.url} (pid {other.pid})" if other else "and is starting or stopping"
            raise LocateError(f"a daemon already serves {str(workspace)!r} {where}") from None
        yield


@contextmanager
def announce(address: DaemonAddress) -> Iterator[None]:
    """Be found. Enter with the workspace claimed and the port bound, and leave before unbinding."""
    record = _folder(Path(address.workspace)) / "daemon.json"
    draft = record.with_suffix(".draft")
    with _open_private(draft) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.truncate(0)
        json.dump({"v": 1, **asdict(address)}, file)
        file.flush()
        draft.replace(record)
        try:
            yield
        finally:
            record.unlink(missing_ok=True)


def _read_if_alive(record: Path) -> DaemonAddress | None:
    with suppress(FileNotFoundError), record.open(encoding="utf-8") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            data = json.load(file)
            return DaemonAddress(
                data["workspace"], data["host"], data["port"], data["pid"], data["token"]
            )
    return None


def _root() -> Path:
    return Path.home() / ".mcpslots"


def _folder(workspace: Path) -> Path:
    return _root() / hashlib.sha256(os.fsencode(workspace.resolve())).hexdigest()[:16]


def _open_private(path: Path) -> TextIO:
    if sys.platform == "win32":
        raise LocateError("the daemon needs Linux or macOS; on Windows, use WSL")
    for folder in (_root(), path.parent):
        folder.mkdir(mode=0o700, exist_ok=True)
        folder.chmod(0o700)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    os.fchmod(descriptor, 0o600)
    return open(descriptor, "r+", encoding="utf-8")
