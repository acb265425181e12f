"""Keeps a budget's count of slots over the lines of a trace, in bounded memory."""

from dataclasses import dataclass, field

MOST_SPANS = 512


@dataclass(slots=True)
class Span:
    """A span records what the count did during some neighbouring lines."""

    low: int
    high: int
    last: int
    warnings: int = 0
    refusals: int = 0

    def extend(self, later: "Span") -> None:
        self.low, self.high = min(self.low, later.low), max(self.high, later.high)
        self.last = later.last
        self.warnings += later.warnings
        self.refusals += later.refusals


@dataclass
class Chart:
    """A chart is a row of spans.

    When the spans become too many, each pair merges into one that keeps the extremes of both.
    """

    title: str
    cap: int | None  # None means that the budget counts nothing.
    first_line: int
    last_line: int = 0
    calls: int = 0
    peak: int = 0
    peak_line: int = 0
    failed: bool = False  # The model cannot explain the last line.
    lines_per_span: int = 1
    spans: dict[int, Span] = field(default_factory=dict)  # A span without a call is absent.

    def add(self, line: int, count: int, warnings: int = 0, refusals: int = 0) -> None:
        while (line - self.first_line) // self.lines_per_span >= MOST_SPANS:
            narrow, self.spans = self.spans, {}
            self.lines_per_span *= 2
            for index, span in narrow.items():
                self._put(index // 2, span)
        index = (line - self.first_line) // self.lines_per_span
        self._put(index, Span(count, count, count, warnings, refusals))
        self.last_line = line
        self.calls += 1
        if count > self.peak:
            self.peak, self.peak_line = count, line

    def _put(self, index: int, span: Span) -> None:
        if index in self.spans:
            self.spans[index].extend(span)
        else:
            self.spans[index] = span
