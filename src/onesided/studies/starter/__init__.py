"""A starter file of settings: guesses at what a table's columns mean, and the TOML that puts them to the user."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from onesided.history.leaks import named_like_servicing
from onesided.history.reading import read_outcomes
from onesided.io.parsing.columns import texts_in
from onesided.io.parsing.labels import find
from onesided.io.reading import Table
from onesided.studies.inspecting import Inspection, feature_columns, inspected
from onesided.studies.starter.dates import decision_date, timing
from onesided.studies.starter.money import money
from onesided.studies.starter.outcomes import id_column, outcome
from onesided.studies.starter.writing import settings_text

_HISTORY = 0.3
"""A lender with a book does not start from nothing, so the first backtest does not either."""


def starter(source: Any, given: Mapping[str, Any]) -> tuple[Inspection, str]:
    """Inspect a table with guesses for the options that are not `given`, and also return a settings file's text."""
    table = read_outcomes(source, given)
    guessed: dict[str, Any] = {}
    for guess in (id_column, decision_date, outcome, timing, money):
        found = guess(table, {**guessed, **given})
        guessed |= {name: value for name, value in found.items() if name not in given}
    if "target" in guessed | dict(given) and "history" not in given:
        guessed["history"] = _HISTORY

    options = {**given, **guessed}
    result = inspected(table, _without_unnamed_values(table, options) if "bad" in guessed else options)
    dropped = _dropped(table, options, result.leaks) if result.leaks is not None else None
    seen = feature_columns(table, options) - set(dropped or ())
    kept = [name for name in table.found.columns if name in seen]
    return replace(result, leaks=dropped, guessed=guessed), settings_text(table, given, guessed, dropped or {}, kept)


def _dropped(table: Table, options: Mapping[str, Any], leaks: Mapping[str, str]) -> dict[str, str]:
    """Give the reason for each column that the settings drop.

    The columns of the outcome's date and of the profit are hidden by their roles. They are dropped too, so that they
    stay hidden if the user takes those guesses out.
    """
    seen = feature_columns(table, options)
    without_roles = {name: value for name, value in options.items() if name not in ("outcome_date", "profit")}
    too_late = feature_columns(table, without_roles) - seen
    reasons = {}
    for name in table.found.columns:
        if name in leaks:
            reasons[name] = leaks[name]
        elif name in too_late:
            reasons[name] = "tells how the case ended, so only the results may use it"
        elif name in seen and named_like_servicing(name, payments="good_after" in options):
            reasons[name] = "is named like something that comes after the decision. Keep it only if it was known then"
    return reasons


def _without_unnamed_values(table: Table, options: Mapping[str, Any]) -> dict[str, Any]:
    """Call each status of unknown meaning open, so that the search for leaks leaves its rows out."""
    target = find(options["target"], table.found.columns)
    values = set(texts_in(target, table.found.columns[target].drop_nulls().unique()))
    return {**options, "open": sorted(values - {"", *options.get("good", ()), *options["bad"]})}
