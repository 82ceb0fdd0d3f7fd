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
from onesided.engine.reasons import Effects, Reason, adverse, reasons_for
from onesided.models.capabilities import can_explain, can_name_doubts, has_points, unwrapped
from onesided.models.laplace import spans
from onesided.models.scorecard import points
from onesided.training.payoff import Loans
from onesided.training.version import ModelVersion
from onesided.utils.arrays import Integers
from onesided.utils.errors import InputError
from onesided.utils.forks import require_polars_threads

BASE = "(typical accepted case)"
_MAX_UNFAMILIAR = 3
_MIN_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class Explanations:
    """What `explain` returns: an entry per case.

    Attributes:
        decisions: The decisions that are explained.
        contributions: A frame whose rows add up to the logits: that of a typical accepted case, and by how much each
            column moves this case from there. None if the model has no exact attribution.
        reasons: For a decline or a reduced offer, up to four reasons, with its real cause first: the hard rules that
            hold, the conditions of today's rule that it failed, or the columns that lowered its score the most.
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
        require_polars_threads()
        codes = self.codes or [[] for _ in self.reasons]
        frame = self.decisions.to_frame().with_columns(
            _text_column("reasons", self.reasons),
            _text_column("unfamiliar", self.unfamiliar),
            _text_column("reason_codes", codes),
        )
        return frame if self.loans is None else frame.with_columns(*self.loans)


def _text_column(name: str, rows: list[list[Any]]) -> pl.Series:
    return pl.Series(name, ["; ".join(map(str, row)) for row in rows], pl.String)


def explain(
    planner: Planner, data: Any, decisions: Decisions | None, look_up: Callable[[int], ModelVersion]
) -> Explanations:
    """Explain `decisions`, each by the version that made it; with none, those that the policy would make now."""
    version = planner.state.version
    learner = planner.state.learner
    if decisions is None:
        cases = planner.reader.cases(data)
        now = date(1970, 1, 1) if np.isnan(planner.state.time) else None  # The date does not matter.
        with planner.without_learning():
            events, decisions = planner.decide(data, None, now, shadow=True)
        return explained(planner, decisions, cases, *models_after(planner, events), in_full=True)

    numbers = np.unique(decisions.version).tolist() if isinstance(decisions, Decisions) else []
    # A shadow decision may name a version that would have been trained for it, but never was.
    versions = [look_up(number) if 0 < number <= planner.state.last_number else version for number in numbers]
    if not versions:
        versions = [version]
    cases = planner.reader.cases(data, deciding=False, version=versions[-1])
    if not isinstance(decisions, Decisions) or len(decisions) != len(cases):
        raise InputError(f"decisions must be what decide returned for these {len(cases):,} cases.")
    if len(versions) == 1:
        return explained(planner, decisions, cases, versions[0], learner, in_full=True)
    groups = [np.flatnonzero(decisions.version == number) for number in numbers]
    parts = [
        explained(planner, _subset(decisions, rows), cases[rows], group_version, learner, in_full=True)
        for rows, group_version in zip(groups, versions, strict=True)
    ]
    original_order = np.concatenate(groups).argsort()
    return _joined(decisions, parts, original_order)


def models_after(planner: Planner, events: list[Any]) -> tuple[ModelVersion | None, ModelVersion | None]:
    """The active version and the newest model, once these events are applied."""
    version = planner.state.version
    learner = planner.state.learner
    for event in events:
        if isinstance(event, Learned):
            learner = event.version
            if event.takes_over:
                version = event.version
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
    """Work out the reasons for decisions that `version` made. `in_full` adds the contributions."""
    model = version.model if version else None
    inner = unwrapped(model)
    effects = None
    note = ""
    with planner.threads(len(cases)):
        if version is None:
            note = "The model has not been fitted yet, so no column has moved any score."
        elif not can_explain(inner):
            note = "This model has no exact attribution to columns, so none is given. A Scorecard has one."
        elif in_full or adverse(decisions, cases, planner.options).any():
            features = cases.select(version.features)
            values = np.vstack([inner.contributions(features[rows]) for rows in spans(len(cases))])
            effects = Effects(features, _names(planner, features), values)
        payoff = planner.reader.payoff(version)
        reasons_by_code = reasons_for(decisions, cases, effects, planner.options, planner.guards, payoff)
        loans = None
        if isinstance(payoff, Loans):
            loans = pl.DataFrame(payoff.outlook(cases, decisions.p_good)._asdict())
        result = Explanations(
            decisions=decisions,
            contributions=None,
            reasons=[list(by_code.values()) for by_code in reasons_by_code],
            unfamiliar=_unfamiliar(planner, decisions, cases, learner),
            note=note,
            codes=[list(by_code.keys()) for by_code in reasons_by_code],
            points=_points(planner, cases, version),
            loans=loans,
        )
        if not (in_full and version and effects):
            return result
        base = version.logit(cases) - effects.values.sum(axis=1)
    effect_by_column = dict(zip(effects.names, effects.values.T, strict=True))
    contributions = pl.DataFrame({BASE: base, **effect_by_column})
    return replace(result, contributions=contributions)


def _points(planner: Planner, cases: Cases, version: ModelVersion | None) -> pl.DataFrame | None:
    model = unwrapped(version.model if version else None)
    if version is None or not has_points(model):
        return None
    features = cases.select(version.features)
    by_column = dict(zip(_names(planner, features), model.points(features).T, strict=True))
    return pl.DataFrame({points.BASE: np.full(len(cases), model.base_points), **by_column})


def _names(planner: Planner, features: Cases) -> list[str]:
    return [planner.columns.prior_name(features.names) if name == PRIOR else name for name in features.names]


def _unfamiliar(planner: Planner, decisions: Decisions, cases: Cases, learner: ModelVersion | None) -> list[list[str]]:
    """For each explored or waiting case, the columns that add most variance to its logit, relative to a typical one."""
    unfamiliar: list[list[str]] = [[] for _ in range(len(cases))]
    (unsure,) = (decisions.explored | (decisions.settled_by == "caution")).nonzero()
    if len(unsure) and learner and can_name_doubts(learner.model):
        features = cases.select(learner.features)
        names = _names(planner, features)
        for span in spans(len(unsure)):
            rows = unsure[span]
            for row, shares in zip(rows, learner.model.doubts(features[rows]), strict=True):
                largest = (-shares).argsort()[:_MAX_UNFAMILIAR]
                unfamiliar[row] = [names[column] for column in largest if shares[column] > _MIN_SHARE]
    return unfamiliar


def _subset(decisions: Decisions, rows: Integers) -> Decisions:
    return Decisions(*(getattr(decisions, column.name)[rows] for column in fields(decisions)))


def _joined(decisions: Decisions, parts: list[Explanations], order: Integers) -> Explanations:
    """Put the explanations by several versions into the order of the cases. A column that one lacks adds 0 there."""

    def joined_lists(name: str) -> list[Any]:
        rows = [row for part in parts for row in getattr(part, name)]
        return [rows[i] for i in order]

    def joined_frames(name: str) -> pl.DataFrame | None:
        frames: list[pl.DataFrame] = [getattr(part, name) for part in parts]
        if any(frame is None for frame in frames):
            return None
        return pl.concat(frames, how="diagonal").fill_null(0)[order]

    return Explanations(
        decisions=decisions,
        contributions=joined_frames("contributions"),
        reasons=joined_lists("reasons"),
        unfamiliar=joined_lists("unfamiliar"),
        note=max(part.note for part in parts),  # Any note sorts after an empty one.
        codes=joined_lists("codes"),
        points=joined_frames("points"),
        loans=joined_frames("loans"),
    )
