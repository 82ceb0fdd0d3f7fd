"""The book: a row per decision, as it is known now and as it is expected to end. Every report reads it."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from onesided.data.cases import Cases
from onesided.data.month_dates import on_one_scale
from onesided.metrics import periods
from onesided.metrics.forecast import Forecast, Grouping, calibrated
from onesided.metrics.intervals import Z
from onesided.metrics.performance import Labels
from onesided.metrics.realised import Realised
from onesided.metrics.segments import by_size, segments_of
from onesided.training.payoff import Fixed, Loans, Payoff, Stated, expected_profit
from onesided.training.status import Status, has_ended
from onesided.training.timing import Curves, Lives, Timing, fit_timing
from onesided.utils.arrays import Flags, Floats, Integers, Objects, Rows

_PERIOD_SD, _SEGMENT_SD = 0.2, 0.5
"""How far the log odds of one period's cases, and of one explored segment, may differ from the whole book's."""
_VINTAGE_TIMING_SD = 0.5
"""How far the logit of the share of bad outcomes that has shown may differ from that of earlier vintages at that age.

On four public books of loans and bookings, its root mean square was 0.3 to 0.9.
"""
_PREPAYMENT_SD = 0.1
"""The share by which the interest that open loans have yet to pay may be off, as borrowers repay sooner or later."""
_UNDATED_SD = 0.5
"""Without dates, how far the log odds of the open cases may differ from those of the ended ones."""


@dataclass(frozen=True, eq=False)
class Book:
    """Arrays with an entry per decided case, in the order of decision. It comes from a desk, a backtest or a file.

    Build one with `Book.of`, which fills in what a source does not know. Money is that of one case, without its weight.

    Attributes:
        cases, features: All columns, and those that the model sees.
        status: A `Status`. It is `WITHDRAWN` wherever no outcome will come, as for a desk's declines.
        p_good: The estimate at the time of the decision; NaN if there was none.
        estimate: `p_good` or, where there is none, today's estimate.
        gain, loss, amount: What it earns if good, costs if bad, and has at stake: as lent, or else as requested.
        share, trial_share: The share of its request that it was lent, and that it would have got as a trial.
        stage: How often the size of the trials had been changed when it was decided.
        profit: What it has earned; NaN unless it has ended.
        at, known_at: When it was decided, and when it ended, in days since 1970; NaN if unknown.
        left_out_since: For an open case that a full extract has left out, the last time that was vouched for it.
        maturity: The longest wait for its outcome, in days; infinite if that is unknown.
        evidence: The factor by which its early signals multiply its odds of ending bad.
        weight, merged: How many cases it stands for, and how many of those are decided cases that share this row.
        explored, sure: Whether it was accepted beyond today's rule, and whether the model alone wanted that.
        referred, overridden: Whether it went to an underwriter, and whether a person reversed the policy's decision.
        p_accept, draw: Its chance of an accept, and a number that it shares with the cases that an audit drew with it.
        barred, erased: Whether a hard rule kept it from being accepted, and whether its cells are gone.
        now: The time up to which outcomes are known.
        rule, by_rule: Today's rule, and the cases that it accepts.
        payoff: How the stakes are valued, which tells what an open loan can still earn.
        realised: How reported profits have compared with the stakes, if any were reported.
        knows_all: Whether the outcomes of declined cases are known too, as in a backtest.
        known_timing, known_forecast: Those that were learned from more than these cases, if any.
    """

    cases: Cases
    features: Cases
    accept: Flags
    status: Integers
    p_good: Floats
    estimate: Floats
    gain: Floats
    loss: Floats
    amount: Floats
    share: Floats
    trial_share: Floats
    stage: Integers
    profit: Floats
    at: Floats
    known_at: Floats
    left_out_since: Floats
    maturity: Floats
    evidence: Floats
    weight: Floats
    merged: Integers
    explored: Flags
    sure: Flags
    referred: Flags
    overridden: Flags
    p_accept: Floats
    barred: Flags
    erased: Flags
    now: float
    draw: Integers | None = None
    rule: str | None = None
    by_rule: Flags | None = None
    payoff: Payoff | None = None
    realised: Realised | None = None
    knows_all: bool = False
    known_timing: Timing | None = None
    known_forecast: Forecast | None = None

    @classmethod
    def of(cls, cases: Cases, features: Cases, **facts: Any) -> "Book":
        """Build a book. A fact that is left out or None gets its default, and a single value stands for all cases."""
        facts = {name: value for name, value in facts.items() if value is not None}
        defaults = {
            "estimate": facts["p_good"],
            "amount": facts["loss"],
            **dict.fromkeys(("at", "known_at", "left_out_since", "p_accept"), np.nan),
            **dict.fromkeys(("evidence", "weight", "share", "trial_share"), 1.0),
            **dict.fromkeys(("explored", "sure", "referred", "overridden", "barred", "erased"), False),
            "maturity": np.inf,
            "stage": 0,
            "merged": 1,
        }
        columns: dict[str, Any] = {
            name: np.broadcast_to(facts.pop(name, default), len(cases)) for name, default in defaults.items()
        }
        columns["maturity"] = np.where(columns["maturity"] > 0, columns["maturity"], np.inf)
        facts.setdefault("now", float(np.fmax.reduce(np.r_[np.nan, columns["at"], columns["known_at"]])))
        return cls(cases, features, **columns, **facts)

    def __len__(self) -> int:
        return len(self.accept)

    def __getitem__(self, rows: Rows) -> "Book":
        """Some of the cases. They keep the timing and the forecast of the whole book."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        columns: dict[str, Any] = {
            name: value[rows] for name, value in values.items() if isinstance(value, np.ndarray | Cases)
        }
        return replace(self, **columns, known_timing=self.timing, known_forecast=self.forecast[rows])

    def count(self, rows: Flags | bool = True) -> int:
        """How many decided cases these rows hold."""
        return int(self.merged.sum(where=rows))

    def lending(self, share: Floats) -> "Book":
        """The book as if each case had been lent this share of its request, and had ended in the same way."""
        if np.array_equal(share, self.share):
            return self
        scale = share / self.share
        fixed = self.payoff.fixed(self.cases.schema) if self.payoff else Fixed(0, 0)
        gain, loss = fixed.stakes_at(scale, self.gain, self.loss)
        forecast = replace(
            self.forecast,
            if_good=fixed.profit_at(scale, self.forecast.if_good, ~self.bad) * self.followed,
            if_bad=fixed.profit_at(scale, self.forecast.if_bad, self.ended & ~self.bad) * self.followed,
            stakes_error=scale * self.forecast.stakes_error,
        )
        return replace(
            self,
            share=share,
            gain=gain,
            loss=loss,
            amount=scale * self.amount,
            profit=fixed.profit_at(scale, self.profit, ~self.bad),
            known_timing=self.timing,
            known_forecast=forecast,
        )

    # What is known.

    @cached_property
    def bad(self) -> Flags:
        return np.asarray(self.status == Status.BAD)

    @cached_property
    def ended(self) -> Flags:
        return has_ended(self.status)

    @cached_property
    def open(self) -> Flags:
        return np.asarray(self.status == Status.PENDING)

    @cached_property
    def followed(self) -> Flags:
        """The cases that have an outcome, or will get one."""
        return self.ended | self.open

    @cached_property
    def is_valued_by_terms(self) -> bool:
        """Whether these are loans whose real profits were not reported, so that the ended ones count at an average."""
        if not isinstance(self.payoff, Loans) or not self.ended.any():
            return False
        as_stated = np.isclose(self.profit, np.where(self.bad, -self.loss, self.gain), rtol=1e-9, atol=0)
        return bool(as_stated[self.ended].mean() > 0.5)

    @cached_property
    def dated(self) -> bool:
        return bool(len(self)) and not np.isnan(self.at).any()

    @cached_property
    def months(self) -> Objects:
        """Each case's month of decision or, without dates, its quarter of the stream."""
        return periods.months_of(self.at)

    @cached_property
    def periods(self) -> Objects:
        """As `months`, but in quarters or years if the book is so long that those make a better table."""
        return periods.periods_of(self.at)

    @cached_property
    def not_drawn(self) -> Flags:
        """The declined cases beyond today's rule that had a chance to be tried."""
        beyond_rule = True if self.by_rule is None else ~self.by_rule
        return np.asarray(~self.accept & (self.p_accept > 0) & beyond_rule & ~self.erased)

    @cached_property
    def segments(self) -> Objects:
        """The conditions of today's rule that each case fails, if it was explored or `not_drawn`, and else ""."""
        names = np.full(len(self), "", dtype=object)
        rows = self.explored | self.not_drawn
        names[rows] = segments_of(self.rule, self.cases[rows], self.explored[rows])
        return names

    # How far each case has come.

    @cached_property
    def lives(self) -> Lives:
        reported = np.where(self.status <= Status.GOOD, self.known_at, np.nan)
        known_at, now = on_one_scale(self.at, reported, self.now)
        heard_until = np.where(self.open, np.fmin(self.left_out_since, now), now)
        weight = self.weight * self.followed
        return Lives(self.features, self.status, self.at, known_at, heard_until, self.maturity, weight)

    @cached_property
    def age(self) -> Floats:
        """For how many days each case has been followed. One that no report covers yet has 0."""
        return np.nan_to_num(self.lives.age)

    @cached_property
    def timing(self) -> Timing | None:
        """When each ending shows. It is None without the dates for that."""
        if self.known_timing or self.known_forecast or not self.dated or np.isnan(self.known_at[self.bad]).all():
            return self.known_timing
        threshold = np.log((self.loss.sum() + 1e-9) / (self.gain.sum() + 1e-9))
        return fit_timing(self.lives, float(threshold))

    @cached_property
    def curves(self) -> Curves | None:
        return self.timing.of(self.features, self.at, self.maturity) if self.timing and len(self) else None

    @cached_property
    def shown(self) -> Floats:
        """The share of each case's risk that has shown by its age. Without dates, that is all or nothing."""
        if self.curves is None or not self.open.any():
            return np.asarray(1.0 * self.ended)
        final = np.isnan(self.at) | (self.status == Status.PRESUMED)
        return np.where(final, self.ended, self.curves.shown(self.age).clip(max=1)) * self.followed

    @cached_property
    def odds_ratio(self) -> Floats:
        """The factor by which being still open, at its age and with its signals, multiplies a case's odds of bad."""
        return self.evidence * (self.curves.odds_ratio(self.age) if self.curves else 1.0)

    def timing_error(self, rows: Flags, least: float) -> float:
        """The standard error in the logit of the share that has shown, for these cases together.

        `least` is the part that stays, however many bad outcomes the timing was learned from.
        """
        if self.timing is None or not rows.any():
            return 0.0
        shown = np.clip(self.shown[rows].mean(), 0.05, 0.95)
        sampling = 1 / (max(self.timing.bads, 1) * shown * (1 - shown))
        return float(np.sqrt(least**2 + sampling + self.timing.guessed**2))

    # What is expected.

    @cached_property
    def score(self) -> Floats:
        """The logit of bad by the `estimate`. Within a segment, each month's mean is moved to the segment's mean.

        The model learns from a segment's first trials, so its later estimates hold their lesson already. Without this,
        a correction that is fitted to those trials would teach the later cases that lesson a second time.
        """
        p_good = self.estimate.clip(1e-6, 1 - 1e-6)
        score = np.log1p(-p_good) - np.log(p_good)
        for name in by_size(self.segments):
            (rows,) = (self.segments == name).nonzero()
            _, month = np.unique(self.months[rows], return_inverse=True)
            monthly_means = np.bincount(month, score[rows]) / np.bincount(month)
            score[rows] += score[rows].mean() - monthly_means[month]
        return np.asarray(score)

    @cached_property
    def expected(self) -> Floats:
        """Each case's profit as the model expected it, before any outcome."""
        return expected_profit(self.estimate, self.gain, self.loss)

    @cached_property
    def forecast(self) -> Forecast:
        """How each case is expected to end. One that will have no outcome has no chance of bad, and no profit."""
        if self.known_forecast:
            return self.known_forecast
        if_good = np.nan_to_num(self.profit)
        if_bad = if_good.copy()
        if not self.open.any():
            no_errors = np.zeros((len(self), 0))
            return Forecast(
                1 - self.estimate, 1.0 * self.bad, if_good, if_bad, no_errors, np.zeros(len(self)), self.merged
            )

        gain, loss = self._stakes_left()
        if_good[self.open] = gain
        if_bad[self.open] = -loss
        segments = np.unique(np.append(self.segments, ""), return_inverse=True)[1][:-1] - 1
        groupings = [
            Grouping(np.unique(self.periods, return_inverse=True)[1], _PERIOD_SD),
            Grouping(segments, _SEGMENT_SD),
        ]
        weight = self.weight * self.followed
        timing_error = self.timing_error(self.followed, _VINTAGE_TIMING_SD)
        fit = calibrated(
            self.score, self.bad, self.shown, self.odds_ratio, weight, groupings, timing_error, self.merged
        )
        chance = np.where(self.open, fit.if_open, self.bad)
        errors = fit.sensitivity
        if self.timing is None:
            errors = np.column_stack([errors, np.full(len(self), _UNDATED_SD)])
        sensitivity = errors * (chance * (1 - chance))[:, None]
        forecast = Forecast(fit.risk, chance, if_good, if_bad, sensitivity, np.zeros(len(self)), self.merged)
        if isinstance(self.payoff, Loans):
            interest_to_come = (1 - chance) * self._interest_to_come(self.payoff)
            return replace(forecast, stakes_error=_PREPAYMENT_SD * interest_to_come)
        if not isinstance(self.payoff, Stated):
            return forecast
        # Old vintages may be unlike the new ones, so the interval reaches the profit at the stakes as stated.
        correction = forecast.profit - expected_profit(1 - chance, self.gain, self.loss)
        return replace(forecast, stakes_error=correction * self.open / Z)

    def _stakes_left(self) -> tuple[Floats, Floats]:
        """The gain and the loss of each open case, given that it has lasted so long."""
        if self.is_valued_by_terms:  # Those that ended early count at the lifetime average, so these must too.
            return self.gain[self.open], self.loss[self.open]
        (rows,) = (self.open & ~self.erased).nonzero()
        gain = self.gain.copy()
        loss = self.loss.copy()
        left = self.payoff.if_still_open(self.cases[rows], self.age[rows]) if self.payoff and len(rows) else None
        if self.payoff and left:
            gain[rows], loss[rows] = self.payoff.fixed(self.cases.schema).stakes_at(self.share[rows], *left)
        elif self.realised:
            gain *= self.realised.gain.at(self.age)
            loss *= self.realised.loss.at(self.age)
        return gain[self.open], loss[self.open]

    def _interest_to_come(self, loans: Loans) -> Floats:
        """What each open loan is expected to be worth beyond its value if it were repaid today."""
        (rows,) = (self.open & ~self.erased).nonzero()
        to_come = np.zeros(len(self))
        to_come[rows] = self.share[rows] * loans.interest_to_come(self.cases[rows], self.age[rows])
        return to_come

    def labels(self, since: float = np.nan) -> Labels:
        """The outcomes as a weighted sample on which the estimates of the time can be judged fairly.

        A bad case counts in full. Any other counts as good by its chance of that, times the share of its risk that has
        shown, so that both kinds have been followed equally far. With `since`, only what has shown after then counts.
        """
        shown = self.shown
        bad = self.bad
        if self.curves and not np.isnan(since):
            age_then = (since - self.at).clip(0, self.age)
            shown = (self.curves.shown(self.age) - self.curves.shown(np.nan_to_num(age_then))) * self.followed
            shown = np.where(np.isnan(self.at), 0, shown.clip(0, 1))
            bad = bad & ~(self.known_at <= since) & ~np.isnan(self.at)
        counts = np.where(bad, 1, shown * (1 - self.forecast.chance)) * ~np.isnan(self.p_good)
        return Labels(self.p_good, ~self.bad, self.weight * counts, self.ended, self.merged)
