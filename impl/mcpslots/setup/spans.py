"""Where in the text of a JSON or TOML file the commands and their arguments are written.

The parsers give no offsets, and the libraries that edit such files do not keep every byte. This
scan checks nothing, so give it only a text that has been parsed.
"""

import json
import re
from dataclasses import dataclass, field

from mcpslots.config.dialects import Keys

_WANTED = ("command", "path", "args")

_QUOTED = r'"(?:[^"\\]++|\\.)*+"'
_JSON_GAP = re.compile(r"(?:\s++|//[^\r\n]*+|/\*.*?\*/)*+", re.DOTALL)
_JSON_WORD = re.compile(rf"{_QUOTED}|[^\s,\]}}/]++")
_TOML_GAP = re.compile(r"(?:\s++|#[^\r\n]*+)*+")
_TOML_KEY = re.compile(rf"{_QUOTED}|'[^']*+'|[\w-]++")
_TOML_WORD = re.compile(
    r'"""(?:[^"\\]++|\\.|"(?!""))*+"{3,5}'
    r"|'''.*?'{3,5}"
    rf"|{_QUOTED}|'[^']*+'|[^\s#,\]}}]++(?: \d[^\s#,\]}}]*+)?",  # a date may have a time after it
    re.DOTALL,
)


@dataclass
class Span:
    """Where a value is written. All numbers are offsets in the text."""

    start: int
    end: int = 0
    comma: int | None = None  # the comma that follows the value
    items: list["Span"] = field(default_factory=list)
    key_start: int = 0  # where its key starts, which in TOML may be a.b.command
    name_start: int = 0  # where the last part of that key starts
    is_inline: bool = True  # otherwise it is a line of TOML
    is_repeated: bool = False


def find_spans(text: str, *, toml: bool) -> dict[Keys, Span]:
    scan = _Scan(text, toml)
    if toml:
        scan.lines()
    elif scan.peek():
        scan.value(())
    return scan.found


class _Scan:
    def __init__(self, text: str, toml: bool) -> None:
        self.found: dict[Keys, Span] = {}
        self._text, self._toml, self._at = text, toml, 0
        self._gap = _TOML_GAP if toml else _JSON_GAP

    def peek(self) -> str:
        """Skip spaces and comments, and return the next character."""
        self._take(self._gap)
        return self._text[self._at : self._at + 1]

    def lines(self) -> None:
        table: Keys | None = ()
        while char := self.peek():
            if char == "[":
                brackets = 2 if self._text.startswith("[[", self._at) else 1
                self._at += brackets
                keys, _ = self._key()
                table = keys if brackets == 1 else None
                self._at += brackets
            else:
                self._pair(table).is_inline = False

    def value(self, keys: Keys | None) -> Span:
        """`keys` is None inside a list, where no server is."""
        opening = self.peek()
        span = Span(self._at)
        if opening in "[{":
            self._at += 1
            last = Span(0)
            while (char := self.peek()) not in "]}":
                if char == ",":
                    last.comma = self._at
                    self._at += 1
                elif opening == "{":
                    last = self._pair(keys)
                else:
                    span.items.append(last := self.value(None))
            self._at += 1
        else:
            self._take(_TOML_WORD if self._toml else _JSON_WORD)
        span.end = self._at
        return span

    def _pair(self, table: Keys | None) -> Span:
        key_start = self._at
        names, name_start = self._key()
        self._at += 1
        keys = None if table is None else (*table, *names)
        span = self.value(keys)
        if keys and keys[-1] in _WANTED:
            span.key_start, span.name_start = key_start, name_start
            span.is_repeated = keys in self.found
            self.found[keys] = span
        return span

    def _key(self) -> tuple[Keys, int]:
        """The parts of a key, and where the last one starts."""
        names = []
        while True:
            self.peek()
            start = self._at
            names.append(self._name(self._take(_TOML_KEY if self._toml else _JSON_WORD)))
            if self.peek() != ".":
                return tuple(names), start
            self._at += 1

    def _name(self, written: str) -> str:
        if "\\" not in written:
            return written[1:-1] if written[0] in "\"'" else written
        if not self._toml:
            return str(json.loads(written))
        import tomli

        return next(iter(tomli.loads(f"{written} = 0")))

    def _take(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self._text, self._at)
        assert match, "the text has been parsed"
        self._at = match.end()
        return match[0]
