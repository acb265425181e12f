"""Sorts the variables that a client has given its server."""

import re
from collections.abc import Mapping
from typing import Final

# These differ between two terminals or two launches of a client, and mean nothing to a server.
_INCIDENTAL: Final = re.compile(
    r"""
    _ | SHLVL | OLDPWD | COLUMNS | LINES | GPG_TTY | SSH_TTY | SSH_CLIENT | SSH_CONNECTION
    | TERM_SESSION_ID | ITERM_SESSION_ID | SECURITYSESSIONID | XPC_SERVICE_NAME | XPC_FLAGS
    | WINDOWID | WINDOW | STY | TMUX_PANE | ZELLIJ_PANE_ID | WEZTERM_PANE | WT_SESSION
    | KITTY_WINDOW_ID | KITTY_PID | ALACRITTY_WINDOW_ID | TERMINATOR_UUID | TILIX_ID
    | GNOME_TERMINAL_SCREEN | GNOME_TERMINAL_SERVICE | KONSOLE_DBUS_(SESSION|WINDOW|SERVICE)
    | SHELL_SESSION_ID | STARSHIP_SESSION_KEY | ATUIN_SESSION | ATUIN_HISTORY_ID | P9K_TTY | _P9K_.*
    | XDG_SESSION_ID | XDG_ACTIVATION_TOKEN | DESKTOP_STARTUP_ID | GIO_LAUNCHED_DESKTOP_FILE_PID
    | INVOCATION_ID | JOURNAL_STREAM | SYSTEMD_EXEC_PID | VSCODE_PID
    """,
    re.VERBOSE,
)
_SECRET_NAME: Final = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH|COOKIE|DSN|_PAT$", re.I)
_URL_WITH_SECRET: Final = re.compile(r"://[^/\s]*@|://\S*\?")


def split(variables: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The variables that can tell two clients apart, and the incidental ones."""
    incidental = {name: variables[name] for name in variables if _INCIDENTAL.fullmatch(name)}
    return {name: variables[name] for name in variables if name not in incidental}, incidental


def secrets(variables: Mapping[str, str]) -> frozenset[str]:
    """The values that must not be shown. Nothing says which a client's config has set."""
    return frozenset(
        value
        for name, value in variables.items()
        if _SECRET_NAME.search(name) or _URL_WITH_SECRET.search(value)
    )
