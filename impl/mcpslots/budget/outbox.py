"""Hands events to a listener once each and in order, while no lock of the budget is held."""

import logging
from collections import deque
from collections.abc import Callable
from threading import Lock

from mcpslots_spec.vocabulary import BudgetEvent

logger = logging.getLogger("mcpslots.budget")


class Outbox:
    """Call `put` under the lock that orders the events, and `deliver` after releasing that lock."""

    __slots__ = ("_delivering", "_listener", "_queue")

    def __init__(self, listener: Callable[[BudgetEvent], object]) -> None:
        self._listener = listener
        self._queue: deque[BudgetEvent] = deque()
        self._delivering = Lock()

    def put(self, event: BudgetEvent) -> None:
        self._queue.append(event)

    def deliver(self) -> None:
        # Nobody waits for a turn. Whoever is delivering looks again after giving the turn up,
        # and so finds what other threads, or the listener itself, have queued meanwhile.
        while self._queue and self._delivering.acquire(blocking=False):
            try:
                if self._queue:
                    self._listener(self._queue.popleft())
            except Exception:
                logger.exception("the budget's event listener raised")
            finally:
                self._delivering.release()
