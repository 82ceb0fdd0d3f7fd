"""One backtest for each combination of a few options."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import polars as pl

from onesided.options.declare import option_names
from onesided.options.groups import ReadOptions, RunOptions, TargetOptions
from onesided.report import sweep_text
from onesided.report.writing import framed
from onesided.studies.results import BacktestResult
from onesided.utils.errors import InputError

_FIXED = {
    "policy",
    "date",
    "outcome_date",
    *option_names(TargetOptions),
    *option_names(ReadOptions),
    *option_names(RunOptions),
}


def combinations_of(vary: Any) -> list[dict[str, Any]]:
    """Expand `vary`, a mapping or texts such as "budget=0,1000", into all combinations. No `vary` gives `[{}]`.

    >>> combinations_of(["budget=0,none", "delay=90d"])
    [{'budget': 0, 'delay': '90d'}, {'budget': None, 'delay': '90d'}]
    """
    if not isinstance(vary, Mapping):
        pairs = [str(one).partition("=") for one in ([vary] if isinstance(vary, str) else vary or [])]
        vary = {
            name.strip(): [_parse_value(v) for v in values.split(",")] if values else [] for name, _, values in pairs
        }
        if len(vary) < len(pairs):
            raise InputError("An option is varied twice. Give all its values at once, as in budget=0,1000.")
    lists = {str(name).replace("-", "_"): values for name, values in vary.items()}
    for name, values in lists.items():
        if name in _FIXED:
            raise InputError(f"{name} cannot be varied. Run a backtest for each of its values.")
        if isinstance(values, str) or not isinstance(values, Iterable) or not (values := list(values)):
            raise InputError(f"To vary {name}, list its values, as in budget=0,1000,5000.")
        if len(set(map(repr, values))) < len(values):
            raise InputError(f"A value of {name} is listed twice. Commas part values, so write 1000 and not 1,000.")
        lists[name] = values
    return [dict(zip(lists, values, strict=True)) for values in product(*lists.values())]


def _parse_value(spelled: str) -> Any:
    word = spelled.strip()
    if re.fullmatch(r"0\d\d", word):
        raise InputError(f"{word!r} is no value to vary. Commas part values, so write 1000 and not 1,000.")
    for read in (int, float):
        try:
            return read(word)
        except ValueError:
            continue
    return {"none": None, "true": True, "false": False}.get(word.lower(), word)


@dataclass(frozen=True, eq=False)
class Sweep:
    """What `backtest` returns with `vary`: each combination of options, and its `BacktestResult`."""

    options: Sequence[Mapping[str, Any]]
    results: Sequence[BacktestResult]

    def to_frame(self) -> pl.DataFrame:
        """A row for each combination and policy."""
        rows = [
            {**change, "policy": name, **figures}
            for change, result in zip(self._json_options, self.results, strict=True)
            for name, figures in result.policies.items()
        ]
        return pl.DataFrame(rows, infer_schema_length=None, strict=False)

    def tables(self) -> dict[str, pl.DataFrame]:
        """The sweep's one table by its name, as `BacktestResult.tables` gives them."""
        return {"sweep": self.to_frame()}

    def to_dict(self) -> dict[str, Any]:
        """Return the data that `--json` prints."""
        pairs = zip(self._json_options, self.results, strict=True)
        return {"rows": self.results[0].rows, "sweep": [{"options": change, **r.to_dict()} for change, r in pairs]}

    def to_html(self) -> str:
        """Return the HTML page that `--report` writes."""
        from onesided.report.sweep_page import page

        return page(self.options, self.results)

    def plot(self) -> Any:
        """A matplotlib figure of the first policy's profit against its worst loss from exploring."""
        from onesided.report.sweep_page import figure

        return figure(self.options, self.results)

    def _repr_html_(self) -> str:
        return framed(self.to_html())

    def __str__(self) -> str:
        return sweep_text.as_text(self.options, self.results)

    @property
    def _json_options(self) -> list[dict[str, Any]]:
        return [
            {k: v if isinstance(v, int | float | None) else str(v) for k, v in each.items()} for each in self.options
        ]
