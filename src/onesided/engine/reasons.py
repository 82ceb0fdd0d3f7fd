"""Explanations of scores, and the adverse action reasons for rejections."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit

from onesided.data.cases import PRIOR, Cases
from onesided.data.selection import columns_of
from onesided.engine.decisions import SETTLERS, Decisions
from onesided.engine.events import Promoted
from onesided.engine.planner import Planner
from onesided.models.laplace import spans
from onesided.models.own import OwnModel
from onesided.models.protocols import DoubtingModel, ExplainableModel, Model
from onesided.parsing.columns import texts_in
from onesided.training.version import estimate
from onesided.utils.arrays import Floats
from onesided.utils.errors import InputError

BASE = "(typical accepted case)"
_MAX_REASONS, _MAX_UNFAMILIAR = 4, 3
_MIN_EFFECT, _MIN_SHARE = 0.01, 0.15


class Reason(NamedTuple):
    """A column and the case's value in it, or a rule and its condition. `effect` is in logits; None for a rule."""

    name: str
    value: Any
    effect: float | None

    def __str__(self) -> str:
        if self.effect is None:
            return f"{self.name}: {self.value}"
        shown = f"{self.value:.10g}" if isinstance(self.value, float) else texts_in(self.name, [self.value])[0]
        return f"{self.name} is {shown or 'empty'}"


@dataclass(frozen=True, eq=False)
class Explanations:
    """What `explain` returns: an entry per case.

    Attributes:
        decisions: The decisions that are explained.
        contributions: A frame whose rows add up to the logits: that of a typical accepted case, and by how much each
            column moves this case from there. None if the model has no exact attribution.
        reasons: For a rejection, the rule that made it, or up to four columns that lowered its score the most.
        unfamiliar: For an explored accept or a case made to wait, the columns that the model is least sure of.
        note: Why there are no contributions, if there are none.
    """

    decisions: Decisions
    contributions: pl.DataFrame | None
    reasons: list[list[Reason]]
    unfamiliar: list[list[str]]
    note: str = ""

    def to_frame(self) -> pl.DataFrame:
        """The decisions, with the reasons and the unfamiliar columns as text."""
        lists: dict[str, list[list[Any]]] = {"reasons": self.reasons, "unfamiliar": self.unfamiliar}
        texts = (pl.Series(name, ["; ".join(map(str, row)) for row in rows], pl.String) for name, rows in lists.items())
        return self.decisions.to_frame().with_columns(*texts)


def explain(planner: Planner, data: Any, decisions: Decisions | None) -> Explanations:
    """Explain `decisions` by the present model; with none, those that the policy would make now."""
    cases, model = planner.read(data, deciding=decisions is None), planner.state.model
    if decisions is None:
        now = date(1970, 1, 1) if np.isnan(planner.state.time) else None  # The date does not matter.
        events, decisions = planner.decide(cases.without_prior(), None, now, shadow=True)
        model = model or next((event.version.model for event in events if isinstance(event, Promoted)), None)
    elif not isinstance(decisions, Decisions) or len(decisions) != len(cases):
        raise InputError(f"decisions must be what decide returned for these {len(cases):,} cases.")
    with planner.threads():
        return explained(planner, decisions, cases, model, estimate(model, planner.features_of(cases)))


def explained(
    planner: Planner, decisions: Decisions, cases: Cases, model: Model | None, logit: Floats | None = None
) -> Explanations:
    """Work out the reasons for decisions. If the model's `logit` is given, also attribute it to the columns."""
    features = planner.features_of(cases)
    names = [planner.columns.prior_name(features.names) if name == PRIOR else name for name in features.names]
    inner = model.fitted if isinstance(model, OwnModel) else model
    effects, note = None, ""
    if isinstance(inner, ExplainableModel):
        effects = np.vstack([inner.contributions(features[rows]) for rows in spans(len(cases))])
    elif model is None:
        note = "The model has not been fitted yet, so no column has moved any score."
    else:
        note = "This model has no exact attribution to columns, so none is given. A Scorecard has one."

    reasons: list[list[Reason]] = [[] for _ in range(len(cases))]
    for i in np.flatnonzero(~decisions.accept).tolist():
        if (settled_by := decisions.settled_by[i]) not in SETTLERS:
            rule = planner.guards.rules.rejecting(settled_by)
            reasons[i] = [Reason(settled_by, rule.text if rule else "no longer in force", None)]
        elif effects is not None:
            worst = [j for j in effects[i].argsort()[:_MAX_REASONS].tolist() if effects[i, j] < -_MIN_EFFECT]
            reasons[i] = [Reason(names[j], _value(features, i, j), float(effects[i, j])) for j in worst]
            if not worst:  # Its score is no worse than usual, so its own gain and loss are the reason.
                stakes = columns_of(cases.names, planner.options.gain, planner.options.loss)[:_MAX_REASONS]
                reasons[i] = [Reason(name, _value(cases, i, cases.names.index(name)), 0.0) for name in stakes]

    unfamiliar: list[list[str]] = [[] for _ in range(len(cases))]
    if isinstance(model, DoubtingModel):
        (unsure,) = (decisions.explored | (decisions.settled_by == "caution")).nonzero()
        for span in spans(len(unsure)):
            for i, shares in zip(unsure[span], model.doubts(features[unsure[span]]), strict=True):
                unfamiliar[i] = [names[j] for j in (-shares).argsort()[:_MAX_UNFAMILIAR] if shares[j] > _MIN_SHARE]

    if effects is None or logit is None:
        return Explanations(decisions, None, reasons, unfamiliar, note)
    columns = {BASE: logit - effects.sum(axis=1), **dict(zip(names, effects.T, strict=True))}
    return Explanations(decisions, pl.DataFrame(columns), reasons, unfamiliar)


def _value(cases: Cases, row: int, place: int) -> Any:
    """Return a cell in the form in which the user gave it."""
    name = cases.names[place]
    cell = cases.column(name)[row]
    if cell == "" or cell != cell:
        return None
    if cases.schema.kind[name] == "date":
        return datetime(1970, 1, 1) + timedelta(cell) if cell % 1 else date(1970, 1, 1) + timedelta(cell)
    return cell if isinstance(cell, str) else float(expit(cell) if name == PRIOR else cell)
