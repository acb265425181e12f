"""Tells when a session has gone unused for its time limit."""

from collections.abc import Callable

from mcpslots.host.interface import Cancellable, Host


class IdleTimer:
    """It runs while the session has no use open. A use costs no timer of its own."""

    def __init__(self, host: Host, seconds: float, on_idle: Callable[[], object]) -> None:
        self._host, self._seconds, self._on_idle = host, seconds, on_idle
        self._uses = 0
        self._last_used = 0.0
        self._timer: Cancellable | None = None

    def begin_use(self) -> None:
        self._uses += 1

    def end_use(self) -> None:
        self._uses -= 1
        self._last_used = self._host.now()
        if self._timer is None and not self._uses:
            self._timer = self._host.call_later(self._seconds, self._check, self._last_used)

    def stop(self) -> None:
        self.begin_use()
        if self._timer is not None:
            self._timer.cancel()

    def _check(self, last_used: float) -> None:
        self._timer = None
        if self._uses:
            return
        if last_used == self._last_used:
            self._on_idle()
        else:
            # The time of day may have jumped, in either direction.
            left = min(max(self._last_used - last_used, 0), self._seconds)
            self._timer = self._host.call_later(left, self._check, self._last_used)
