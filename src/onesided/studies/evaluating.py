"""The `evaluate` function: what another rule, or another model version, would have earned on logged decisions."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from onesided.data.cases import Cases
from onesided.data.formulas import parse
from onesided.data.intake import to_cases
from onesided.desk import Desk, reporting
from onesided.desk.desk import session_of
from onesided.io.parsing.columns import as_series, days_in
from onesided.io.parsing.dates import shown_day
from onesided.io.parsing.labels import find, fold
from onesided.metrics.book import Book
from onesided.metrics.off_policy import MIN_AUDITED, Audited, Known, Unseen, evaluated, known_of
from onesided.options import groups
from onesided.options.declare import option_names
from onesided.options.settings import with_settings
from onesided.report.evaluation_text import as_text
from onesided.studies import logs
from onesided.training.timing.holding import MAX_GUESSED
from onesided.utils.arrays import Flags
from onesided.utils.errors import InputError, listed, unknown


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What `evaluate` returns. Print it for the answer in words.

    Attributes:
        known: The cases that were accepted for sure: `cases`, `ended`, `bad`, their `profit`, and for the `open` ones
            the `open_profit` that is expected of them, with its 95% interval from `open_low` to `open_high`.
        audited: The cases that were accepted or not by lot: `cases`, `tried`, and the `estimate` of their profit
            with its 95% interval from `low` to `high`.
        unseen: The cases with no chance of an accept: `cases`, the bounds `low` and `high`, and the model's `guess`.
            These also cover what the `reduced` cases of the first two parts asked for beyond their offers.
        notes: What weakens the answer.
    """

    known: Known
    audited: Audited
    unseen: Unseen
    notes: tuple[str, ...]
    _about: Mapping[str, Any] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the data that `--json` prints."""
        known = self.known
        audited = self.audited
        unseen = self.unseen
        return {
            **self._about,
            "accepted": known.cases + audited.cases + unseen.cases,
            "known": known._asdict(),
            "audited": audited._asdict(),
            "unseen": unseen._asdict(),
            "low": known.profit + known.open_low + audited.low + unseen.low,
            "high": known.profit + known.open_high + audited.high + unseen.high,
            "notes": list(self.notes),
        }

    def to_frame(self) -> pl.DataFrame:
        """A row for each of the three parts."""
        facts = self.to_dict()
        return pl.DataFrame([{"part": part, **facts[part]} for part in ("known", "audited", "unseen")])

    def __str__(self) -> str:
        return as_text(self.to_dict())


def evaluate(
    source: Any,
    rule: str | None = None,
    *,
    version: int | None = None,
    since: Any = None,
    until: Any = None,
    model: Any = None,
    settings: Any = None,
    **options: Any,
) -> Evaluation:
    """Say what a rule, or a model version, would have earned on logged decisions. docs/report.md has the method.

    Args:
        source: A `Desk` or its address; or a table, or its file, with a row per decision.
        rule: A formula that says whom to accept, such as "score >= 660".
        version: In place of a rule, one of the desk's model versions. It accepts from its own break-even.
        since, until: Count only the cases decided from the first date, and before the second.
        model: Your own model, if the desk has one.
        **options: For a table, the flags of `onesided evaluate` as keywords. `target` and `good` are required.
    """
    if (rule is None) == (version is None):
        raise InputError("Say what to evaluate: either a rule (--rule), or a model version (--version).")
    known = [name for group in groups.LOG_GROUPS for name in option_names(group)]
    for name in options.keys() - set(known):
        raise unknown("option", name, known)
    if not isinstance(source, Desk) and not _is_a_desk(source):
        if rule is None:
            raise InputError("Model versions belong to a desk. For a table, give its score's column in a rule.")
        book = logs.of_table(source, with_settings(settings, options))
        return _evaluation(book, f"The rule {rule}", *_by_rule(book, book.cases, rule), since, until)
    if options:
        raise InputError(f"A desk knows its own columns and stakes, so leave out {listed(options)}.")
    with nullcontext(source) if isinstance(source, Desk) else Desk.open(source, model=model) as desk:
        rows, decided = reporting.whole(session_of(desk))
        if decided is None:
            raise InputError("The desk has no real decision yet, so there is nothing to evaluate.")
        if rule is None:
            return _evaluation(decided, f"Version {version}", *_by_version(decided, desk, version), since, until)
        cases = _as_received(decided, rows, parse(rule).columns)
        return _evaluation(decided, f"The rule {rule}", *_by_rule(decided, cases, rule), since, until)


def _is_a_desk(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    with suppress(OSError), Path(source).open("rb") as file:
        return file.read(15) == b"SQLite format 3"
    return str(source).startswith("postgres") and "://" in str(source)


def _as_received(book: Book, rows: pl.DataFrame, names: Sequence[str]) -> Cases:
    """A desk's cases in the named columns, which may be `p_good`, or ones that the policy has not typed."""
    if set(map(fold, names)) <= set(map(fold, book.cases.names)):
        return book.cases
    cases = []
    for p_good, stored in zip(book.estimate.tolist(), rows["case"], strict=True):
        cases.append({"p_good": p_good} | {fold(name): cell for name, cell in json.loads(stored).items()})
    sent = dict.fromkeys(key for case in cases for key in case)
    keys = {name: find(fold(name), sent) for name in names}
    return to_cases(pl.DataFrame([as_series(name, [case.get(key) for case in cases]) for name, key in keys.items()]))


