"""Checks of the contract that policies rely on in a model."""

from typing import Any

import numpy as np

from onesided.checks.policies import check_policy
from onesided.checks.trial import Trial, expect, run
from onesided.models.capabilities import can_explain, knows_its_variance, unwrapped
from onesided.models.protocols import Context, TrainingRows
from onesided.policies import PLOT, FastPLOT, Greedy
from onesided.policies.base import view_of
from onesided.utils.arrays import Floats

_ROUNDING = 1e-3


def check_model(model: Any, cases: Any = None, good: Any = None) -> list[str]:
    """Check a model on its own, and then in `PLOT` or, if it is an `UncertainModel`, in `FastPLOT`.

    It takes whatever a policy's `model` may be. The other arguments and the result are those of `check_policy`.
    """
    policy = (FastPLOT if knows_its_variance(model) else PLOT)(model=model)
    checks = [
        a_seed_repeats_a_fit,
        a_score_depends_on_its_own_row_alone,
        weights_count,
        it_gives_logits,
        *[contributions_add_up_to_the_logit] * can_explain(model),
        *[variances_shrink_with_labels] * knows_its_variance(model),
    ]
    return run(checks, model, Trial.of(cases, good)) + check_policy(policy, cases, good)


def _fit(model: Any, trial: Trial, weight: Floats | None = None) -> Any:
    """Fit the model on the trial's cases, wrapped and called as a policy would do it."""
    cases = trial.cases
    count = len(trial.good)
    rows = TrainingRows(cases, 1.0 * trial.good, np.ones(count) if weight is None else weight, np.zeros(count, int))
    return view_of(Greedy(model=model)).unfitted.fit(
        rows, Context(np.random.default_rng(0), cases, cases[:0], 0, 0, count)
    )


def a_seed_repeats_a_fit(model: Any, trial: Trial) -> None:
    first, second = (_fit(model, trial).logit(trial.cases) for _ in range(2))
    expect(first == second, "two fits differ. Draw only from context.rng.")


def a_score_depends_on_its_own_row_alone(model: Any, trial: Trial) -> None:
    fitted = _fit(model, trial)
    together = fitted.logit(trial.cases)
    for rows in (slice(None, None, -1), slice(0, 40), slice(1, 2)):
        expect(
            abs(fitted.logit(trial.cases[rows]) - together[rows]) < _ROUNDING,
            "a case's logit changes with the other cases of the call. Learn scales and categories in fit.",
        )


def weights_count(model: Any, trial: Trial) -> None:
    light, heavy = (_fit(model, trial, np.where(trial.good, w, 1.0)).logit(trial.cases) for w in (0.2, 5))
    expect(heavy.mean() > light.mean() + _ROUNDING, "heavier good labels do not raise the logits. Use rows.weight.")


def it_gives_logits(model: Any, trial: Trial) -> None:
    logit = _fit(model, trial, np.where(trial.good, 0.05, 1.0)).logit(trial.cases)
    expect(logit.min() < 0, "none is below 0, though nearly all weight is on bad labels. Are they probabilities?")


def contributions_add_up_to_the_logit(model: Any, trial: Trial) -> None:
    held = _fit(model, trial)
    fitted: Any = unwrapped(held)
    parts = np.asarray(fitted.contributions(trial.cases))
    expect(parts.shape == (len(trial.good), len(trial.cases.names)), "there must be one for each case and column.")
    expect(np.ptp(held.logit(trial.cases) - parts.sum(axis=1)) < _ROUNDING, "what is left differs from case to case.")


def variances_shrink_with_labels(model: Any, trial: Trial) -> None:
    means = []
    for fitted in (_fit(model, trial, np.full(len(trial.good), weight)) for weight in (1.0, 100.0)):
        terms = fitted.basis(trial.cases)
        covariance = fitted.covariance()
        expect(
            terms.ndim == 2 and len(terms) == len(trial.good) and covariance.shape == (terms.shape[1],) * 2,
            "basis must have the shape (cases, terms), and covariance the shape (terms, terms).",
        )
        expect(abs(covariance - covariance.T) <= _ROUNDING * abs(covariance).max(), "the covariance is not symmetric.")
        variance = np.einsum("ij,jk,ik->i", terms, covariance, terms)
        expect(variance >= -_ROUNDING, "z' S z is negative for some case.")
        means.append(variance.mean())
    expect(means[1] < means[0], "z' S z does not fall with heavier labels. Is S the precision, and not its inverse?")
