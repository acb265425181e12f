"""A session's latest events, and each subscriber's place in them. No I/O.

A subscriber is only a position in the log, so one that stops reading costs no memory that grows.
It is dropped at the moment when the log forgets an event that it has not been sent.
"""

import json
from collections import deque
from collections.abc import Callable, Mapping
from typing import Final, NamedTuple

from mcpslots.daemon import limits, wire

_WRITE_BYTES: Final = 32 * 1024


class Encoded(NamedTuple):
    """An event without its id: encoded once, and shared by the logs of all sessions."""

    type: bytes
    data: bytes

    @classmethod
    def of(cls, event_type: str, data: Mapping[str, object]) -> "Encoded":
        # JSON in ASCII has no line break, so no name can end a frame or forge one.
        return cls(event_type.encode(), json.dumps(data, separators=(",", ":")).encode())

    def frame(self, event_id: int | None = None) -> bytes:
        line, key = (b"id: %d\n" % event_id, b'"id":%d,' % event_id) if event_id else (b"", b"")
        template = b'%bevent: %b\ndata: {%b"v":1,"type":"%b","data":%b}\n\n'
        return template % (line, self.type, key, self.type, self.data)


class EventLog:
    def __init__(self, kept: int = limits.KEPT_EVENTS) -> None:
        self._events: deque[Encoded] = deque(maxlen=kept)
        self._ever_subscribed = False
        self.subscribers: dict[Subscriber, None] = {}
        self.last_id = 0
        self.closed = False

    @property
    def first_id(self) -> int:
        return self.last_id - len(self._events) + 1

    def frame(self, event_id: int) -> bytes:
        return self._events[event_id - self.first_id].frame(event_id)

    def append(self, event: Encoded) -> None:
        self._events.append(event)
        self.last_id += 1
        for subscriber in tuple(self.subscribers):
            if subscriber.position < self.first_id - 1:
                subscriber.drop()
            subscriber.wake()

    def close(self, last: Encoded) -> None:
        self.closed = True
        self.append(last)

    def subscribe(
        self, after: int | None, wake: Callable[[], None], on_leave: Callable[[], None]
    ) -> "Subscriber":
        """Without `after`, the first subscriber starts at the beginning, and later ones now."""
        if after is None:
            after = self.last_id if self._ever_subscribed else 0
        self._ever_subscribed = True
        subscriber = Subscriber(self, after, wake, on_leave)
        self.subscribers[subscriber] = None
        return subscriber


class Subscriber:
    """`wake` says that there is something to take. `on_leave` is called once."""

    def __init__(
        self, log: EventLog, after: int, wake: Callable[[], None], on_leave: Callable[[], None]
    ) -> None:
        self._log = log
        self._on_leave = on_leave
        self._notices = b""
        self.wake = wake
        self.position = after
        self.dropped = False
        if not log.first_id - 1 <= after <= log.last_id:
            self.position = log.first_id - 1
            self._notify(
                wire.RESYNC_REQUIRED,
                reason="epoch_reset" if after > log.last_id else "ring_evicted",
                lastDeliveredId=after,
                earliestAvailableId=log.first_id,
            )

    @property
    def finished(self) -> bool:
        """Nothing is left to take, and nothing will come."""
        at_end = self._log.closed and self.position == self._log.last_id
        return (self.dropped or at_end) and not self._notices

    def take(self) -> bytes:
        """The next frames, about one write's worth; empty if there are none yet."""
        frames, self._notices = bytearray(self._notices), b""
        while not self.dropped and self.position < self._log.last_id and len(frames) < _WRITE_BYTES:
            self.position += 1
            frames += self._log.frame(self.position)
        return bytes(frames)

    def drop(self) -> None:
        self.dropped = True
        self._notify(wire.CLIENT_EVICTED, reason="queue_overflow", droppedAfter=self.position)
        self.leave()

    def leave(self) -> None:
        if self in self._log.subscribers:
            del self._log.subscribers[self]
            self._on_leave()

    def _notify(self, event_type: str, **data: object) -> None:
        self._notices += Encoded.of(event_type, data).frame()
