"""Replacing the variables in a server's values, as the file's own client would."""

import os
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass
from pathlib import Path

from mcpslots.config.dialects import ASK_FOR_DIALECT, GENERIC, Dialect, Place
from mcpslots.config.documents import read_text
from mcpslots.config.errors import ConfigError, ServerProblem

# Whoever holds this controls the daemon, so no config file can hand it to a server.
_DAEMON_TOKEN = "QWEN_SERVER_TOKEN"
_NAME = r"[A-Za-z_]\w*"
_REFERENCE = re.compile(rf"\$(?:(?P<bare>{_NAME})|\{{(?P<braced>[^}}]*)(?P<closed>\}})?)", re.ASCII)
_OPENCODE_REFERENCE = re.compile(r"\{(env|file):([^{}]+)\}")


@dataclass(frozen=True)
class Source:
    """A config file, and what its values can refer to."""

    path: Path
    dialect: Dialect
    workspace: Path
    environ: Mapping[str, str]

    def place(self, place: Place) -> str:
        return {
            "workspace": str(self.workspace),
            "workspace name": self.workspace.name,
            "home": self.environ.get("HOME") or os.path.expanduser("~"),
            "file's folder": str(self.path.absolute().parent),
            "separator": os.sep,
        }[place]


class Variables:
    """Replaces the variables of one server. `used` gathers their values, which may be secrets."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._dialect = source.dialect
        self.used: set[str] = set()

    def lookup(self, key: str, name: str) -> str | None:
        if name == _DAEMON_TOKEN:
            raise ServerProblem(f"{key} uses {name}, but no server may have the daemon's token")
        value = self._source.environ.get(name)
        if value is not None:
            self.used.add(value)
        return value

    def expand(self, key: str, text: str, own: Container[str] = ()) -> str:
        """`text` with its variables replaced.

        `own` names the variables that the entry gives the server. If one of those is unset here,
        it is left for the server to replace.
        """

        def replace(match: re.Match[str]) -> str:
            if match["bare"]:
                return self._bare(key, match, own)
            return self._braced(key, match["braced"], own) if match["closed"] else match[0]

        if "{env:V}" in self._dialect.variables:
            return _OPENCODE_REFERENCE.sub(lambda it: self._opencode(key, it[1], it[2]), text)
        return _REFERENCE.sub(replace, text)

    def expand_path(self, key: str, text: str, own: Container[str] = ()) -> str:
        home = self._source.place("home") if text == "~" or text.startswith("~/") else ""
        return home + self.expand(key, text[1:] if home else text, own)

    def _opencode(self, key: str, kind: str, name: str) -> str:
        if kind == "env":
            if (value := self.lookup(key, name)) is None:
                raise _unset(key, name)
            return value
        path = self._source.place("home") + name[1:] if name.startswith("~/") else name
        try:
            value = read_text(self._source.path.parent / path).strip()
        except ConfigError as error:
            raise ServerProblem(f"{key} uses the file {error}") from None
        self.used.add(value)
        return value

    def _bare(self, key: str, match: re.Match[str], own: Container[str]) -> str:
        if "$V" not in self._dialect.variables and self._dialect is not GENERIC:
            return match[0]
        name = match["bare"]
        value = self.lookup(key, name)
        # The clients leave an unset one alone, and "pa$sword" relies on that.
        is_plain_text = not name.isupper() and match[0] != match.string
        if value is None and (is_plain_text or name in own):
            return match[0]
        self._need_dialect(key)
        if value is not None:
            return value
        # Unless it clearly is a name, it may be a piece of a password.
        if name.isupper() and not match.string[match.start() - 1 : match.start()].isalnum():
            raise _unset(key, name)
        raise ServerProblem(f"{key} has a $ before a name that is not a set variable")

    def _braced(self, key: str, inside: str, own: Container[str]) -> str:
        self._need_dialect(key)
        syntaxes, unchanged = self._dialect.variables, f"${{{inside}}}"
        if not syntaxes:
            return unchanged
        if inside in self._dialect.places:
            return self._source.place(self._dialect.places[inside])
        name, has_default, default = inside.partition(":-")
        if "${env:V}" in syntaxes:
            if name.isupper():
                return unchanged  # not the editor's: a shell in the command may replace it
            name = name.removeprefix("env:") if name.startswith("env:") else ""
        known = re.fullmatch(_NAME, name) and (not has_default or "${V:-default}" in syntaxes)
        if not known or "${" in default:
            raise self._unknown(key, inside)
        value = self.lookup(key, name)
        if has_default and (value is None or (not value and self._dialect.default_if_empty)):
            return default
        if value is None and name not in own:
            raise _unset(key, name)
        return unchanged if value is None else value

    def _need_dialect(self, key: str) -> None:
        if self._dialect is GENERIC:
            cause = f"{key} holds a variable, and clients differ on those"
            raise ServerProblem(f"{cause}: {ASK_FOR_DIALECT}")

    def _unknown(self, key: str, inside: str) -> ServerProblem:
        name, has_default, _ = inside.partition(":-")
        shown = name if re.fullmatch(r"(\w+:)?[\w.-]+", name) else "..."
        reference = f"${{{shown}{':-...' if has_default else ''}}}"
        what = "only the editor can ask for" if name.startswith("input:") else "cannot be resolved"
        known = " or ".join(self._dialect.variables)
        return ServerProblem(f"{key} uses {reference}, which {what}; a variable is written {known}")


def _unset(key: str, name: str) -> ServerProblem:
    return ServerProblem(f"{key} uses the variable {name}, which is not set")
