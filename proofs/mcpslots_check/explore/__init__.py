"""The one explorer: it searches every state of any core, in any world that is made for it."""
