"""Tells when a session has gone unused for its time limit."""

from collections.abc import Callable

from mcpslots.host.interface import Cancellable, Host


class IdleTimer:
    """It runs while the session has no use open. It never reads the time of day, which may jump."""

    def __init__(self, host: Host, seconds: float, on_idle: Callable[[], object]) -> None:
        self._host, self._seconds, self._on_idle = host, seconds, on_idle
        self._uses = 0
        self._timer: Cancellable | None = None

    def begin_use(self) -> None:
        self._uses += 1
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def end_use(self) -> None:
        self._uses -= 1
        if not self._uses:
            self._timer = self._host.call_later(self._seconds, self._on_idle)

    def stop(self) -> None:
        self.begin_use()
