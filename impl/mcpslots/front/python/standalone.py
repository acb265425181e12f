"""A session without a pool: its own connections, under its own budget."""

import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from mcpslots.config.server import ServerConfig
from mcpslots.config.settings import read_settings
from mcpslots.front.python.pool import Listener, McpTransportPool
from mcpslots.front.python.session import Session
from mcpslots.host.runtime import logger
from mcpslots_spec.vocabulary import Mode


@asynccontextmanager
async def standalone_session(
    servers: Iterable[ServerConfig],
    *,
    client_budget: int | None = None,
    mode: Mode | None = None,
    workspace: str | os.PathLike[str] | None = None,
    on_event: Listener | None = None,
) -> AsyncIterator[Session]:
    """What is not given comes from QWEN_SERVE_MCP_CLIENT_BUDGET and QWEN_SERVE_MCP_BUDGET_MODE."""
    settings = read_settings(None if client_budget is None else str(client_budget), mode)
    if settings.notice:
        logger.warning("%s", settings.notice)
    async with McpTransportPool(
        servers,
        client_budget=settings.client_budget,
        mode=settings.mode,
        workspace=workspace,
        pooling=False,
    ) as pool:
        yield pool.open_session(on_event=on_event)
