"""The groups of options."""

import math
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, timedelta
from numbers import Real
from typing import Any

from onesided.options.declare import (
    Options,
    anything,
    band,
    by_column,
    choice,
    label,
    money,
    named,
    number,
    path,
    real_in,
    several,
    switch,
    text,
    whole,
)
from onesided.options.times import cases_or_time, duration, duration_or_formula, share_or_date


def _direction(value: Any) -> str:
    word = str(value).strip().lower()
    if word not in ("up", "down"):
        raise ValueError
    return word


def _codes(value: Any) -> tuple[float, ...]:
    values = value.split(",") if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
    return tuple(sorted({real_in(float(code) if isinstance(code, str) else code) for code in values}))


def _bins(value: Any) -> tuple[Any, ...]:
    """Return rising numbers, texts in an order, or groups of texts. In a flag, "|" joins the values of a group."""
    if isinstance(value, str):
        with suppress(ValueError):
            return _codes(value)
        value = [part.split("|") if "|" in value else part for part in value.split(",")]
    if not isinstance(value, Iterable):
        raise ValueError
    items = [item.isoformat() if isinstance(item, date) else item for item in value]
    if all(isinstance(item, Real) for item in items):
        return tuple(cut for cut in _codes(items) if math.isfinite(cut))
    if all(isinstance(item, str) for item in items):
        return tuple(item.strip() for item in items)
    groups = tuple(tuple(item) if isinstance(item, list | tuple) else (item,) for item in items)
    if not all(groups) or not all(isinstance(each, str | int) for group in groups for each in group):
        raise ValueError
    return tuple(tuple(str(each).strip() for each in group) for group in groups)


def _wording(value: Any) -> str:
    if isinstance(value, tuple | list) and len(value) == 2:
        return ": ".join(map(_wording, value))
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        raise ValueError
    return str(value).strip()


class EconomicsOptions(Options):
    """A case's gain and loss, or a loan's terms. Accepting pays where P(good) reaches loss / (gain + loss)."""

    gain: float | str = money(1.0, "What a good case earns: a number, a column, or arithmetic on columns.")
    loss: float | str = money(1.0, "What a bad case costs, as a positive amount in the same unit.")
    amount: float | str | None = money(None, "The sum that is lent or paid out. A budget reserves this much.")
    interest: float | str | None = money(
        None, "A loan's yearly rate, which with --amount and --term gives its gain and loss.", zero=True
    )
    term: float | str | None = money(None, "A loan's months of level instalments, or 'term years'.")
    cost_of_funds: float | None = number(None, "The yearly rate at which cash is discounted. Default: 0.", most=1)
    fee: float | str | None = money(None, "What you receive when a loan is made, such as '0.02 * amount'.", zero=True)
    cost_per_loan: float | str | None = money(None, "What making and running one loan costs you.", zero=True)
    recovery: float | None = number(
        None, "The share of a defaulted balance that comes back. By default it is learned.", most=1, ends="[]"
    )


class FeatureOptions(Options):
    """Which columns the model sees."""

    features: Any = several("A column that the model sees; repeat it. By default it sees all.", "COLUMN")
    drop: Any = several("A column that the model must not see; repeat it.", "COLUMN")
    ignore: Any = several("As drop, for a column that only some tables have; repeat it.", "COLUMN")


class ColumnOptions(FeatureOptions):
    """Which columns the model sees, which are protected, and which give the prior."""

    protected: Any = several("A column that the model must not see, and by which results are reported.", "COLUMN")
    prior: str | None = text('Your own model\'s P(good), such as "1 - pd". Ours learns where it is wrong.', "FORMULA")


class MaturityOptions(Options):
    """What is known of how long outcomes take."""

    maturity: Any = duration_or_formula(
        "The longest that a case can take to turn out bad, if you know it: 36m, or 'term months'."
    )
    good_after: Any = duration(
        "The age at which a case with no report is presumed good. It is also the default maturity."
    )


class HorizonOptions(Options):
    """The age by which a case must have turned bad to count as bad."""

    horizon: Any = duration("The age by which a case must have turned bad to count as bad.")


class ReasonOptions(Options):
    """How a decline's reasons are worded."""

    reason_codes: Any = by_column(
        "The reason code, or its wording, of a column or a rule; repeat it.", "COLUMN=TEXT", _wording
    )


