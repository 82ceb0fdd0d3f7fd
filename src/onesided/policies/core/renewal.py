"""How a policy with a maturity learns: by whole fits as time passes, and never from single outcomes.

A step on a new outcome would count the defaults, but not the other cases' having aged as well.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from onesided._base.arrays import Floats
from onesided.models import constants
from onesided.models.protocols import Model
from onesided.models.stepwise import Stepwise
from onesided.policies.core.ageing import RENEWALS, Shown, Weighing, good_weight, shown_by_age
from onesided.policies.core.deciding import estimate
from onesided.policies.core.outlook import Outlook
from onesided.policies.core.portfolio import Status

_MOST_PASSES = 6
_SETTLED = 0.01
_RISK_GROUPS = (0.5, 0.8, 0.95, 0.99)


def renewal_due(outlook: Outlook, now: float, maturity: float) -> bool:
    """At each tick of the calendar, and sooner once the bad outcomes have changed by much."""
    last, tick = outlook.weighing, maturity / RENEWALS
    assert last is not None
    surprise = abs(outlook.counts[Status.BAD] - last.bads) > (constants.GROWTH - 1) * last.bads
    return len(outlook.state.portfolio) > 0 and bool(
        not last.number or surprise or now // tick > np.fmax(last.time // tick, -np.inf)
    )


def shown_in(outlook: Outlook, now: float, maturity: float) -> Shown:
    portfolio, status, known_at = outlook.state.portfolio, outlook.status, outlook.known_at
    # If the history's outcomes have no dates, its open cases would stand for a book in which nothing ever ends.
    undated = (status <= Status.GOOD) & np.isnan(known_at) & ~np.isnan(portfolio["decided_at"])
    timed = ~undated & (portfolio["position"] > 0 if (undated & (status == Status.BAD)).any() else True)
    return shown_by_age(status, portfolio["decided_at"], known_at, timed=timed, now=now, maturity=maturity)


def renewed(model: Model, fitted: bool, outlook: Outlook, shown: Shown, now: float) -> tuple[Model | None, Outlook]:
    """The model, and the outlook with the weights that it was fitted on; no model if it has nothing to learn from.

    A case's weight depends on its own risk, and so on the model. Hence it is fitted until the weights settle.
    """
    assert outlook.weighing is not None
    bad, number = outlook.status == Status.BAD, outlook.weighing.number + 1
    (young,) = (~bad & (shown.share > 0) & (shown.share < 1)).nonzero()
    cases, share = outlook.state.portfolio.cases[young].select(outlook.features), shown.share[young]
    p_bad = expit(-estimate(model, cases, 0)) if fitted and outlook.labels else np.full(len(young), shown.bad_rate)
    for turn in range(_MOST_PASSES):
        weight = np.where(bad, 1, shown.share)
        weight[young] = good_weight(share, p_bad)
        weighing = Weighing(number, now, bad, weight, int(bad.sum()), float(weight[~bad].sum()))
        outlook = replace(outlook, weighing=weighing)
        if not (outlook.labels or isinstance(model, Stepwise)):
            return None, outlook
        if fitted and not turn and isinstance(model, Stepwise):
            model = model.reviewed(outlook.rows, outlook.context)
        model = model.fit(outlook.rows, outlook.context)
        p_bad = expit(-estimate(model, cases, 0))
        if _settled(weight[young], good_weight(share, p_bad), p_bad):
            break
    return model, outlook


def _settled(before: Floats, after: Floats, p_bad: Floats) -> bool:
    """By groups of risk: single weights never quite settle, and the total would hide a small risky segment."""
    if not len(p_bad):
        return True
    group = np.searchsorted(np.quantile(p_bad, _RISK_GROUPS), p_bad)
    old, new = np.bincount(group, before), np.bincount(group, after)
    # In the riskiest groups a chance of some points more or less is within the model's own noise.
    return bool((abs(new - old) <= _SETTLED * old + 0.05 * np.sqrt(old)).all())
