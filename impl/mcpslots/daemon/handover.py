"""What a shim says when it hands its standard input and output to the daemon.

It is eight digits that give the length of the rest, and then texts with a zero byte between them.
Clients wait for a shim at every start, so this does without `json`, which is slow to import.
"""

import os

_DIGITS = 8


def encode(*fields: str) -> bytes:
    body = b"\0".join(map(os.fsencode, fields))
    return b"%0*d%b" % (_DIGITS, len(body), body)


def decode(data: bytes) -> list[str] | None:
    """None until all of it has arrived."""
    length = data[:_DIGITS]
    if not length.isdigit() or len(data) < _DIGITS + int(length):
        return None
    return [os.fsdecode(field) for field in data[_DIGITS:].split(b"\0")]
