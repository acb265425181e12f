"""Simulated time. Any number of machines can run on one clock."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from typing import Any


class Timer:
    __slots__ = ("arguments", "callback")

    def __init__(self, callback: Callable[..., object], arguments: tuple[Any, ...]) -> None:
        self.callback: Callable[..., object] | None = callback
        self.arguments = arguments

    def cancel(self) -> None:
        self.callback = None


class Clock:
    """Each turn calls one timer. Timers that are due together go in the order of their setting.

    >>> clock = Clock()
    >>> _ = clock.call_later(3600, print, "an hour later")
    >>> _ = clock.run(7200)
    an hour later
    """

    def __init__(self) -> None:
        self.time = 0.0
        self.after_turn: Callable[[], object] | None = None
        self._queue: list[tuple[float, int, Timer]] = []
        self._next_number = count().__next__

    @property
    def timers(self) -> list[Timer]:
        return [timer for _, _, timer in self._queue if timer.callback is not None]

    def call_later(self, delay: float, callback: Callable[..., object], /, *args: Any) -> Timer:
        timer = Timer(callback, args)
        heappush(self._queue, (self.time + max(delay, 0), self._next_number(), timer))
        return timer

    def call_at(self, time: float, callback: Callable[..., object], /, *args: Any) -> Timer:
        timer = Timer(callback, args)
        heappush(self._queue, (max(time, self.time), self._next_number(), timer))
        return timer

    def run(self, seconds: float, until: Callable[[], object] | None = None) -> bool:
        """Let time pass. Stops early, and returns True, as soon as `until` is true."""
        queue, end = self._queue, self.time + seconds
        if until is not None and until():
            return True
        while queue and queue[0][0] <= end:
            time, _, timer = heappop(queue)
            if timer.callback is not None:
                self.time = time
                timer.callback(*timer.arguments)
                if self.after_turn is not None:
                    self.after_turn()
                if until is not None and until():
                    return True
        self.time = end
        return False


class Lane:
    """Things that travel one way, each with its own delay, and that never overtake each other."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.last_arrival = 0.0

    def send(self, delay: float, callback: Callable[..., object], /, *args: Any) -> None:
        self.last_arrival = max(self.last_arrival, self._clock.time + delay)
        self._clock.call_at(self.last_arrival, callback, *args)
