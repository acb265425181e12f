"""Talks to an adapter, which is the process that runs the budget under test.

Nothing that the adapter does is trusted. We write the cases without waiting for answers and then
close its input, so it may buffer as it likes. Each pipe has a thread, because that works on Windows
too.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from io import BufferedReader
from queue import Empty, Queue
from threading import Thread
from typing import IO, cast

from mcpslots_check.conform.protocol import Case, EndedEarly, ProtocolError, case_to_wire, to_line
from mcpslots_check.process_tree import ProcessTree
from mcpslots_check.reporting.text import shorten

MAX_LINE = MAX_STDERR = 64 * 2**20
TAIL_BYTES, TAIL_LINES = 2000, 15
POLL_SECONDS = 0.05


@dataclass
class Adapter:
    """This `Implementation` runs the adapter's command once each time that it is called."""

    command: Sequence[str]
    timeout: float
    stderr_tail: str = ""  # This is the end of the latest run's standard error.

    def __call__(self, cases: Sequence[Case]) -> Generator[object, None, None]:
        try:
            run = _Run(self.command, cases, self.timeout)
        except OSError as error:
            raise ProtocolError(f"cannot start {self.command[0]!r}: {error.strerror}") from None
        try:
            for _ in cases:
                yield run.read_answer()
            run.expect_exit()
        finally:
            self.stderr_tail = run.stop()


class _Run:
    def __init__(self, command: Sequence[str], cases: Sequence[Case], timeout: float) -> None:
        self._tree = ProcessTree(partial(_spawn, command), os.environ)
        self._process = process = self._tree.process
        self._timeout = timeout
        self._lines: Queue[bytes] = Queue(maxsize=2)
        self._stopped = False
        self._last_input_at = 0.0
        self._stderr, self._stderr_size = b"", 0
        self._stderr_reader = Thread(target=self._read_stderr, args=[process.stderr], daemon=True)
        self._stderr_reader.start()
        Thread(target=self._read_stdout, args=[process.stdout], daemon=True).start()
        Thread(target=self._write, args=[process.stdin, cases], daemon=True).start()

    def read_answer(self) -> object:
        line = self._next_line(f"no answer came within {self._timeout:g} s (see --timeout)")
        if not line:
            raise EndedEarly(f"the adapter {self._ending()} before it answered")
        if len(line) > MAX_LINE:
            raise ProtocolError(f"the adapter sent a line longer than {MAX_LINE // 2**20} MiB")
        try:
            return json.loads(line.decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            if not line.endswith(b"\n"):
                cut = f"the adapter {self._ending()} in the middle of the line {_quote(line)}"
                raise EndedEarly(cut) from None
            raise ProtocolError(
                f"the adapter printed {_quote(line)}, which is not one line of JSON in UTF-8 "
                f"({error}). Standard output is for answers alone; log to standard error"
            ) from None

    def expect_exit(self) -> None:
        late = f"the adapter did not exit within {self._timeout:g} s of the end of its input"
        if line := self._next_line(late):
            raise ProtocolError(f"the adapter printed {_quote(line)} after its last answer")
        ending = self._ending()
        if self._process.returncode != 0:
            raise ProtocolError(f"the adapter {ending} after its last answer")
        self._check_stderr()

    def stop(self) -> str:
        """End every process, and return the tail of standard error."""
        self._stopped = True
        self._tree.kill()
        with suppress(Empty):
            while True:
                self._lines.get_nowait()
        self._stderr_reader.join(1)
        return "\n".join(self._stderr.decode(errors="replace").splitlines()[-TAIL_LINES:])

    def _next_line(self, late: str) -> bytes:
        asked_at = time.monotonic()
        while True:
            self._check_stderr()
            with suppress(Empty):
                return self._lines.get(timeout=POLL_SECONDS)
            if self._process.poll() is not None:
                self._tree.kill()  # A child of the adapter may be holding the pipe open.
            # An adapter that still takes cases is not hanging.
            if time.monotonic() > max(asked_at, self._last_input_at) + self._timeout:
                raise ProtocolError(late)

    def _check_stderr(self) -> None:
        if self._stderr_size > MAX_STDERR:
            raise ProtocolError(f"the adapter wrote over {MAX_STDERR // 2**20} MiB to stderr")

    def _ending(self) -> str:
        try:
            status = self._process.wait(self._timeout)
        except subprocess.TimeoutExpired:
            return "closed its output and went on running"
        return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"

    def _write(self, stdin: IO[bytes], cases: Sequence[Case]) -> None:
        with suppress(OSError), stdin:  # The reader of the answers reports why the pipe broke.
            for case in cases:
                stdin.write(to_line(case_to_wire(case)))
                self._last_input_at = time.monotonic()

    def _read_stdout(self, stdout: IO[bytes]) -> None:
        with stdout:
            while not self._stopped:
                line = stdout.readline(MAX_LINE + 1)
                self._lines.put(line)
                if not line or len(line) > MAX_LINE:
                    break

    def _read_stderr(self, stderr: IO[bytes]) -> None:
        with stderr:
            while chunk := cast(BufferedReader, stderr).read1(2**16):
                self._stderr = (self._stderr + chunk)[-TAIL_BYTES:]
                self._stderr_size += len(chunk)


def _spawn(command: Sequence[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    # On Windows, `npx` is really npx.cmd, and only a search of PATH finds that.
    program = shutil.which(command[0]) if sys.platform == "win32" else None
    return subprocess.Popen(
        [program or command[0], *command[1:]],
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=2**16,
        start_new_session=True,
    )


def _quote(line: bytes) -> str:
    return repr(shorten(line.decode(errors="replace").rstrip("\r\n"), 100))
