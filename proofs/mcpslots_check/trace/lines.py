"""Reads a trace line by line, in constant memory."""

import io
import json
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from mcpslots.budget.recording import TRACE_FORMAT, TRACE_VERSION
from mcpslots_check.conform.protocol import is_whole, show

MAX_LINE = 64 * 2**20
HEADER = json.dumps({"format": TRACE_FORMAT, "version": TRACE_VERSION})
PROGRESS_EVERY = 2000  # lines


class TraceError(Exception):
    """This error means that the file is not a trace, so there is nothing to judge."""


def is_header(entry: dict[str, Any]) -> bool:
    return entry.get("format") == TRACE_FORMAT and "id" not in entry


class Lines:
    """Iterating gives each line's number and object. The first line must be a known header."""

    def __init__(self, file: BinaryIO, on_progress: Callable[[int], None]) -> None:
        # A line may be cut off in the middle of a character.
        self._text = io.TextIOWrapper(file, encoding="utf-8", errors="surrogateescape")
        self._on_progress = on_progress
        self.cut_off = 0

    def __iter__(self) -> Iterator[tuple[int, dict[str, Any]]]:
        started = False
        # A cut-off line is an error, unless it turns out to be the last of a recording.
        cut: TraceError | None = None
        for number, line in self._nonblank():
            try:
                entry = json.loads(line)
            except (ValueError, RecursionError) as error:
                problem = TraceError(f"line {number} is not a line of JSON in UTF-8: {show(line)}")
                if cut or not _is_cut_off(line, error):
                    raise cut or problem from None
                cut = problem
                self.cut_off += 1
                continue
            if not isinstance(entry, dict):
                raise cut or TraceError(f"line {number} is not a JSON object: {show(entry)}")
            if is_header(entry):
                _check_version(number, entry.get("version"))
                started, cut = True, None
            elif cut or not started:
                raise cut or TraceError(f"line {number}: a trace starts with the line {HEADER}")
            yield number, entry

    def _nonblank(self) -> Iterator[tuple[int, str]]:
        number = read = 0
        try:
            while line := self._text.readline(MAX_LINE + 1):
                number += 1
                read += len(line)
                if len(line) > MAX_LINE:
                    raise TraceError(f"line {number} is longer than {MAX_LINE // 2**20} MiB")
                if number % PROGRESS_EVERY == 0:
                    self._on_progress(read)
                if line := line.lstrip("\ufeff").strip():
                    yield number, line
        finally:
            if not self._text.closed:
                self._text.detach()  # The caller still owns the file, so it must stay open.


def _is_cut_off(line: str, error: Exception) -> bool:
    """Tell whether the line is only the start of an object, and not a whole one with a mistake."""
    return (
        isinstance(error, json.JSONDecodeError)
        and line.startswith("{")
        and error.msg != "Extra data"
        and (error.msg.startswith("Unterminated string") or "}" not in line[error.pos :])
    )


def _check_version(number: int, version: Any) -> None:
    if not is_whole(version) or version < 1:
        raise TraceError(f"line {number}: the header must be {HEADER}")
    if version > TRACE_VERSION:
        raise TraceError(f"line {number}: the trace has version {version}; upgrade mcpslots")
