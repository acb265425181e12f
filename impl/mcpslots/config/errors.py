"""What can be wrong with a config file, and with one server in it."""

from pathlib import Path

from mcpslots.config.redaction import printable


class ConfigError(ValueError):
    """A file cannot be read at all. The message never quotes a value from it."""

    def __init__(self, path: Path, cause: str, line: int | None = None) -> None:
        super().__init__(path, cause, line)
        self.path = path
        self.cause = cause
        self.line = line

    def __str__(self) -> str:
        place = self.path if self.line is None else f"{self.path}:{self.line}"
        return printable(f"{place}: {self.cause}")


class ServerProblem(Exception):
    """One server cannot start. The message becomes its `problem`, so it names keys, not values."""


class KeyProblem(ServerProblem):
    """A problem with one key. `keys` is the path to that key from the top of the file."""

    def __init__(self, message: str, keys: tuple[str, ...]) -> None:
        super().__init__(message)
        self.keys = keys
