"""Learning from a book when its loans end, and what its defaults recover.

The outcomes so far are the early ones, which earn least and lose most. So they are never averaged. The ages come from
the timing, which counts the open loans too, and each default's cash is set against what it owed at its own age.
"""

from dataclasses import replace

import numpy as np

from onesided.data.cases import Cases
from onesided.data.units import MONTH
from onesided.training.payoff.contracts import Contracts
from onesided.training.payoff.loans import Loans
from onesided.training.payoff.repayment import (
    SHARES_OF_TERM,
    USUAL_LAG,
    Repayment,
    mean_ages,
    nearest,
    usually_failed,
    usually_repaid,
)
from onesided.training.payoff.stakes import amounts_in
from onesided.training.timing import Lives, Timing
from onesided.utils.arrays import Flags, Floats, Integers, thinned
from onesided.utils.errors import notify

_PRIOR_LOANS = 10
"""What is assumed of the ages, and of the recovery, counts for as much as this many ended loans."""
_MAX_TERMS, _LATEST_LOANS, _MAX_ENDED = 8, 48, 5000
_LAGS = np.arange(0, 12.1, 0.25)
_LAG_SD = 2.0


def learned_from(
    loans: Loans, cases: Cases, lives: Lives, profit: Floats, timing: Timing | None, *, recovery_is_stated: bool
) -> Loans:
    """Revise what `loans` assumes. `cases` are those of `lives`, in all columns, and `profit` is NaN where unknown."""
    (rows,) = (lives.weight > 0).nonzero()
    if not len(rows):
        return loans
    cases = cases[rows]
    lives = lives[rows]
    contracts = loans.contracts(cases, strict=False)
    amount = amounts_in(cases, "amount", loans.amount, strict=False)
    profit_share = np.divide(profit[rows], amount, out=np.full(len(rows), np.nan), where=amount > 0)

    if not are_dated(lives, contracts):
        lives = replace(lives, known_at=np.full(len(lives), np.nan))
        timing = None
    lag = _longest_lag(lives)
    terms = _typical_terms(contracts.term[:, 0])
    group_of_loan = nearest(terms, contracts.term[:, 0])
    has_profit = ~np.isnan(profit_share)
    repaid_at = []
    failed_at = []
    for group, term in enumerate(terms):
        in_group = group_of_loan == group
        # The distribution functions of the age at repayment and at default. They start as what is assumed.
        repaid = usually_repaid(term)
        failed = usually_failed(term, lag)
        if timing:
            latest = np.flatnonzero(in_group)[-_LATEST_LOANS:]
            seen_repaid, seen_failed = _ended_by_timing(timing, lives[latest], contracts.term[latest, 0])
            goods = 0 if timing.only_bad else int(np.sum(lives.good & lives.timed))
            repaid = _blended(repaid, seen_repaid, goods)
            failed = _blended(failed, seen_failed, timing.bads)
        else:
            good = _sampled_rows(lives.good & in_group & has_profit)
            if len(good):
                # Only the interest then tells when a loan was repaid. It is trusted as far as the book has ended.
                ages = contracts[good].age_at_repayment(profit_share[good, None]) / contracts.term[good]
                seen_repaid = (ages <= SHARES_OF_TERM).mean(axis=0)
                blended = _blended(repaid, seen_repaid, len(good))
                repaid += lives.ended.mean() * (blended - repaid)
        repaid_at.append(mean_ages(repaid, last=1.0))
        failed_at.append(mean_ages(failed))
    repayment = Repayment(terms, np.array(repaid_at), np.array(failed_at), lag, loans.repayment.recovery)

    bad = _sampled_rows(lives.bad & has_profit)
    if len(bad):
        cash = 1 + profit_share[bad]
        repayment = _with_recoveries(repayment, contracts[bad], lives[bad], cash, recovery_is_stated)
    return replace(loans, repayment=repayment)


