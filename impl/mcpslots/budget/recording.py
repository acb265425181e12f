"""Records what budgets do, as a trace that `mcpslots-check trace` replays through the model."""

import errno
import json
import os
from collections.abc import Callable, Mapping
from itertools import count
from threading import Lock
from typing import Final, Self, TextIO, TypeVar

from mcpslots.budget.outbox import Outbox, logger
from mcpslots.budget.slots import McpBudget
from mcpslots_spec.vocabulary import BudgetEvent, Mode, ReserveResult, Transport

TRACE_FORMAT: Final = "mcpslots-trace"
TRACE_VERSION: Final = 1

Result = TypeVar("Result")


class TraceLog:
    """A log writes a trace in JSON Lines. Any number of budgets and threads may share one.

    Given a path, the log appends to that file. It raises OSError if the file holds something other
    than a trace. Given a stream, it leaves closing to the caller. It flushes each line. If a write
    fails, it logs the error and stops recording, because a trace with a gap would be false.
    """

    def __init__(self, target: str | os.PathLike[str] | TextIO) -> None:
        self._owns_stream = isinstance(target, str | os.PathLike)
        if isinstance(target, str | os.PathLike):
            target = _open_to_append(target)
        self._stream = target
        self._lock = Lock()
        self._recording = True
        self._open_ids: set[str] = set()
        self._numbers = count(2)
        self._write({"format": TRACE_FORMAT, "version": TRACE_VERSION})

    def close(self) -> None:
        """Stop recording. The budgets go on working."""
        with self._lock:
            self._recording = False
            if self._owns_stream:
                try:
                    self._stream.close()
                except OSError as error:
                    logger.error("the trace is incomplete: %s", error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open_budget(self, label: str, config: Mapping[str, object]) -> str:
        with self._lock:
            budget_id = label
            while budget_id in self._open_ids:
                budget_id = f"{label}#{next(self._numbers)}"
            self._open_ids.add(budget_id)
        self._write({"id": budget_id, "config": config})
        return budget_id

    def _close_budget(self, budget_id: str) -> None:
        self._write({"id": budget_id, "closed": True})
        with self._lock:
            self._open_ids.remove(budget_id)

    def _write(self, line: Mapping[str, object]) -> None:
        with self._lock:
            if not self._recording:
                return
            try:
                self._stream.write(json.dumps(line, separators=(",", ":")) + "\n")
                self._stream.flush()
            except Exception as error:
                self._recording = False
                logger.error("the trace ends here, because it cannot be written: %s", error)


def _open_to_append(path: str | os.PathLike[str]) -> TextIO:
    start = b""
    if os.path.isfile(path):
        with open(path, "rb") as earlier:
            start = earlier.read(1024)
    if start.strip() and f'"{TRACE_FORMAT}"'.encode() not in start.lstrip().partition(b"\n")[0]:
        raise FileExistsError(errno.EEXIST, "the file exists and is not a trace", os.fspath(path))
    stream = open(path, "a", encoding="utf-8")  # noqa: SIM115
    if start:
        stream.write("\n")  # The previous recording may end in the middle of a line.
    return stream


class RecordingBudget(McpBudget):
    """This `McpBudget` writes each call to `log`, in the order in which the calls take effect.

    `label` names the budget in the trace. It gets a number if another open budget has it.
    """

    __slots__ = ("_emitted", "_id", "_log", "_order", "_owner_outbox", "_supplied_live")

    def __init__(
        self,
        log: TraceLog,
        label: str = "budget",
        *,
        client_budget: int | None = None,
        mode: Mode | None = None,
        on_event: Callable[[BudgetEvent], object] | None = None,
        live_count: Callable[[], int] | None = None,
    ) -> None:
        super().__init__(
            client_budget=client_budget, mode=mode, on_event=on_event, live_count=live_count
        )
        # Events are caught as a call emits them, and go to the owner once its line is written.
        self._emitted: list[BudgetEvent] = []
        self._owner_outbox, self._outbox = self._outbox, Outbox(self._emitted.append)
        self._supplied_live: int | None = None
        self._order = Lock()
        self._log = log
        self._id: str | None = log._open_budget(label, {"mode": self.mode, "budget": client_budget})

    def try_reserve(self, name: str) -> ReserveResult:
        return self._record("tryReserve", super().try_reserve, name=name)

    def release(self, name: str) -> bool:
        return self._record("release", super().release, name=name)

    def record_refusal(self, name: str, transport: Transport) -> None:
        self._record("recordRefusal", super().record_refusal, name=name, transport=transport)

    def begin_bulk_pass(self) -> None:
        self._record("beginBulkPass", super().begin_bulk_pass)

    def end_bulk_pass(self) -> None:
        self._record("endBulkPass", super().end_bulk_pass)

    def stop_recording(self) -> None:
        """Close this budget's part of the trace, so that a reader can forget it."""
        with self._order:
            if self._id is not None:
                self._log._close_budget(self._id)
                self._id = None

    def _count_live(self) -> int:
        live = super()._count_live()
        if self._live_count is not None:
            self._supplied_live = live
        return live

    def _record(self, op: str, method: Callable[..., Result], **arguments: str) -> Result:
        with self._order:
            self._emitted.clear()
            self._supplied_live = None
            result = method(**arguments)
            if self._owner_outbox is not None:
                for event in self._emitted:
                    self._owner_outbox.put(event)
            if self._id is not None:
                call: dict[str, object] = {"id": self._id, "op": op, **arguments}
                if self._supplied_live is not None:
                    call["liveCount"] = self._supplied_live
                self._log._write(call | self._observation(result))
        if self._owner_outbox is not None:
            self._owner_outbox.deliver()
        return result

    def _observation(self, result: object) -> dict[str, object]:
        # A line has counts instead of lists, so that it does not grow with the slots held.
        return {
            "result": result,
            "events": [event.to_wire() for event in self._emitted],
            "reservedCount": len(self._held),
            "refusedCount": len(self._last_refused),
        }