def _by_rule(book: Book, cases: Cases, rule: str) -> tuple[Flags, list[str]]:
    holds = parse(rule).holds(cases)
    undecided = int((np.isnan(holds) & ~book.erased).sum())
    note = f"An empty cell leaves the rule undecided on {undecided:,} cases, which count as declined."
    return holds == 1, [note] if undecided else []


def _by_version(book: Book, desk: Desk, number: Any) -> tuple[Flags, list[str]]:
    with session_of(desk).reading() as (connection, replica):
        version = replica.look_up(connection, number)
    notes = ["This is the model alone, behind today's hard rules. It leaves out exploring and the other guards."]
    if (book.accept & (book.at < version.lineage.time) & (book.ended | (version.lineage.open > 0))).any():
        notes.append(
            f"This version was trained on {shown_day(version.lineage.time)}, on some of these very cases, which "
            "flatters it. For a fair test, pass that date as --since."
        )
    return version.accepts(book.cases, version.logit(book.cases)) & ~book.barred, notes


def _evaluation(book: Book, choice: str, wanted: Flags, notes: list[str], since: Any, until: Any) -> Evaluation:
    counted = ~book.erased
    for name, limit, test in (("since", since, np.greater_equal), ("until", until, np.less)):
        if limit is not None:
            if not book.dated:
                raise InputError(f"{name} needs the date of every decision. Name its column with --date.")
            counted = counted & test(book.at, days_in(name, [limit])[0])
    if not counted.any():
        raise InputError("No logged decision falls in that period.")
    known, audited, unseen = evaluated(book, wanted & counted)
    made = known_of(book, book.accept & counted)
    logged = {"accepted": made.cases, "profit": made.profit, "open": made.open, "open_profit": made.open_profit}
    notes = [*notes, *_notes(book, wanted & counted, audited)]
    return Evaluation(
        known, audited, unseen, tuple(notes), {"choice": choice, "cases": int(counted.sum()), "logged": logged}
    )


def _notes(book: Book, wanted: Flags, audited: Audited) -> Iterator[str]:
    if not audited.cases and (wanted & (book.p_accept > 0) & (book.p_accept < 1)).any():
        yield f"Fewer than {MIN_AUDITED} cases drawn by lot have an outcome, so those not drawn are in part 3 for now."
    unknown_chance = int((wanted & ~book.accept & np.isnan(book.p_accept)).sum())
    if unknown_chance:
        yield f"The log has no chance of an accept for {unknown_chance:,} declined cases, so they are in part 3."
    if (wanted & book.open).any() and book.timing is None:
        yield "Without the dates of outcomes, what is expected of the open cases is rough, and may be too high."
    elif (wanted & book.open).any() and book.timing and book.timing.guessed > MAX_GUESSED:
        yield "The book is too young to show when most bad outcomes come, so what is expected of open cases is a guess."
    if (wanted & (book.share < 1)).any():
        yield "Parts 1 and 2 are at the amounts that were offered. A larger loan may end worse than the small one did."
    if book.erased.any():
        yield f"{book.erased.sum():,} erased cases are left out."