def are_dated(lives: Lives, contracts: Contracts) -> bool:
    """Whether the outcomes' dates say when the loans ended.

    They do not if most are missing, if all came with one load, or if loans seem to be repaid after one short wait.
    """
    dated = lives.ended & ~np.isnan(lives.delay)
    if np.count_nonzero(lives.ended) < _PRIOR_LOANS:
        return True
    if 2 * dated.sum() < lives.ended.sum() or len(np.unique(lives.known_at[dated])) == 1:
        return False
    repaid = dated & lives.good
    if not repaid.any():
        return True
    shortest, longest = np.quantile(lives.delay[repaid], [0.1, 0.9])
    return bool(longest - shortest > 1 or longest > np.median(contracts.term) * MONTH / 2)


def _sampled_rows(wanted: Flags) -> Integers:
    (rows,) = wanted.nonzero()
    return np.asarray(rows[thinned(rows, _MAX_ENDED)])


def _typical_terms(term: Floats) -> Floats:
    terms = np.unique(term)
    if len(terms) <= _MAX_TERMS:
        return terms
    return np.unique(np.quantile(term, np.linspace(0.01, 0.99, _MAX_TERMS), method="nearest"))


def _longest_lag(lives: Lives) -> float:
    """The months from last instalment to default: as assumed, but at most the 2% quantile of the ages at default."""
    ages = lives.delay[lives.bad & ~np.isnan(lives.delay)] / MONTH
    return min(USUAL_LAG, float(np.quantile(ages, 0.02))) if len(ages) else USUAL_LAG


def _ended_by_timing(timing: Timing, loans: Lives, term: Floats) -> tuple[Floats, Floats]:
    """The distribution functions of the age at repayment and at default, at `SHARES_OF_TERM`, pooled over `loans`."""
    curves = timing.of(loans.cases, loans.decided_at, loans.maturity)
    ended = np.array([curves.ended_by(share * term * MONTH).sum(axis=0) for share in SHARES_OF_TERM])
    expected_bads = curves.risk.sum()
    expected_goods = max(len(loans) - expected_bads, 1e-9)
    return ended[:, 1] / expected_goods, ended[:, 0] / expected_bads


def _blended(assumed: Floats, seen: Floats, count: float) -> Floats:
    return np.asarray((_PRIOR_LOANS * assumed + count * seen) / (_PRIOR_LOANS + count))


def _with_recoveries(
    repayment: Repayment, contracts: Contracts, defaults: Lives, cash: Floats, recovery_is_stated: bool
) -> Repayment:
    """Estimate the lag and the recovery from the `cash` that each default paid in all, as a share of its amount.

    The model is cash = instalments paid + recovery * balance owed, where payments stop `lag` months before the default
    shows. The lag is found by grid search, and the recovery as a ratio of sums. Both shrink toward `repayment`'s.
    """
    dated = ~np.isnan(defaults.delay)
    weight = defaults.weight / defaults.weight.mean()
    # A dated default has one age. An undated one is averaged over a row of equally likely ages.
    _, likely_ages = repayment.ages(contracts.term)
    ages = np.where(dated[:, None], defaults.delay[:, None] / MONTH, likely_ages)
    if dated.all():
        ages = ages[:, :1]

    def fit_with(lag: float) -> tuple[float, float, float]:
        paid = contracts.paid_before_default(ages, lag)
        beyond_instalments = cash - contracts.cash(paid).mean(axis=1)
        owed = contracts.balance(paid).mean(axis=1)
        total_recovered = weight @ beyond_instalments + _PRIOR_LOANS * repayment.recovery
        total_owed = weight @ owed + _PRIOR_LOANS
        recovery = max(total_recovered / total_owed, 0)
        residual = beyond_instalments - recovery * owed
        squares = weight[dated] @ residual[dated] ** 2
        lag_penalty = ((lag - repayment.lag) / _LAG_SD) ** 2
        misfit = dated.sum() * np.log(squares + 0.01) + lag_penalty
        return misfit, lag, recovery

    _, lag, recovery = min(map(fit_with, [repayment.lag, *_LAGS]))
    if recovery > 1:
        notify(
            "unusable-profits",
            "By profit=, defaults paid back more than they owed, so nothing is learned from it. A loan's profit is "
            "the cash received less the amount lent, and is negative for a loss.",
        )
        return repayment
    if recovery_is_stated:
        return replace(repayment, lag=float(lag))
    return replace(repayment, lag=float(lag), recovery=float(recovery))
