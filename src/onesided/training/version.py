"""A fitted model with its number, and what it was trained on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.models.protocols import Model, estimate
from onesided.training.payoff import PAYOFF_OPTIONS, Loans, Payoff, Stated
from onesided.training.timing import Timing
from onesided.utils.arrays import Flags, Floats

SETTINGS = (*PAYOFF_OPTIONS, "max_bad_rate", "maturity", "good_after", "monotone", "special")
"""The options that belong to a version, besides its columns. Changing one makes a new version."""


@dataclass(frozen=True)
class Lineage:
    """What a version has learned from.

    Attributes:
        time: The policy's time when it was trained.
        reports: The store's count of reports then. A case whose `reported` is higher was new to it.
        good, bad: How many outcomes of each kind were known. Cases presumed good count as good.
        open: How many open cases it learned from, by their age.
        signals: How many early signals there were.
    """

    time: float = np.nan
    reports: int = 0
    good: int = 0
    bad: int = 0
    open: int = 0
    signals: int = 0


@dataclass(frozen=True, eq=False)
class ModelVersion:
    """An immutable, self-contained fitted model: scoring with it reads nothing outside it.

    Attributes:
        number: Counts from 1. Under approval, what the policy learns between candidates has the number 0.
        labels, seen, features: How many labels and cases there were at the last full fit, and in which columns.
        trained_at: The policy's time at that fit.
        fit: The number of the version from which it differs only by small updates; its own, if there is none.
        goods: The total weight of its good labels.
        period: The dates of the first and the last case of the full fit.
        settings: The values of the `SETTINGS`.
        timing: When each ending shows, if the cases' dates say anything of that.
        always_filled: The columns in which no case of the full fit had an empty cell.
        loans: The payoff as the full fit learned it, if the cases are instalment loans.
        cut_off: The lowest logit that it accepts, chosen to keep the expected bad rate within `max_bad_rate`.
    """

    number: int
    model: Model
    labels: int
    seen: int
    features: Schema
    trained_at: float = np.nan
    fit: int = 0
    goods: float = 0.0
    period: tuple[float, float] = (np.nan, np.nan)
    settings: Mapping[str, Any] = field(default_factory=dict)
    lineage: Lineage = Lineage()
    timing: Timing | None = None
    always_filled: tuple[str, ...] = ()
    loans: Loans | None = None
    cut_off: float = -np.inf

    @property
    def payoff(self) -> Payoff:
        return self.loans or Stated(self.settings["gain"], self.settings["loss"])

    def accepts(self, cases: Cases, logit: Floats) -> Flags:
        """What the version alone would accept, with no exploring and no guard."""
        pays = logit >= self.payoff.thresholds(cases, strict=False)
        return pays & (logit >= self.cut_off)

    def logit(self, cases: Cases) -> Floats:
        return estimate(self.model, cases.select(self.features))
