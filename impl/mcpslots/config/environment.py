"""Which of our own variables a server from a config file inherits.

A server gets the variables that describe the machine, as far as its client would pass them on.
All others stay out, because they may be secrets that were never meant for it.
"""

import re
from collections.abc import Mapping
from typing import Final, Literal, TypeAlias

BASIC_VARIABLES: Final = frozenset({"HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"})

Passes: TypeAlias = Literal["all", "all but secrets", "codex's list", "basics"]

_CERTIFICATES = (
    "SSL_CERT_FILE|NODE_EXTRA_CA_CERTS|(REQUESTS|CURL)_CA_BUNDLE|GIT_SSL_CAINFO|PIP_CERT"
    "|NPM_CONFIG_CAFILE"
)
_CODEX = re.compile(rf"{_CERTIFICATES}|LANG|LC_ALL|TZ|TMPDIR|__CF_USER_TEXT_ENCODING")
_MACHINE = re.compile(
    rf"{_CODEX.pattern}|SSL_CERT_DIR|AWS_CA_BUNDLE|NODE_USE_(ENV_PROXY|SYSTEM_CA)"
    r"|(?i:(https?|all|ftp|no)_proxy)|LANGUAGE|LC_[A-Z]+"
    r"|(WAYLAND_)?DISPLAY|XAUTHORITY|DBUS_SESSION_BUS_ADDRESS|DOCKER_(HOST|CONTEXT)"
    r"|XDG_(RUNTIME_DIR|[A-Z]+_(HOME|DIRS))"
)
_LOGIN = re.compile(r"[^/\s:]+:[^\s]*@")


def inherited_names(passes: Passes, environ: Mapping[str, str]) -> frozenset[str]:
    if passes == "basics":
        return BASIC_VARIABLES
    names = set(filter((_CODEX if passes == "codex's list" else _MACHINE).fullmatch, environ))
    if passes == "all but secrets":
        names = {
            name
            for name in names
            if not re.search("CERT|AUTH", name) and not has_login(environ[name])
        }
    return BASIC_VARIABLES | names


def has_login(value: str) -> bool:
    """Whether a value, such as the address of a proxy, holds a user's name and password."""
    return "@" in value and _LOGIN.search(value) is not None
