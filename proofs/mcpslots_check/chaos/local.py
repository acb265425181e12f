"""A modelled server as a simulated process, with the faults that a process can have."""

import errno
import os
from collections.abc import Collection
from math import inf
from typing import Final

from mcpslots_check.chaos.clients import FULL
from mcpslots_check.chaos.host.process import SIGKILL, Process, Program
from mcpslots_check.chaos.scene import torn
from mcpslots_check.chaos.servers import Debt, Life, Server
from mcpslots_check.isolation.client import parse

_LATENCY: Final = (0, 0.0003, 0.002, 0.02)
_GLUE_TIME: Final = 0.04
_NOISE: Final = (b"Listening on stdio\n", b'{"level":"info","msg":"tick"}\n', b"\n", b"\xff{\r\n")


class LocalLife(Life, Program):
    def __init__(self, server: Server, process: Process) -> None:
        Life.__init__(self, server, int(process.command[1]))
        self.process, process.size = process, server.plan.size
        self._unsaid: list[tuple[str, object, Collection[Debt]]] = []
        self._silent_until = self.born + server.chance.choice(_LATENCY) * 10
        self._is_due = False
        kind = server.plan.kind
        if server.suffers("refused start"):
            process.is_running = False
            self.doom()
            self.end()
            raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN))
        if kind == "crashing" or server.suffers("failed start"):
            process.complain(b"Error: no such module\n")
            self.doom()
            self._silent_until = inf
            self.clock.call_later(server.chance.choice(_LATENCY), process.exit, 1)
        elif kind == "hanging" or server.suffers("hung start"):
            self.doom()
            self._silent_until = inf
        elif kind == "slow" or server.suffers("slow start"):
            self._silent_until = self.born + (server.start_time or 1)
            process.dying_time = 0.5

    @property
    def is_alive(self) -> bool:
        return self.process.is_alive

    @property
    def is_out_of_order(self) -> bool:
        is_silent = self._silent_until > self.clock.time
        return is_silent or self.process.unsent > 0 or not self.process.is_running

    def on_input(self, data: bytes) -> None:
        for line in data.decode().splitlines():
            self.take(parse(line))

    def on_input_closed(self) -> None:
        self.stop()
        if self.process.is_alive and self.server.suffers("ignored signal"):
            self.process.ignores_sigterm = True
        elif self._silent_until < inf:
            delay = self.process.dying_time + self.server.chance.choice(_LATENCY)
            self.clock.call_later(delay, self.process.exit, 0)

    def on_forgotten(self) -> None:
        self.end()

    def say(self, text: str, about: object = None, debts: Collection[Debt] = ()) -> None:
        self._unsaid.append((text, about, debts))
        if "glued lines" in self.server.faults:
            self._silent_until = max(
                self._silent_until, self.clock.time + _GLUE_TIME * (not self._is_due)
            )
        if not self._is_due:
            self._speak()

    # Faults

    def crash(self, *, leaves_helper: bool = False) -> None:
        if self.process.is_running:
            self.scene.injected["orphan" if leaves_helper else "crash"] += 1
            self.doom()
            self.process.has_helper = leaves_helper
            if self.server.suffers("torn line"):
                self.process.print(b'{"jsonrpc":"2.0","method":"notifica')
            self.process.exit(-SIGKILL)

    def close_output(self) -> None:
        self.scene.injected["closed output"] += 1
        self.doom()
        self.process.close_output()

    def freeze(self, seconds: float) -> None:
        self.scene.injected["freeze"] += 1
        self.impair()
        self._silent_until = max(self._silent_until, self.clock.time + seconds)

    def fill_pipe(self, seconds: float) -> None:
        # A process cannot be this far behind before it has even been told its roots.
        if self.ready < self.clock.time and not self.model.wants_roots:
            self.scene.injected["full server pipe"] += 1
            self.impair()
            self.process.stop_reading(FULL)
            self.clock.call_later(seconds, self.process.resume_reading)

    def _speak(self) -> None:
        server, process = self.server, self.process
        self._is_due = self._silent_until > self.clock.time
        if self._is_due:
            if self._silent_until < inf:
                server.active_at = max(server.active_at, self._silent_until)
                self.clock.call_at(self._silent_until, self._speak)
            return
        said, self._unsaid = self._unsaid, []
        data = "".join([f"{text}\n" for text, _, _ in said]).encode()
        if len(said) > 1:
            server.suffers("glued lines")
        if server.suffers("noise"):
            data = server.chance.choice(_NOISE) + data
            process.complain(server.chance.choice(_NOISE))
        arrivals: list[float] = []  # of the end of each line
        for piece in torn(data, server.chance) if server.suffers("torn line") else (data,):
            arrivals += [process.print(piece, server.chance.choice(_LATENCY))] * piece.count(b"\n")
        for message, arrival in zip(said, arrivals[-len(said) :], strict=False):
            self._sent(*message, arrival)
