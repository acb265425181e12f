"""JSON-RPC and the two eras of MCP, as pure functions on messages."""
