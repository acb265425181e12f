"""`load_config`: the servers of one or more config files."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import reduce
from pathlib import Path
from typing import TypeAlias

from mcpslots.config.dialects import (
    ASK_FOR_DIALECT,
    DIALECTS,
    GENERIC,
    WORKSPACE_KEY,
    Dialect,
    Keys,
    dialect_of,
)
from mcpslots.config.documents import line_of_key, parse_document, read_text
from mcpslots.config.entries import read_server
from mcpslots.config.errors import ConfigError, KeyProblem
from mcpslots.config.fields import Fields
from mcpslots.config.keys import misspelling
from mcpslots.config.locations import claude_projects
from mcpslots.config.server import ServerConfig
from mcpslots.config.switches import Switches, read_switches
from mcpslots.config.tables import for_projects, is_server, parent_of, server_tables, value_at
from mcpslots.config.variables import Source

StrPath: TypeAlias = str | os.PathLike[str]

logger = logging.getLogger("mcpslots.config")


class _NameList:
    def __init__(self, names: list[str], *, globs: bool) -> None:
        self._names = frozenset(names)
        # Only * and ? are special.
        self._globs = [name.replace("[", "[[]") for name in names if globs and _is_glob(name)]

    def __contains__(self, name: str) -> bool:
        return name in self._names or any(fnmatchcase(name, glob) for glob in self._globs)


@dataclass(frozen=True, repr=False)
class _File:
    source: Source
    tables: dict[Keys, dict[str, object]]
    without_servers: ConfigError  # what to say if there are no entries
    allowed: _NameList | None
    excluded: list[_NameList | None]
    switches: Switches


@dataclass(frozen=True, repr=False)
class _Entry:
    file: _File
    value: object
    scope: int  # For Claude Code, the higher scope wins, whatever the order of the files.


_USER, _PROJECT, _LOCAL = range(3)


def load_config(
    paths: StrPath | Iterable[StrPath],
    *,
    dialect: str | None = None,
    workspace: StrPath | None = None,
    environ: Mapping[str, str] | None = None,
) -> list[ServerConfig]:
    """The servers of the files, in order. A later file wins by name. Nothing is started.

    The list includes servers that are switched off, and those with a `problem`. Keys that are not
    applied are logged as a warning. Raises `ConfigError` if a file cannot be read, or if none has a
    table of servers.
    """
    named = [paths] if isinstance(paths, str | os.PathLike) else paths
    folder = Path(workspace or ".").resolve()
    servers = merge_files(named, dialect, folder, os.environ if environ is None else environ)
    for server in servers:
        if server.ignored_keys:
            logger.warning("not applied to %r: %s", server.name, ", ".join(server.ignored_keys))
    return servers


def merge_files(
    paths: Iterable[StrPath], dialect: str | None, workspace: Path, environ: Mapping[str, str]
) -> list[ServerConfig]:
    """Works like `load_config`, but leaves it to the caller to show the keys not applied."""
    files = [
        _read_file(Source(path, dialect_of(path, dialect), workspace, environ))
        for path in (Path(os.path.expanduser(name)) for name in paths)
    ]
    if files and not any(file.tables for file in files):
        raise files[0].without_servers

    entries: dict[str, list[_Entry]] = {}
    for file in files:
        if not any(file.tables.values()):
            logger.warning("%s", file.without_servers)
        for keys, table in file.tables.items():
            scope = _scope(file.source.path, keys)
            for name, value in table.items():
                entries.setdefault(name, []).append(_Entry(file, value, scope))
    return [_merge(name, candidates, files) for name, candidates in entries.items()]


def _scope(path: Path, keys: Keys) -> int:
    if keys[:1] == ("projects",) and path.name != ".mcp.json":
        return _LOCAL
    return _USER if path.name == ".claude.json" else _PROJECT


def _merge(name: str, entries: Sequence[_Entry], files: Sequence[_File]) -> ServerConfig:
    """One server from all entries of its name.

    The client whose entry comes last defines the server, from that client's files and by its
    rules. The restrictions of the other entries still apply.
    """
    dialect = entries[-1].file.source.dialect
    kin = [file for file in files if file.source.dialect is dialect]
    own = [entry for entry in entries if entry.file.source.dialect is dialect]
    rules = [rule for entry in entries for rule in entry.file.switches.rules]
    rules += (rule for file in kin for rule in file.switches.rules)
    is_off = _is_excluded(name, kin) or any(file.switches.is_off(name) for file in kin)
    if dialect.name == "claude":
        is_rejected = any(name in file.switches.rejected for file in kin)
        usable = [entry for entry in own if not (is_rejected and entry.scope == _PROJECT)]
        is_off = is_off or not usable
        own = sorted(usable or own, key=lambda entry: entry.scope)
        if own[-1].scope != _LOCAL and name in own[-1].file.switches.local:
            rules.append("its local entry in ~/.claude.json")

    value = reduce(_added, (it.value for it in own)) if dialect.merges_keys else own[-1].value
    others = [entry.value for entry in entries if entry is not own[-1]]
    server = read_server(name, value, own[-1].file.source, excluded=is_off, others=others)
    if not server.enabled or server.problem:
        return server
    return replace(server, ignored_keys=tuple(dict.fromkeys([*server.ignored_keys, *rules])))


def _added(earlier: object, later: object) -> object:
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return earlier | {key: _added(earlier.get(key), value) for key, value in later.items()}


def _read_file(source: Source) -> _File:
    dialect = source.dialect
    text = read_text(source.path)
    root = Fields(parse_document(source.path, text, toml=dialect.toml))
    projects = claude_projects(source.workspace)
    switches = read_switches(source)
    try:
        tables = server_tables(root, source.path, dialect, projects)
        allowed = _allowed(root, dialect) if dialect.exclusions else None
        excluded = [_names(root, it, dialect) for it in for_projects(dialect.exclusions, projects)]
        for keys in for_projects([("projects", WORKSPACE_KEY, "disabledMcpjsonServers")], projects):
            switches.rejected.update(parent_of(root, keys).texts(keys[-1]) or ())
    except KeyProblem as problem:
        line = line_of_key(source.path, text, problem.keys, toml=dialect.toml)
        raise ConfigError(source.path, str(problem), line) from None
    switches.rules += (".".join(keys) for keys in dialect.rules if value_at(root.raw, *keys))
    without_servers = ConfigError(source.path, _why_no_servers(root, dialect))
    return _File(source, tables, without_servers, allowed, excluded, switches)


def _allowed(root: Fields, dialect: Dialect) -> _NameList | None:
    keys = ("mcp", "allowed")
    parent = parent_of(root, keys)
    if parent.get("allowed") == []:
        if dialect is GENERIC:
            cause = f"is empty, and clients differ on that: {ASK_FOR_DIALECT}"
            raise parent.problem("allowed", cause)
        if dialect.ignores_empty_allowed:
            return None
    return _names(root, keys, dialect)


def _names(root: Fields, keys: Keys, dialect: Dialect) -> _NameList | None:
    parent = parent_of(root, keys)
    names = parent.texts(keys[-1])
    if dialect is GENERIC and any(map(_is_glob, names or ())):
        cause = f"holds * or ?, and clients differ on those: {ASK_FOR_DIALECT}"
        raise parent.problem(keys[-1], cause)
    return None if names is None else _NameList(names, globs=dialect.globs)


def _why_no_servers(root: Fields, dialect: Dialect) -> str:
    usual = dialect.tables[0][0]
    cause = f"no servers are defined under {usual}"
    for other in DIALECTS.values():
        table = root.raw.get(key := other.tables[0][0])
        if key != usual and isinstance(table, dict) and any(map(is_server, table.values())):
            return f"{cause}, but there is {key}: {ASK_FOR_DIALECT}"
    if not dialect.table_is_optional and any(map(is_server, root.raw.values())):
        return f"{cause}, but some are at the top, as in a claude plugin: {ASK_FOR_DIALECT}"
    return cause + misspelling(root.raw, [usual])


def _is_excluded(name: str, files: Sequence[_File]) -> bool:
    allowed_by = [name in file.allowed for file in files if file.allowed]
    if allowed_by and not (any if files[0].source.dialect.joins_allowed else all)(allowed_by):
        return True
    return any(names and name in names for file in files for names in file.excluded)


def _is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern
