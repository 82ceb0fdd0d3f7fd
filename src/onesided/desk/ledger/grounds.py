"""What the ledger keeps of why and on what terms a case was decided: the JSON in a decision's column `reasons`."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np
import polars as pl

from onesided.data.formulas import abridged
from onesided.engine.explanations import Explanations
from onesided.engine.guards import Guards
from onesided.engine.reasons import Codes
from onesided.training.case_batch import CaseBatch
from onesided.training.payoff.offers import requests_in
from onesided.utils.arrays import expit

NONE: dict[str, Any] = {"break_even": None, "failed_rule": None, "reasons": [], "unfamiliar": [], "codes": []}
_OPTIONAL = ("break_even", "failed_rule", "expected_profit", "loan", "requested", "offer", "trial", "by", "points")
_COLUMNS: dict[str, Any] = {
    "reasons": pl.String,
    "reason_codes": pl.String,
    "points": pl.Int64,
    "expected_profit": pl.Float64,
    "requested": pl.Float64,
    "offer": pl.Float64,
    "trial_amount": pl.Float64,
    "by": pl.String,
}


def read(stored: str) -> dict[str, Any]:
    """Parse stored grounds, and put back what `shortened` has left out, or an earlier format did not have."""
    found = json.loads(stored)
    reasons = found.get("reasons", [])
    implied = {"reasons": reasons, "unfamiliar": [], "codes": [reason["name"] for reason in reasons]}
    implied["offer"] = found.get("requested")
    return dict.fromkeys(_OPTIONAL) | implied | cast(dict[str, Any], found)


def shortened(grounds: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the fields that are empty, codes that are only the reasons' names, and an offer of the request."""
    kept = {name: value for name, value in grounds.items() if value is not None and value != []}
    if grounds["codes"] == [reason["name"] for reason in grounds["reasons"]]:
        kept.pop("codes", None)
    if kept.get("offer") == kept.get("requested"):
        kept.pop("offer", None)
    return kept


def score_in(grounds: Mapping[str, Any]) -> int | None:
    """The total of the points, if a points scorecard decided."""
    return sum(grounds["points"].values()) if grounds["points"] else None


def as_frame(stored: Iterable[str]) -> pl.DataFrame:
    """Lay out stored grounds as the export shows them."""
    rows = [
        (
            "; ".join(reason["text"] for reason in each["reasons"]),
            "; ".join(each["codes"]),
            score_in(each),
            *(each[name] for name in ("expected_profit", "requested", "offer", "trial", "by")),
        )
        for each in map(read, stored)
    ]
    return pl.DataFrame(rows, _COLUMNS, orient="row")


def of_decisions(explained: Explanations, batch: CaseBatch, guards: Guards) -> list[dict[str, Any]]:
    """Build the grounds of the policy's own decisions. `failed_rule` is the incumbent rule, if it rejects."""
    decisions = explained.decisions
    passed = guards.incumbent_accepts(batch.cases)
    break_even = expit(batch.threshold).tolist()
    profit = decisions.expected_profit.tolist()
    requested = requests_in(batch.cases, guards.options)
    as_trial = np.where(decisions.p_accept > 0, batch.offers.amount if batch.offers else np.nan, np.nan)
    loans = [None] * len(batch) if explained.loans is None else explained.loans.fill_nan(None).to_dicts()
    points = [{}] * len(batch) if explained.points is None else [{"points": row} for row in explained.points.to_dicts()]
    return [
        {
            "break_even": break_even[i],
            "failed_rule": None if passed is None or passed[i] else abridged(str(guards.options.incumbent)),
            "reasons": [{**reason._asdict(), "text": str(reason)} for reason in reasons],
            "unfamiliar": explained.unfamiliar[i],
            "codes": explained.codes[i],
            "expected_profit": profit[i],
            "loan": loans[i],
            **_terms(requested[i], decisions.amount[i]),
            **({} if np.isnan(as_trial[i]) else {"trial": float(as_trial[i])}),
            **points[i],
        }
        for i, reasons in enumerate(explained.reasons)
    ]


def of_record(
    by: str, reasons: Sequence[str], codes: Codes, requested: float, lent: float, upheld: str | None
) -> dict[str, Any]:
    """Build the grounds of a decision that was made elsewhere.

    If it gives the same answer as the decision in force, `upheld` has the grounds of that. Their reasons stand, unless
    the record has its own or changes the amount.
    """
    grounds = NONE | _terms(requested, lent)
    if upheld:
        earlier = read(upheld)
        by = by or earlier["by"]
        if earlier["offer"] in (None, grounds.get("offer")):
            grounds |= {name: earlier[name] for name in ("reasons", "codes")}
    if reasons:
        grounds["reasons"] = [{"name": text, "value": None, "effect": None, "text": text} for text in reasons]
        grounds["codes"] = list(map(codes.of_stated, reasons))
    return grounds | {"by": by} if by else grounds


def _terms(requested: float, offer: float) -> dict[str, float]:
    return {} if np.isnan(requested) else {"requested": float(requested), "offer": float(offer)}
