"""The HTTP headers that mirror a stateless request, so that proxies need not read its body."""

import re
from base64 import b64encode
from collections.abc import Mapping
from typing import Any, Final, TypeAlias

from mcpslots.protocol.eras import REVISION_KEY
from mcpslots.protocol.messages import Message, member

# For each argument that a tool wants mirrored: the header's name, and the keys that lead to it.
Mirrors: TypeAlias = tuple[tuple[str, tuple[str, ...]], ...]
Headers: TypeAlias = tuple[tuple[str, str], ...]

REVISION_HEADER: Final = "mcp-protocol-version"
SESSION_HEADER: Final = "mcp-session-id"
PARAM_PREFIX: Final = "mcp-param-"

_NAMED_BY: Final = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    "tasks/get": "taskId",
    "tasks/update": "taskId",
    "tasks/cancel": "taskId",
}
_TOKEN: Final = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_PLAIN: Final = re.compile(r"(?!=\?base64\?.*\?=\Z)(?! )[ -~]*(?<! )")


def standard(message: Message) -> dict[str, str]:
    """The values of the headers that every stateless request has, not yet encoded."""
    values = {
        REVISION_HEADER: message.meta.get(REVISION_KEY),
        "mcp-method": message.method,
        "mcp-name": message.params.get(_NAMED_BY.get(message.method, "")),
    }
    return {header: value for header, value in values.items() if isinstance(value, str)}


def mirrors_of(schema: Any) -> Mirrors:
    """The arguments that a tool's input schema marks with `x-mcp-header`."""
    found = []
    pending: list[tuple[tuple[str, ...], Any]] = [((), schema)]
    while pending:
        path, parent = pending.pop()
        for key, child in member(parent, "properties").items():
            name = child.get("x-mcp-header") if isinstance(child, dict) else None
            if isinstance(name, str) and _TOKEN.fullmatch(name):
                found.append((PARAM_PREFIX + name.lower(), (*path, key)))
            pending.append(((*path, key), child))
    return tuple(found)


def params(message: Message, mirrors: Mirrors) -> dict[str, str]:
    """The values of the headers that mirror a tool call's arguments, not yet encoded."""
    values = {}
    for header, path in mirrors:
        value: Any = message.params.get("arguments")
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(value, str | int | float):
            values[header] = str(value).lower() if isinstance(value, bool) else str(value)
    return values


def encoded(values: Mapping[str, str]) -> Headers:
    return tuple(
        (header, value if _PLAIN.fullmatch(value) else _base64(value))
        for header, value in values.items()
    )


def mismatch(values: Mapping[str, str], received: Mapping[str, str]) -> str | None:
    """What is wrong with the headers that a client sent, if they do not carry `values`."""
    for header, value in encoded(values):
        if received.get(header) not in (value, _base64(values[header])):
            return f"The header {header.title()} is missing, or differs from the request's body."
    return None


def _base64(value: str) -> str:
    return f"=?base64?{b64encode(value.encode(errors='replace')).decode()}?="
