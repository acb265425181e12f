"""The official `mcp.Client` over a channel. Importing this module imports `mcp`, which is slow."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from mcp import Client
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter
from pydantic import ValidationError

from mcpslots.front.python.lease import Channel
from mcpslots.protocol.jsontext import dump, load
from mcpslots.protocol.messages import INTERNAL_ERROR, Json, failure


@asynccontextmanager
async def open_client(channel: Channel, **options: Any) -> AsyncIterator[Client]:
    """A connected `mcp.Client(**options)`. The channel stays open afterwards.

    The SDK's client must be left by the task that entered it, in stack order, and wraps errors in
    groups. It gets a task of its own here, which frees the caller from all three.
    """
    client = Client(_transport(channel), **options)
    connected, finished = asyncio.Event(), asyncio.Event()

    async def own() -> None:
        async with client:
            connected.set()
            await finished.wait()

    def ended(task: asyncio.Task[None]) -> None:
        connected.set()
        if not task.cancelled():
            task.exception()  # Taken, since a caller that was cancelled never will.

    owner = asyncio.create_task(own())
    owner.add_done_callback(ended)
    try:
        await connected.wait()
        if owner.done():
            raise _innermost(owner.exception() or asyncio.CancelledError())
    except asyncio.CancelledError:
        owner.cancel()
        raise
    try:
        yield client
    finally:
        finished.set()
        await asyncio.shield(owner)


def _innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


@asynccontextmanager
async def _transport(channel: Channel) -> AsyncIterator[Any]:
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception](math.inf)

    def deliver(message: Json) -> None:
        try:
            typed = jsonrpc_message_adapter.validate_python(message)
        except ValidationError:
            if "method" not in message and message.get("id") is not None:
                text = "The server's reply is malformed."
                deliver(load(failure(dump(message["id"]), INTERNAL_ERROR, text)))
            return
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            to_client.send_nowait(SessionMessage(typed))

    channel.on_message = deliver
    try:
        with to_client, incoming:
            yield incoming, _Outgoing(channel)
    finally:
        channel.on_message = lambda message: None


class _Outgoing:
    """The client's write stream. On a closed channel, each call fails with the cause."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    async def send(self, item: SessionMessage, /) -> None:
        message = item.message.model_dump(mode="json", by_alias=True, exclude_unset=True)
        self._channel.send(message)

    async def aclose(self) -> None:
        """Leave the channel open, because it belongs to the lease."""

    async def __aenter__(self) -> "_Outgoing":
        return self

    async def __aexit__(self, *exception: object) -> None:
        return None
