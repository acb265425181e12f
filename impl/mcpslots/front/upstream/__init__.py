"""The routes of `qwen serve` that concern the budget, with their sessions and events."""
