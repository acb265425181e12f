"""`McpBudget` is the reference implementation of the budget."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock

from mcpslots.budget.outbox import Outbox, logger
from mcpslots_spec.vocabulary import (
    MODES,
    TRANSPORTS,
    BudgetEvent,
    BudgetWarning,
    Mode,
    Refusals,
    RefusedBatch,
    ReserveResult,
    Transport,
)


class McpBudget:
    """A budget counts a workspace's MCP servers by name, against a cap. It is thread-safe.

    Reserve before you start a server, and release when it is gone:

    >>> budget = McpBudget(client_budget=1, mode="enforce")
    >>> budget.try_reserve("github"), budget.try_reserve("jira")
    ('reserved', 'refused')
    >>> budget.release("github"), budget.try_reserve("jira")
    (True, 'reserved')

    This is not a semaphore: nothing waits, and a name holds one slot however often it asks.

    Without a `mode`, a cap means "warn" and no cap means "off".

    `on_event` gets each event once and in order, with no lock held, so it may call the budget.
    Under contention it may run on another caller's thread. Its exceptions are logged.

    `live_count` tells how many servers are connected, for events. It runs under the lock and
    must not call the budget. Without it, or if it raises, events carry the reserved count.
    """

    __slots__ = (
        "_armed",
        "_cap",
        "_depth",
        "_held",
        "_last_refused",
        "_limit",
        "_live_count",
        "_lock",
        "_mode",
        "_outbox",
        "_queued",
        "_rearm_below",
        "_warn_at",
    )

    def __init__(
        self,
        *,
        client_budget: int | None = None,
        mode: Mode | None = None,
        on_event: Callable[[BudgetEvent], object] | None = None,
        live_count: Callable[[], int] | None = None,
    ) -> None:
        if client_budget is not None and (
            isinstance(client_budget, bool)
            or not isinstance(client_budget, int)
            or client_budget < 1
        ):
            raise ValueError(
                f"client_budget must be a positive integer or None, not {client_budget!r}"
            )
        if mode is None:
            mode = "off" if client_budget is None else "warn"
        if mode not in MODES:
            raise ValueError(f"mode must be one of {', '.join(MODES)}, not {mode!r}")
        for label, callback in (("on_event", on_event), ("live_count", live_count)):
            if callback is not None and not callable(callback):
                raise TypeError(f"{label} must be callable, not {callback!r}")

        self._cap = client_budget
        self._mode = mode
        # This is the cap that slots are counted against. It is 0 when nothing is tracked.
        self._limit = 0 if mode == "off" or client_budget is None else client_budget
        self._warn_at = (3 * self._limit + 3) // 4
        self._rearm_below = (3 * self._limit + 7) // 8
        self._outbox = None if mode == "off" or on_event is None else Outbox(on_event)
        self._live_count = live_count
        self._lock = Lock()
        self._held: set[str] = set()
        self._armed = True
        self._depth = 0
        self._queued: dict[str, Transport] = {}
        self._last_refused: dict[str, Transport] = {}

    def try_reserve(self, name: str) -> ReserveResult:
        """Take a slot for `name`. If the answer is "refused", call `record_refusal` next."""
        # Here and in `release`, acquire and finally are measurably faster than `with`.
        self._lock.acquire()
        try:
            held = self._held
            if name in held:
                return "already_held"
            if len(held) + 1 < self._warn_at:
                held.add(name)
                return "reserved"
            if not self._limit:
                return "reserved"
            if len(held) >= self._limit and self._mode == "enforce":
                return "refused"
            held.add(name)
            if not self._armed:
                return "reserved"
            self._armed = False
            if self._outbox is None:
                return "reserved"
            self._outbox.put(BudgetWarning(self._count_live(), len(held), self._limit, self._mode))
        finally:
            self._lock.release()
        self._outbox.deliver()
        return "reserved"

    def release(self, name: str) -> bool:
        """Free the slot of `name`. Return False if it holds none."""
        self._lock.acquire()
        try:
            held = self._held
            if name not in held:
                return False
            held.remove(name)
            if not self._armed and len(held) < self._rearm_below:
                self._armed = True
            return True
        finally:
            self._lock.release()

    def record_refusal(self, name: str, transport: Transport) -> None:
        """Report a refused server when the outermost pass ends, or now if no pass is open."""
        if transport not in TRANSPORTS:
            raise ValueError(f"transport must be one of {', '.join(TRANSPORTS)}, not {transport!r}")
        if self._mode != "enforce" or not self._limit:
            return
        with self._lock:
            self._queued[name] = transport
            if not self._depth:
                self._flush()
        self._deliver()

    def begin_bulk_pass(self) -> None:
        """Open a discovery pass. The outermost one clears `refused_server_names`."""
        with self._lock:
            # The list is empty throughout a pass, so an inner pass may clear it too.
            self._last_refused = {}
            self._depth += 1

    def end_bulk_pass(self) -> None:
        """Close a pass. The outermost one emits its refusals as one batch."""
        with self._lock:
            if not self._depth:
                return
            self._depth -= 1
            if not self._depth and self._queued:
                self._flush()
        self._deliver()

    @contextmanager
    def bulk_pass(self) -> Iterator[None]:
        """Open a pass that ends with the `with` block, even if the block raises."""
        self.begin_bulk_pass()
        try:
            yield
        finally:
            self.end_bulk_pass()

    @property
    def reserved_slots(self) -> frozenset[str]:
        with self._lock:
            return frozenset(self._held)

    @property
    def reserved_count(self) -> int:
        with self._lock:
            return len(self._held)

    @property
    def refused_server_names(self) -> tuple[str, ...]:
        """These are the names of the latest batch. The next pass clears them when it begins."""
        with self._lock:
            return tuple(self._last_refused)

    @property
    def client_budget(self) -> int | None:
        return self._cap

    @property
    def mode(self) -> Mode:
        return self._mode

    def __repr__(self) -> str:
        return f"<McpBudget mode={self._mode} cap={self._cap} reserved={len(self._held)}>"

    def _flush(self) -> None:
        # The map is never written again, so the event can share it.
        self._last_refused, self._queued = self._queued, {}
        if self._outbox is not None:
            refusals = Refusals(self._last_refused)
            self._outbox.put(
                RefusedBatch(refusals, self._count_live(), len(self._held), self._limit, self._mode)
            )

    def _deliver(self) -> None:
        if self._outbox is not None:
            self._outbox.deliver()

    def _count_live(self) -> int:
        if self._live_count is not None:
            try:
                return self._live_count()
            except Exception:
                logger.exception("the budget's live count source raised")
        return len(self._held)