class ApprovalOptions(Options):
    """What a model must satisfy, and who lets it decide."""

    approval: bool = switch(False, "Keep the active model version until a person promotes another.")
    monotone: Any = by_column(
        "A column with which P(good) may only go up, or only down; repeat it.", "COLUMN=up|down", _direction
    )
    special: Any = by_column(
        "Values of a numeric column that are codes and not amounts; repeat it.", "COLUMN=-9,-8", _codes
    )


class PointsOptions(Options):
    """The scale and the bins of a points scorecard."""

    base_score: float = number(
        600.0, "The score at which the odds of good are the base odds.", least=-math.inf, ends="()"
    )
    base_odds: float = number(50.0, "How many good cases there are for each bad one at the base score.", ends="()")
    pdo: float = number(20.0, "The points that double the odds.", ends="()")
    bins: Any = by_column(
        "Where a column's bins start; or its groups, as in job=cook|driver,nurse; or the order of its texts.",
        "COLUMN=600,650",
        _bins,
    )


class GuardOptions(Options):
    """The incumbent rule, hard rules, exploration limits and audits that apply on top of a policy's own rule."""

    incumbent: str | None = text(
        "Today's rule, such as \"income > 30000 and region != 'north'\". An accept beyond it is explored.",
        "RULE",
    )
    keep_incumbent: bool = switch(False, "Let every accept of today's rule stand, and only add to it.")
    must_reject: Any = named("A rule that rejects whatever the model says; repeat it.")
    must_accept: Any = named("A rule that accepts, unless one rejects; repeat it.")
    must_refer: Any = named("A rule that refers a case to an underwriter, unless one rejects; repeat it.")
    refer_band: Any = band("Refer a case to an underwriter if its P(good) is in this range.")
    budget: float | None = number(None, "The most that explored cases may lose. Other losses are not capped.")
    budget_period: Any = duration("How often the budget is renewed, such as 1m. By default, never.")
    budget_pace: Any = duration("Spread the budget over this time, such as 12m.")
    late_reports: Any = duration("How long a case that is presumed good keeps its reserve. Default: 180d.")
    exposure: float | str | None = money(None, "The most that one case can lose. Default: its amount, or its loss.")
    trial_amount: float | str | None = money(None, "What an explored case is offered, such as 'min(amount, 2500)'.")
    cut_off: float | None = number(
        None, "The least P(good), or points, to accept. Only a budget pays for trials below it.", ends="()"
    )
    max_bad_rate: float | None = number(
        None, "Raise the cut-off until the expected bad rate of accepts is within this.", most=1, ends="()"
    )
    explore_floor: float = number(0.0, "Never explore a case whose P(good) is below this.", most=1, ends="[]")
    audit_rate: float = number(0.0, "The share of would-be rejections that is accepted at random.", most=1)
    audit_by: str | None = text("The column of customers or cards, each of which gets one draw only.", "COLUMN")


class PolicyOptions(ReasonOptions, ApprovalOptions, GuardOptions, MaturityOptions, ColumnOptions, EconomicsOptions):
    """The options that every policy has, whatever its rule."""


BY_NAME = ("must_reject", "must_accept", "must_refer", "monotone", "special", "reason_codes")
"""The options that hold entries by name. A later source adds to an earlier one, and replaces only what it names."""


class RetentionOptions(Options):
    older_than: Any = duration("Erase every case that was decided longer ago than this, such as 7y.")


class ModelOptions(PointsOptions):
    model: str | None = text(
        "The model: boosted (the default), points, scorecard, or your own as MODULE:NAME.", "MODEL"
    )


class ReadOptions(Options):
    """How to read a file that could be read in more than one way."""

    sheet: str | None = label("The workbook's sheet: its name, or its number from 1. By default the fullest.", "SHEET")
    header: bool | None = switch(
        None, "Whether the first row holds names. By default it does, unless it looks like data."
    )
    encoding: str | None = text("The text's encoding, if it is not UTF-8, UTF-16 or cp1252.", "NAME")
    separator: str | None = label("What parts the cells: one character, tab, space or none.", "CHARACTER")
    decimal: str | None = choice(None, "The decimal mark, where a column's own cells cannot tell.", "point", "comma")
    dates: str | None = choice(
        None,
        "The order in dates, or the program whose numbers they are, where the cells cannot tell.",
        *("day-first", "month-first", "spreadsheet", "sas", "stata", "spss", "unix"),
    )
    as_text: Any = several("A column to keep exactly as typed, such as a code; repeat it.", "COLUMN")
    as_number: Any = several("A column that holds numbers, whatever it looks like; repeat it.", "COLUMN")
    as_date: Any = several("A column that holds dates, perhaps as a spreadsheet's numbers; repeat it.", "COLUMN")


