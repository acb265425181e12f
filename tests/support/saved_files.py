"""Config files as a test wants them on disk."""

import json


def save(path, content):
    """Write bytes, text or JSON to a path, with line endings exactly as given."""
    path.parent.mkdir(parents=True, exist_ok=True)
    data = content if isinstance(content, str | bytes) else json.dumps(content, indent=2)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path
