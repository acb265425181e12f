"""Chooses the budgets of a trace whose charts the HTML report shows."""

from fractions import Fraction
from heapq import nlargest

from mcpslots_check.reporting.chart import Chart
from mcpslots_check.reporting.text import counted

KEPT = 6  # This many charts are kept for each way of ranking them.


class Charts:
    """A trace may have any number of budgets, so only those with the highest peaks are kept."""

    def __init__(self) -> None:
        self.kept: list[Chart] = []
        self._offered = 0

    def offer(self, chart: Chart) -> None:
        """Take the chart of a budget that will get no more calls."""
        if not chart.calls:
            return
        self._offered += 1
        charts = [*self.kept, chart]
        if len(charts) > 2 * KEPT:
            chosen = [
                *nlargest(KEPT, charts, key=lambda it: (it.failed, it.peak)),
                *nlargest(KEPT, charts, key=lambda it: Fraction(it.peak, it.cap or 1)),
            ]
            charts = list({it.first_line: it for it in chosen}.values())
        self.kept = sorted(charts, key=lambda it: (not it.failed, it.first_line))

    def explain(self) -> str:
        text = "A warning fires at 75% of the cap, and is armed again under 37.5%."
        if self._offered > len(self.kept):
            text += (
                f" Of the {counted(self._offered, 'budget')} that took calls, {len(self.kept)} are"
                " shown. They include those that held the most slots, and those that used the"
                " largest share of their cap."
            )
        if any(chart.failed for chart in self.kept):
            text += " The charts end where the model can no longer explain the trace."
        return text
