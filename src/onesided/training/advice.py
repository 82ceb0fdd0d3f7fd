"""Notices that the maturity, or the lack of one, does not suit the book."""

import numpy as np

from onesided.training.censoring import MaturityCurve
from onesided.training.snapshot import TrainingSnapshot
from onesided.training.status import Status
from onesided.utils.arrays import Flags, Floats
from onesided.utils.errors import OnceOnly


def suggest_maturity(snapshot: TrainingSnapshot, notices: OnceOnly) -> None:
    """Suggest a maturity if bad outcomes come sooner than good ones. This looks each time the labels have doubled."""
    store = snapshot.store
    before = int(store.counts[: Status.PENDING].sum()) if snapshot.changes else 0
    if snapshot.labels.bit_length() > before.bit_length() and snapshot.counts[Status.PENDING] > len(store) / 10:
        wait = np.where(snapshot.status <= Status.GOOD, snapshot.known_at - store["decided_at"], np.nan)
        if advice := early_outcomes_worse(wait, snapshot.status == Status.BAD):
            notices.notify("maturity", advice)


def check_maturity(curve: MaturityCurve, snapshot: TrainingSnapshot, maturity: float, notices: OnceOnly) -> None:
    """Warn if the maturity is too short for the book, or the book too young for the maturity."""
    if (late := int((curve.delay > 1).sum())) > max(5, (bads := int(snapshot.counts[Status.BAD])) / 4):
        notices.notify(
            "short maturity",
            f"{late:,} of {bads:,} bad outcomes came after the maturity of {maturity:,.0f} days, when "
            "their cases already counted as good. That makes the model too lenient: set a longer one.",
        )
    if curve.known_until < 1 and not np.isnan(snapshot.store["decided_at"]).all():
        notices.notify(
            "young book",
            f"At first, too few cases with dated outcomes have reached the maturity of {maturity:,.0f} days to show "
            "when bad outcomes come. Until enough have, the policy guesses on the harsh side. A longer history helps.",
        )


def early_outcomes_worse(wait: Floats, bad: Flags) -> str | None:
    """Advice, if the outcomes that came soonest are much worse than the rest. `wait` is in days, NaN if unknown."""
    wait, bad = wait[~np.isnan(wait)], bad[~np.isnan(wait)]
    if len(wait) < 50:
        return None
    for cut in np.quantile(wait, [0.2, 0.5]):
        early = wait <= cut
        if early.all():
            return None
        soon, later = bad[early].mean(), bad[~early].mean()
        if soon > 1.5 * later + 4 * bad.std() * np.sqrt(1 / early.sum() + 1 / (~early).sum()):
            return (
                f"Outcomes that came within {cut:,.0f} days are {soon:.0%} bad, and later ones {later:.0%}. While "
                "cases are still open, that makes a model too harsh. Set maturity= (--maturity) to how long a case "
                "can take to turn out bad."
            )
    return None
