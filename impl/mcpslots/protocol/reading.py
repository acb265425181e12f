"""Turns what peers send into messages. Clients are read strictly, and servers leniently.

A client can be told what is wrong with its input. A server cannot, and its caller would wait in
vain. So a reply that is sloppy is put right, and one that is past repair becomes an error reply.
"""

import re
from typing import Any, Final, NamedTuple

from mcpslots.protocol import jsontext
from mcpslots.protocol.messages import (
    INTERNAL_ERROR,
    INVALID_REQUEST,
    MAX_MESSAGE_BYTES,
    PARSE_ERROR,
    Message,
    defect,
    failure,
    is_id,
)

MAX_BATCH: Final = 1000
MAX_DEPTH: Final = 500  # Near Python's own limit, a message could be read once and not again.
OVER_THE_LIMIT: Final = f"over the limit of {MAX_MESSAGE_BYTES >> 20} MiB"

# The id of a reply stands before or after its result, so the two ends of the text show it.
_ID: Final = r'"id"\s*:\s*"?(\d{1,19})(?:\.0)?"?'
_VERSION: Final = r'"jsonrpc"\s*:\s*"2\.0"'
_REPLY_HEAD: Final = re.compile(rf'\{{(?:\s*(?:{_VERSION}|{_ID})\s*,){{0,2}}\s*"(?:result|error)"')
_REPLY_TAIL: Final = re.compile(rf",\s*{_ID}\s*(?:,\s*{_VERSION}\s*)?\}}\s*\Z")
_MESSAGE_HEAD: Final = re.compile(r'\{\s*"(?:jsonrpc|id|result|error|method|params)"')
_END_BYTES: Final = 128
_MAX_CUTS: Final = 16  # A line that is this many times the limit will not end.
_MAX_FALSE_STARTS: Final = 8  # Each may cost a pass over the whole line.


class Invalid(NamedTuple):
    """Input from a client that is no message."""

    code: int
    text: str
    id_text: str = "null"

    @property
    def reply(self) -> str:
        return failure(self.id_text, self.code, self.text)


class TooLargeError(Exception):
    """A line is over the limit, and it is not the reply to any one call."""


def from_client(data: bytes | bytearray) -> Message | Invalid | list[Message | Invalid]:
    """One line or one HTTP body. A list is a batch. Raises TooLargeError for a long batch."""
    try:
        text = _one_line(data.decode("utf-8-sig"))
        if text.startswith("{") and len((message := Message(text)).text) == len(text):
            return _checked(message)
        value = jsontext.load(text)
        if not isinstance(value, list) or not value:
            return _checked(None)
        if len(value) > MAX_BATCH:
            raise TooLargeError(f"The batch is over the limit of {MAX_BATCH} messages.")
        return [_checked(message) for message in _batch(text)]
    except RecursionError:
        return Invalid(PARSE_ERROR, "The message is nested too deeply.")
    except ValueError as error:
        return Invalid(PARSE_ERROR, f"The message is not JSON: {error}")


def from_server(text: str) -> list[Message]:
    """The messages in one line, body or event. Other output is skipped."""
    text = _one_line(text.removeprefix("\ufeff"))
    found: list[Message | None] = []
    position = false_starts = 0
    is_noisy = False
    while position < len(text) and false_starts < _MAX_FALSE_STARTS:
        start = position
        if text[start] != "{" or false_starts:
            if (head := _MESSAGE_HEAD.search(text, position)) is None:
                break
            start = head.start()
            is_noisy = is_noisy or bool(text[position:start].strip("[, "))
        try:
            message = _not_too_deep(Message(text, start))
        except (ValueError, RecursionError) as error:
            why = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
            if reply := _error_for(text[start:], f"The server's reply cannot be read: {why}."):
                found.append(Message(reply))
                break
            position, false_starts, is_noisy = start + 1, false_starts + 1, True
            continue
        position = start + len(message.text)
        # After other output, a request is most likely the server's log of what it was sent.
        if message.method is None or not is_noisy:
            found.append(_repaired(message))
    return [message for message in found if message is not None]


