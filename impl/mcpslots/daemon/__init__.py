"""How programs find a running daemon, and talk to it."""
