"""A client that speaks stdio: lines of JSON both ways. The connection is the session."""

from collections.abc import Callable
from typing import Final

from mcpslots.core import events
from mcpslots.core.definition import Definition
from mcpslots.core.effects import Reply, Tell
from mcpslots.front.mcp.exchange import Replies, split
from mcpslots.host.interface import Cancellable, Transport
from mcpslots.host.runtime import Runtime
from mcpslots.protocol.messages import INVALID_REQUEST, MAX_QUEUED_BYTES, Message
from mcpslots.protocol.reading import Invalid, LineSplitter, TooLargeError, from_client

# For calls that are in flight when the input ends, while the output is still being read.
LAST_CALLS_PATIENCE: Final = 5.0
_LOOK_AGAIN: Final = 0.1


class PipeClient:
    """An asyncio protocol."""

    def __init__(
        self, runtime: Runtime, definition: Definition, on_end: Callable[["PipeClient"], None]
    ) -> None:
        self._runtime, self._on_end = runtime, on_end
        self._session = runtime.join(f"stdio-{runtime.next_id()}")
        self._client = runtime.connect(self._session, definition, self)
        self._lines = LineSplitter()
        self._batches: dict[int, Replies] = {}  # by ticket
        self._timer: Cancellable | None = None
        self._has_ended = False

    def connection_made(self, transport: Transport) -> None:
        self._transport = transport

    def connection_lost(self, error: Exception | None) -> None:
        self.end("the client went away")

    def data_received(self, data: bytes) -> None:
        try:
            lines = self._lines.feed(data)
        except TooLargeError as error:
            self._write(Invalid(INVALID_REQUEST, str(error)).reply)
            self.end("the client's message was too large")
            return
        for line in lines:
            if line.strip() and not self._has_ended:
                self._take(line)

    def eof_received(self) -> bool:
        self.data_received(b"\n")
        self._finish_calls(LAST_CALLS_PATIENCE)
        return True

    def end(self, cause: str) -> None:
        if not self._has_ended:
            self._has_ended = True
            self._on_end(self)
            if self._timer is not None:
                self._timer.cancel()
            self._runtime.disconnect(self._client, cause)
            self._runtime.submit(events.Leave(self._session, cause))
            self._runtime.afterwards(self._transport.close)

    def tell(self, effect: Tell) -> None:
        self._write(effect.text)

    def reply(self, effect: Reply) -> None:
        batch = self._batches.get(effect.ticket)
        if batch is not None:
            batch.add(effect.text)
        if batch is None or not batch.due:
            self._batches.pop(effect.ticket, None)
            self._write(batch.text if batch else effect.text)
        if self._timer is not None and not self._is_busy():
            self.end("the client's input ended")

    def _take(self, line: bytes) -> None:
        try:
            payload = from_client(line)
        except TooLargeError as error:
            payload = Invalid(INVALID_REQUEST, str(error))
        if isinstance(payload, Invalid):
            self._write(payload.reply)
        elif isinstance(payload, Message):
            self._runtime.submit(events.FromClient(self._client, payload))
        else:
            ticket, (messages, batch) = self._runtime.next_id(), split(payload)
            if batch.due:
                self._batches[ticket] = batch
            else:
                self._write(batch.text)
            for message in messages:
                self._runtime.submit(events.FromClient(self._client, message, ticket))

    def _write(self, text: str | None) -> None:
        if self._transport.get_write_buffer_size() > MAX_QUEUED_BYTES:
            self._transport.abort()
        elif text is not None and not self._transport.is_closing():
            self._transport.write(f"{text}\n".encode())

    def _is_busy(self) -> bool:
        client = self._runtime.state.clients.get(self._client)
        return client is not None and bool(client.sent or client.waiting)

    def _finish_calls(self, patience: float) -> None:
        if patience <= 0 or self._transport.is_closing() or not self._is_busy():
            self.end("the client's input ended")
            return
        # The time counts only once the server has started, and has got every call.
        if not self._runtime.state.clients[self._client].waiting:
            patience -= _LOOK_AGAIN
        self._timer = self._runtime.host.call_later(_LOOK_AGAIN, self._finish_calls, patience)
