"""What `backtest` returns."""

from dataclasses import dataclass
from typing import Any

from onesided.metrics.figures import Figures
from onesided.report.backtest_text import as_text
from onesided.report.writing import framed


@dataclass(frozen=True, eq=False)
class BacktestResult(Figures):
    """What `backtest` returns. Print it for the table.

    Attributes:
        rows: How many rows had an outcome.
        books: For each policy, a frame per seed with a row per case, in the order of arrival.
        setting: The table, the stakes and the replay, in words.
        notices: What was found amiss in the table or in the runs.
        limits: What the figures cannot tell.
        stakes: The range of break-evens, and the mean gain and loss as stated and as realised.
    """

    def to_html(self) -> str:
        """Return the HTML page that `--report` writes."""
        from onesided.report.backtest_page import page  # Drawing is slow to import.

        return page(self)

    def plot(self) -> Any:
        """A matplotlib figure of each policy's regret over time."""
        from onesided.report.backtest_page import regret_figure

        return regret_figure(self)

    def _repr_html_(self) -> str:
        return framed(self.to_html())

    def __str__(self) -> str:
        return as_text(self)
