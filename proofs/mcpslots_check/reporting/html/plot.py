"""Draws a chart as SVG. The labels are HTML, so that they stay readable at any width."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from mcpslots_check.reporting.chart import Chart
from mcpslots_check.reporting.html.markup import tag
from mcpslots_check.reporting.text import counted, shorten

HEIGHT = 1000
# Each level is so many eighths of the cap.
LEVELS = (("cap", "cap", 8), ("warning", "warning", 6), ("rearm", "re-arm", 3))


def figure(chart: Chart) -> Element:
    title = tag("h3", chart.title)
    if chart.cap is None:
        calls = counted(chart.calls, "call")
        return tag("figure", title, tag("p", f"This budget counts no slots. It took {calls}."))
    top, width = max(chart.cap, chart.peak), max(chart.spans) + 1

    def y(eighths: int) -> int:
        return HEIGHT - max(eighths, 0) * HEIGHT // (8 * top)

    levels = [(name, label, part * chart.cap) for name, label, part in LEVELS]
    count = "".join(
        f"H{index}" + "".join(f"V{y(8 * n)}" for n in dict.fromkeys((s.low, s.high)))
        + (f"V{y(8 * s.last)}" if s.last != s.high else "")
        for index, s in chart.spans.items()
    )  # fmt: skip
    warnings = "".join(f"M{at} -50h0" for at, span in chart.spans.items() if span.warnings)
    refusals = "".join(f"M{at} -110v-50" for at, span in chart.spans.items() if span.refusals)
    summary = " ".join(_sentences(chart))
    picture = tag(
        "svg",
        tag("path.area", d=f"M0 {HEIGHT}{count}H{width}V{HEIGHT}"),
        *(tag(f"path.level.{name}", d=f"M0 {y(at)}H{width}") for name, _, at in levels),
        tag("path.count", d=f"M0 {HEIGHT}{count}H{width}"),
        tag("path.warnings", d=warnings),
        tag("path.refusals", d=refusals),
        tag("path.failure", d=f"M{width - 1} 0V{HEIGHT}") if chart.failed else None,
        viewBox=f"0 0 {width} {HEIGHT}",
        preserveAspectRatio="none",
        role="img",
        aria_label=summary,
    )
    # The axis names its two ends, and the legend gives the levels, which may lie close together.
    legend = [tag("li.count", "slots held")]
    legend += [tag(f"li.level.{name}", f"{label} {_number(at)}") for name, label, at in levels]
    legend += [tag("li.warnings", "a warning")] * bool(warnings)
    legend += [tag("li.refusals", "a refusal")] * bool(refusals)
    legend += [tag("li.failure", "first difference")] * chart.failed
    lines = (tag("span", f"line {line:,}") for line in (chart.first_line, chart.last_line))
    plot = tag(
        "div.plot",
        tag("div.y", tag("span", _number(8 * top)), tag("span", "0")),
        picture,
        tag("div.x", *lines),
    )
    return tag("figure", title, plot, tag("ul.legend", *legend), tag("figcaption", summary))


def _sentences(chart: Chart) -> Iterator[str]:
    warnings = counted(sum(span.warnings for span in chart.spans.values()), "warning")
    refusals = counted(sum(span.refusals for span in chart.spans.values()), "refusal")
    yield f"The budget took {counted(chart.calls, 'call')}, with {warnings} and {refusals}."
    if chart.peak:
        yield f"The count peaked at {_number(8 * chart.peak)}, first at line {chart.peak_line:,}."
    if chart.lines_per_span > 1:
        yield f"Each stroke spans the lowest and highest count of {chart.lines_per_span:,} lines."


def _number(eighths: int) -> str:
    whole, rest = divmod(eighths, 8)
    return shorten(f"{whole:,}", 15) + f"{rest / 8:g}"[1:]
