"""The `evaluate` function: what another rule, or another model version, would have earned on logged decisions."""

import os
from collections.abc import Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from onesided.data.formulas import parse
from onesided.desk import Desk
from onesided.desk.desk import session_of
from onesided.io.parsing.columns import days_in
from onesided.io.parsing.dates import shown_day
from onesided.metrics.off_policy import MIN_AUDITED, Audited, Known, Unseen, evaluated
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
            the `open_profit` that is expected by their age.
        audited: The cases that a random audit covers: `cases`, `tried`, and the `estimate` of their profit with its 95%
            interval from `low` to `high`.
        unseen: The cases with no chance of an accept: `cases`, the bounds `low` and `high`, and the model's `guess`.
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
        sure = known.profit + known.open_profit
        return {
            **self._about,
            "accepted": known.cases + audited.cases + unseen.cases,
            "known": known._asdict(),
            "audited": audited._asdict(),
            "unseen": unseen._asdict(),
            "low": sure + audited.low + unseen.low,
            "high": sure + audited.high + unseen.high,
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
        log = logs.of_table(source, with_settings(settings, options))
        return _evaluation(log, f"The rule {rule}", *_by_rule(log, rule), since, until)
    if options:
        raise InputError(f"A desk knows its own columns and stakes, so leave out {listed(options)}.")
    with nullcontext(source) if isinstance(source, Desk) else Desk.open(source, model=model) as desk:
        log = logs.of_desk(desk)
        if rule is not None:
            return _evaluation(log, f"The rule {rule}", *_by_rule(log, rule), since, until)
        return _evaluation(log, f"Version {version}", *_by_version(log, desk, version), since, until)


def _is_a_desk(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    with suppress(OSError), Path(source).open("rb") as file:
        return file.read(15) == b"SQLite format 3"
    return str(source).startswith("postgres") and "://" in str(source)


def _by_rule(log: logs.Log, rule: str) -> tuple[Flags, list[str]]:
    formula = parse(rule)
    holds = formula.holds(log.received(formula.columns))
    undecided = int((np.isnan(holds) & log.usable).sum())
    return holds == 1, [
        f"An empty cell leaves the rule undecided on {undecided:,} cases, which count as declined."
    ] * bool(undecided)


def _by_version(log: logs.Log, desk: Desk, number: Any) -> tuple[Flags, list[str]]:
    with session_of(desk).reading() as (connection, replica):
        version = replica.look_up(connection, number)
    book = log.book
    notes = ["This is the model alone, behind today's hard rules. It leaves out exploring and the other guards."]
    if (book.accept & (book.at < version.lineage.time) & (book.ended | (version.lineage.open > 0))).any():
        notes.append(
            f"This version was trained on {shown_day(version.lineage.time)}, on some of these very cases, which "
            "flatters it. For a fair test, pass that date as --since."
        )
    return version.accepts(book.cases, version.logit(book.cases)) & ~book.barred, notes


def _evaluation(log: logs.Log, choice: str, wanted: Flags, notes: list[str], since: Any, until: Any) -> Evaluation:
    book = log.book
    counted = log.usable
    for name, limit, test in (("since", since, np.greater_equal), ("until", until, np.less)):
        if limit is not None:
            if not book.dated:
                raise InputError(f"{name} needs the date of every decision. Name its column with --date.")
            counted = counted & test(book.at, days_in(name, [limit])[0])
    if not counted.any():
        raise InputError("No logged decision falls in that period.")
    known, audited, unseen = evaluated(book, wanted & counted, log.p_accept, log.draw)
    made = evaluated(book, book.accept & counted, np.ones(len(book)))[0]
    logged = {"accepted": made.cases, "profit": made.profit, "open": made.open, "open_profit": made.open_profit}
    notes = [*notes, *_notes(log, wanted & counted, audited)]
    return Evaluation(
        known, audited, unseen, tuple(notes), {"choice": choice, "cases": int(counted.sum()), "logged": logged}
    )


def _notes(log: logs.Log, wanted: Flags, audited: Audited) -> Iterator[str]:
    book = log.book
    if not audited.cases and (wanted & (log.p_accept > 0) & (log.p_accept < 1)).any():
        yield f"Fewer than {MIN_AUDITED} audited cases have an outcome, so the audit's declines are in part 3 for now."
    unknown_chance = int((wanted & ~book.accept & np.isnan(log.p_accept)).sum())
    if unknown_chance:
        yield f"The log has no chance of an accept for {unknown_chance:,} declined cases, so they are in part 3."
    if (wanted & book.open).any() and book.timing is None:
        yield "Without the dates of outcomes, what is expected of the open cases is rough, and may be too high."
    elif (wanted & book.open).any() and book.timing and book.timing.guessed > MAX_GUESSED:
        yield "The book is too young to show when most bad outcomes come, so what is expected of open cases is a guess."
    if not log.usable.all():
        yield f"{(~log.usable).sum():,} erased cases are left out."