class IdOptions(Options):
    id: str | None = text("The column that identifies a case. The model never sees it.", "COLUMN")


class DateOptions(Options):
    date: str | None = text("The column with each case's date. A replay then goes in that order.", "COLUMN")


class OutcomeDateOptions(Options):
    outcome_date: str | None = text("The column with the date on which each outcome became known.", "COLUMN")


class ProfitOptions(Options):
    profit: float | str | None = money(None, "What each case really earned: a column, or arithmetic on columns.")


class TargetOptions(IdOptions):
    """Where a table keeps its outcomes and ids."""

    target: str | None = text("The column that holds the outcome.", "COLUMN")
    good: Any = several("A value of the target that is good; may repeat.", "VALUE", each=lambda v: v)
    bad: Any = several("A value that is bad; needed if the target has more than two.", "VALUE", each=lambda v: v)
    open: Any = several("A value that means no outcome yet, such as Current; may repeat.", "VALUE", each=lambda v: v)


class HistoryOptions(Options):
    """What may come with a table of past cases."""

    sample_weight: str | None = text("If the table is a sample: how many cases each row stands for.", "COLUMN")
    not_a_leak: Any = several("A column that foretells the outcome, but was known at the decision.", "COLUMN")
    signals: Any = anything("A table of early signals on its cases: their id, a date, and any columns.", "FILE")
    signal_date: str | None = text("The signals' column of dates. By default it has the name in --date.", "COLUMN")


class ReplayOptions(OutcomeDateOptions, DateOptions):
    """How a labelled table is streamed."""

    history: Any = share_or_date(
        "The past, known before the first decision: a share of the rows, or all before a date."
    )
    batch: int = whole(32, "How many cases arrive together.", least=1)
    delay: int | timedelta = cases_or_time("When an outcome is known: after so many more cases, or a time such as 90d.")


class RunOptions(Options):
    """How often a study is repeated."""

    seeds: int = whole(5, "How many times to repeat the run, each in another order.", least=1)
    seed: int = whole(0, "The first seed.")
    jobs: int | None = whole(None, "How many processes to use. By default, one per core.", least=1)
    cluster: Any = anything("A Dask scheduler to send the runs to, such as tcp://host:8786.", "ADDRESS")
    cache: str | None = path("A folder in which finished runs are kept, and from which they are taken.", "DIR")


class ReportOptions(Options):
    """How a report for a committee is worded."""

    currency: str | None = text("The unit of the amounts, such as USD or $.", "UNIT")
    subject: str | None = choice(
        None, "What the cases are. By default, payments if good_after is set, and else loans.", "loans", "payments"
    )
    bands: Any = by_column("Where to cut a protected column into groups; repeat it.", "COLUMN=25,62", _codes)


class DeskReportOptions(ReportOptions):
    """Which of a desk's cases a report covers."""

    since: Any = anything("Cover only the cases decided from this date on.", "DATE")
    until: Any = anything("Cover only the cases decided before this date.", "DATE")


class PilotOptions(Options):
    """The pilots that `plan` compares."""

    months: int | None = whole(None, "How long the pilot runs. By default the budget's pace, or 12.", least=1)
    seeds: int = whole(5, "How many futures to simulate for each budget.", least=1)


class ExperimentOptions(RunOptions):
    """How long and how often one of the paper's experiments runs."""

    seeds: Any = whole(None, "How many runs. By default 5, and 100 for the theory.", least=1)
    rounds: int | None = whole(None, "How many rounds. By default 2,000, and a million for the theory.", least=1)


class LogOptions(Options):
    """The columns of a table of logged decisions."""

    accept: str | None = text("The column of decisions. Default: accept.", "COLUMN")
    p_accept: str | None = text(
        "The chance that each case had of an accept. Default: p_accept, if it exists.", "COLUMN"
    )
    p_good: str | None = text("The estimate at the time. Default: p_good, or else a scorecard is fitted.", "COLUMN")
    audit_by: str | None = text("The column of customers, if the audit drew once for each.", "COLUMN")


LOG_GROUPS = (
    LogOptions,
    TargetOptions,
    FeatureOptions,
    EconomicsOptions,
    ProfitOptions,
    DateOptions,
    OutcomeDateOptions,
    MaturityOptions,
    ReadOptions,
)
"""All options for reading such a table."""
