"""MCP clients: over streamable HTTP, and over a pair of pipes."""
