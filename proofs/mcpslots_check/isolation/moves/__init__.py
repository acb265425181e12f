"""What clients, servers and the daemon's user can do to the hub. Each function is one move."""

from mcpslots_check.isolation.moves import clients, daemon, oddities, servers
from mcpslots_check.isolation.moves.kinds import KINDS

__all__ = ["KINDS", "clients", "daemon", "oddities", "servers"]
