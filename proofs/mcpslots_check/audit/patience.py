"""Measures time limits so that a slow machine does not make a correct daemon fail."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

SHORTEST_PAUSE, LONGEST_PAUSE = 0.03, 0.2
BUSY_RATE = 0.2  # This is not 0, so that a daemon in an endless loop also runs out of time.


class FairClock:
    """This clock counts the pauses between looks at the daemon, and not the looks themselves.

    It does not count the delay of a late wake-up either. It runs slow while one of the daemon's
    processes computes, or waits for a core or the disk.
    """

    def __init__(self, is_busy: Callable[[], bool]) -> None:
        self._is_busy = is_busy
        self._pause = SHORTEST_PAUSE
        self.now = 0.0

    async def pause(self) -> None:
        await asyncio.sleep(self._pause)
        # Asking costs a scan of the process table, and most waits are over before it matters.
        slow = self.now > 0.3 and self._is_busy()
        self.now += self._pause * (BUSY_RATE if slow else 1)
        self._pause = min(self._pause * 1.15, LONGEST_PAUSE)


@asynccontextmanager
async def time_limit(seconds: float, is_busy: Callable[[], bool]) -> AsyncIterator[None]:
    """Work like `asyncio.timeout`, but measure the time with a `FairClock`."""

    async def expire() -> None:
        clock = FairClock(is_busy)
        while clock.now < seconds:
            await clock.pause()
        timeout.reschedule(0)

    async with asyncio.timeout(None) as timeout:
        timer = asyncio.create_task(expire())
        try:
            yield
        finally:
            timer.cancel()
