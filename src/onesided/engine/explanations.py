"""Explanations of scores: each column's part in them, and the reasons for declines."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from onesided.data.cases import PRIOR, Cases
from onesided.engine.decisions import Decisions
from onesided.engine.events import Learned
from onesided.engine.planner import Planner
from onesided.engine.reasons import Effects, Reason, reasons_for
from onesided.models.capabilities import can_explain, can_name_doubts, has_points, unwrapped
from onesided.models.laplace import spans
from onesided.models.scorecard import points
from onesided.training.payoff import Loans
from onesided.training.version import ModelVersion
from onesided.utils.arrays import Integers
from onesided.utils.errors import InputError

BASE = "(typical accepted case)"
_MAX_UNFAMILIAR, _MIN_SHARE = 3, 0.15


@dataclass(frozen=True, eq=False)
class Explanations:
    """What `explain` returns: an entry per case.

    Attributes:
        decisions: The decisions that are explained.
        contributions: A frame whose rows add up to the logits: that of a typical accepted case, and by how much each
            column moves this case from there. None if the model has no exact attribution.
        reasons: For a decline, up to four reasons, with its real cause first: a hard rule, the condition of today's
            rule that it failed, or the columns that lowered its score the most.
        unfamiliar: For an explored accept or a case made to wait, the columns that the model is least sure of.
        note: Why there are no contributions, if there are none.
        codes: The code of each reason, by the option `reason_codes`. No two of one decline are the same.
        points: For a points scorecard, a frame of whole points whose rows add up to the scores. Otherwise None.
        loans: For instalment loans, a frame of each one's `gain` and `loss`, its `expected_loss` over its life, and the
            `break_even_rate` at which it would just pay. That rate is a floor at the present risk, and no advice on
            price: a dearer loan draws other borrowers, and is harder to repay.
    """

    decisions: Decisions
    contributions: pl.DataFrame | None
    reasons: list[list[Reason]]
    unfamiliar: list[list[str]]
    note: str = ""
    codes: list[list[str]] = field(default_factory=list)
    points: pl.DataFrame | None = None
    loans: pl.DataFrame | None = None

    def to_frame(self) -> pl.DataFrame:
        """The decisions, with the reasons, the unfamiliar columns and the reason codes as text; and `loans`."""
        lists: dict[str, list[list[Any]]] = {"reasons": self.reasons, "unfamiliar": self.unfamiliar}
        lists["reason_codes"] = self.codes or [[] for _ in self.reasons]
        texts = (pl.Series(name, ["; ".join(map(str, row)) for row in rows], pl.String) for name, rows in lists.items())
        return self.decisions.to_frame().with_columns(*texts, *([] if self.loans is None else self.loans))


def explain(
    planner: Planner, data: Any, decisions: Decisions | None, look_up: Callable[[int], ModelVersion]
) -> Explanations:
    """Explain `decisions`, each by the version that made it; with none, those that the policy would make now."""
    version = planner.state.version
    learner = planner.state.learner
    if decisions is None:
        cases = planner.read(data)
        now = date(1970, 1, 1) if np.isnan(planner.state.time) else None  # The date does not matter.
        with planner.without_learning():
            events, decisions = planner.decide(cases.without_prior(), None, now, shadow=True)
        return explained(planner, decisions, cases, *models_after(planner, events), in_full=True)
    numbers = np.unique(decisions.version).tolist() if isinstance(decisions, Decisions) else []
    # A shadow decision may name a version that would have been trained for it, but never was.
    versions = [look_up(number) if 0 < number <= planner.state.last_number else version for number in numbers] or [
        version
    ]
    cases = planner.read(data, deciding=False, version=versions[-1])
    if not isinstance(decisions, Decisions) or len(decisions) != len(cases):
        raise InputError(f"decisions must be what decide returned for these {len(cases):,} cases.")
    if len(versions) == 1:
        return explained(planner, decisions, cases, versions[0], learner, in_full=True)
    groups = [np.flatnonzero(decisions.version == number) for number in numbers]
    parts = [
        explained(planner, _some(decisions, rows), cases[rows], each, learner, in_full=True)
        for rows, each in zip(groups, versions, strict=True)
    ]
    return _joined(decisions, parts, np.concatenate(groups).argsort())


def models_after(planner: Planner, events: list[Any]) -> tuple[ModelVersion | None, ModelVersion | None]:
    """The active version and the newest model, once these events are applied."""
    version = planner.state.version
    learner = planner.state.learner
    for event in events:
        if isinstance(event, Learned):
            version = event.version if event.takes_over else version
            learner = event.version
    return version, learner


def explained(
    planner: Planner,
    decisions: Decisions,
    cases: Cases,
    version: ModelVersion | None,
    learner: ModelVersion | None,
    *,
    in_full: bool = False,
) -> Explanations:
    """Work out the reasons for decisions that `version` made. `in_full` adds the contributions and the points."""
    model = version.model if version else None
    inner = unwrapped(model)
    effects = None
    note = ""
    with planner.threads(len(cases)):
        if version is None:
            note = "The model has not been fitted yet, so no column has moved any score."
        elif not can_explain(inner):
            note = "This model has no exact attribution to columns, so none is given. A Scorecard has one."
        elif in_full or not decisions.accept.all():
            features = cases.select(version.features)
            values = np.vstack([inner.contributions(features[rows]) for rows in spans(len(cases))])
            effects = Effects(features, _names(planner, features), values)
        payoff = planner.payoff(version)
        found = reasons_for(decisions, cases, effects, planner.options, planner.guards, payoff)
        loans = pl.DataFrame(payoff.outlook(cases, decisions.p_good)._asdict()) if isinstance(payoff, Loans) else None
        reasons = [list(each.values()) for each in found]
        unfamiliar = _unfamiliar(planner, decisions, cases, learner)
        result = Explanations(decisions, None, reasons, unfamiliar, note, list(map(list, found)), loans=loans)
        if not (in_full and version and effects):
            return result
        base = version.logit(cases) - effects.values.sum(axis=1)
    contributions = pl.DataFrame({BASE: base, **dict(zip(effects.names, effects.values.T, strict=True))})
    if not has_points(inner):
        return replace(result, contributions=contributions)
    whole = dict(zip(effects.names, inner.points(effects.features).T, strict=True))
    scored = pl.DataFrame({points.BASE: np.full(len(cases), inner.base_points), **whole})
    return replace(result, contributions=contributions, points=scored)


def _names(planner: Planner, features: Cases) -> list[str]:
    return [planner.columns.prior_name(features.names) if name == PRIOR else name for name in features.names]


def _unfamiliar(planner: Planner, decisions: Decisions, cases: Cases, learner: ModelVersion | None) -> list[list[str]]:
    unfamiliar: list[list[str]] = [[] for _ in range(len(cases))]
    (unsure,) = (decisions.explored | (decisions.settled_by == "caution")).nonzero()
    if len(unsure) and learner and can_name_doubts(learner.model):
        features = cases.select(learner.features)
        names = _names(planner, features)
        for span in spans(len(unsure)):
            for i, shares in zip(unsure[span], learner.model.doubts(features[unsure[span]]), strict=True):
                unfamiliar[i] = [names[j] for j in (-shares).argsort()[:_MAX_UNFAMILIAR] if shares[j] > _MIN_SHARE]
    return unfamiliar


def _some(decisions: Decisions, rows: Integers) -> Decisions:
    return Decisions(*(getattr(decisions, each.name)[rows] for each in fields(decisions)))


def _joined(decisions: Decisions, parts: list[Explanations], order: Integers) -> Explanations:
    """Put the explanations by several versions into the order of the cases. A column that one lacks adds 0 there."""

    def lists(name: str) -> list[Any]:
        rows = [row for part in parts for row in getattr(part, name)]
        return [rows[i] for i in order]

    def frame(name: str) -> pl.DataFrame | None:
        frames = [getattr(part, name) for part in parts]
        return None if any(each is None for each in frames) else pl.concat(frames, how="diagonal").fill_null(0)[order]

    note = max(part.note for part in parts)
    reasons = (lists("reasons"), lists("unfamiliar"), note, lists("codes"))
    return Explanations(decisions, frame("contributions"), *reasons, frame("points"), frame("loans"))