def _one_line(text: str) -> str:
    """In JSON a line break is only white space, but it would end a message on stdio."""
    return text.strip().replace("\r", " ").replace("\n", " ")


def _batch(text: str) -> list[Message | None]:
    spans = jsontext.items(text)
    return [Message(text, start) if text[start] == "{" else None for _, start, _ in spans]


def _not_too_deep(message: Message) -> Message:
    """Raise RecursionError, as the parser does, if the message is nested past the limit."""
    if message.text.count("[") + message.text.count("{") <= MAX_DEPTH:
        return message
    level: list[Any] = [message.body]
    for _ in range(MAX_DEPTH):
        members = (it.values() if type(it) is dict else it for it in level)
        level = [it for values in members for it in values if type(it) in (dict, list)]
        if not level:
            return message
    raise RecursionError


def _checked(message: Message | None) -> Message | Invalid:
    if message is None:
        return Invalid(INVALID_REQUEST, "Invalid message: a message must be a JSON object.")
    if (why := defect(_not_too_deep(message))) is None:
        return message
    has_id = "method" in message.body and is_id(message.id)
    return Invalid(
        INVALID_REQUEST, f"Invalid message: {why}.", message.id_text if has_id else "null"
    )


def _repaired(message: Message) -> Message | None:
    body = message.body
    if message.method is not None:
        return message if isinstance(message.method, str) and "jsonrpc" in body else None
    has_result, has_error = "result" in body, body.get("error") is not None
    if body.get("jsonrpc") == "2.0" and has_result != has_error == ("error" in body):
        if has_result or "code" in message.error:
            return message
    elif "jsonrpc" not in body and not (message.error or isinstance(body.get("result"), dict)):
        return None  # It is some other JSON, such as a line of a log.
    kind = "error" if has_error else "result"
    if "code" in message.error or (has_result and not has_error):
        value = jsontext.find(message.text, [kind])
        return Message(f'{{"jsonrpc":"2.0","id":{message.id_text},"{kind}":{value}}}')
    text = "The server's reply has neither a result nor a well-formed error."
    data = jsontext.find(message.text, ["error"])
    return Message(failure(message.id_text, INTERNAL_ERROR, text, data))


def _error_for(reply: str, text: str) -> str | None:
    """An error in place of a reply that cannot be passed on, if its ends show whose it is."""
    head = _REPLY_HEAD.match(reply)
    for end in (head, _REPLY_TAIL.search(reply[-_END_BYTES:])) if head else ():
        if end and end[1]:
            return failure(str(int(end[1])), INTERNAL_ERROR, text)
    return None


class LineSplitter:
    """Cuts a stream into lines, in time linear in their length.

    A reply over the limit becomes an error reply, so that it fails no call but its own.
    """

    def __init__(self) -> None:
        self.unfinished = bytearray()
        self._cuts = 0  # how often the middle of the unfinished line was dropped

    def feed(self, data: bytes) -> list[bytes]:
        """The lines that `data` completes. Raises TooLargeError for another line over the limit."""
        lines = data.split(b"\n")
        if len(self.unfinished) + len(lines[0]) > MAX_MESSAGE_BYTES:
            self.unfinished += lines[0]
            lines[0] = b""
            del self.unfinished[_END_BYTES:-_END_BYTES]
            self._cuts += 1
            if self._cuts > _MAX_CUTS or not _REPLY_HEAD.match(self.unfinished.decode("latin-1")):
                raise TooLargeError(f"The message is {OVER_THE_LIMIT}.")
        rest = lines.pop()
        if lines and self.unfinished:
            self.unfinished += lines[0]
            lines[0] = self._refusal() if self._cuts else bytes(self.unfinished)
            self.unfinished.clear()
            self._cuts = 0
        self.unfinished += rest
        return lines

    def _refusal(self) -> bytes:
        reply = _error_for(self.unfinished.decode("latin-1"), f"The reply is {OVER_THE_LIMIT}.")
        if reply is None:
            raise TooLargeError(f"The message is {OVER_THE_LIMIT}.")
        return reply.encode()
