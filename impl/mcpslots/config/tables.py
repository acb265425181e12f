"""Where in a config file the servers' entries are."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from mcpslots.config.dialects import WORKSPACE_KEY, Dialect, Keys
from mcpslots.config.documents import Repeated
from mcpslots.config.fields import Fields


def server_tables(
    root: Fields, path: Path, dialect: Dialect, projects: Sequence[str]
) -> dict[Keys, dict[str, object]]:
    """Each table of servers that the file has, by the keys that lead to it. A later one wins.

    A value that is no table is an error in the dialect's usual place. In its other places, such a
    value is taken for an unrelated setting.
    """
    usual, *others = dialect.tables
    tables = {usual: root.table(usual[0]).raw} if usual[0] in root.raw else {}
    for keys in for_projects(others, projects):
        table = parent_of(root, keys).get(keys[-1])
        if isinstance(table, dict) and not (keys[:-1] in tables and is_server(table)):
            tables[keys] = table
    if not tables and _may_omit_table(path, dialect) and any(map(is_server, root.raw.values())):
        tables[()] = {k: v for k, v in root.raw.items() if isinstance(v, dict | Repeated)}
    return {
        keys: {
            name: entry
            for name, entry in table.items()
            if (*keys, name) not in tables and not _is_note(name, entry)
        }
        for keys, table in tables.items()
    }


def for_projects(paths: Sequence[Keys], projects: Sequence[str]) -> Iterator[Keys]:
    for keys in paths:
        for project in projects if WORKSPACE_KEY in keys else [WORKSPACE_KEY]:
            yield tuple(project if key == WORKSPACE_KEY else key for key in keys)


def parent_of(root: Fields, keys: Sequence[str]) -> Fields:
    """The table that holds the last key. It is empty if an earlier key leads to no table."""
    for key in keys[:-1]:
        root = root.table(key) if isinstance(root.get(key), dict) else Fields({})
    return root


def value_at(document: object, *keys: str) -> object:
    """The value that a client would see at the end of the keys, or None."""
    for key in keys:
        document = document.get(key) if isinstance(document, Mapping) else None
        document = document.last if isinstance(document, Repeated) else document
    return document


def is_server(entry: object) -> bool:
    entry = entry.last if isinstance(entry, Repeated) else entry
    return any(isinstance(value_at(entry, key), str | list) for key in ("command", "url"))


def _is_note(name: str, entry: object) -> bool:
    return isinstance(entry, str | list) and name.startswith(("//", "#", "_", "$"))


def _may_omit_table(path: Path, dialect: Dialect) -> bool:
    is_home_file = any(Path(file).name == path.name for file in dialect.home_files)
    return dialect.table_is_optional and not is_home_file
