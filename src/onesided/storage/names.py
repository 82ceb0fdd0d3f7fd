"""The name under which each class, and each of its fields, is stored.

The stored names are the file format, and never change. The code's names may: after a rename or a move, edit only
the class's path, or write the field as "stored=attribute". Only the classes in this table can be read from a file.
"""

import math
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, NamedTuple, cast

from onesided.storage import upgrades


class Stored(NamedTuple):
    """The record of how one class is stored.

    Attributes:
        path: Where the class is now, below `onesided`.
        fields: Its stored fields.
        older: For each field that an earlier version of the format lacks, the value that held then.
        upgrade: Converts the fields, if only earlier versions of the format write the class under this name.
    """

    path: str
    fields: str
    older: Mapping[str, Any] = {}
    upgrade: Callable[[upgrades.Fields], upgrades.Fields] | None = None

    @property
    def attributes(self) -> dict[str, str]:
        """The attribute of each stored field."""
        return {field.partition("=")[0]: field.rpartition("=")[2] for field in self.fields.split()}

    def resolve(self) -> type:
        module, _, name = self.path.rpartition(".")
        return cast(type, getattr(import_module(f"onesided.{module}"), name))

    def build(self, values: Mapping[str, Any]) -> Any:
        """An instance of the class, from the values of its stored fields."""
        fields = {**self.older, **values}
        attributes = self.attributes
        fields = self.upgrade(fields) if self.upgrade else fields
        return self.resolve()(**{attributes[name]: value for name, value in fields.items()})


def _level_as_present(fields: upgrades.Fields) -> upgrades.Fields:
    """Until version 2, only the mean and the variance of the book's level moved between full fits."""
    level, variance = fields.pop("level")
    return fields | {"present": STORED["Present"].build({"level": level, "variance": variance})}


_STATE = (
    "events time position=decided issued schema habits=formats thresholds weighing=weights memory purse=account "
    "sample rejected portfolio=accepted reported_at book_at signals reports corrected learner version "
    "numbered=last_number registry changes check absent"
)
_OLDER_STATE = {
    "book_at": math.nan,
    "reported_at": math.nan,
    "signals": None,
    "reports": 0,
    "corrected": 0,
    "learner": None,
    "version": True,
    "numbered": 0,
    "registry": ((), ()),
    "changes": (),
    "check": None,
    "absent": None,
}
_STATUS_CHANGE = "rows=ids status profit at"
_VERSION = "number model labels seen features trained_at fit goods period settings lineage "
_VERSION += "timing always_filled loans cut_off"
_OLDER_VERSION = {"timing": None, "always_filled": (), "loans": None, "cut_off": -math.inf}

_MOVED = "present goods lineage memory amended"
_CARD = "layout offset posterior penalty effects trees"
_LAYOUT = "basis encoder monotone segments scales"
_BASELINE = "logits levels past intercept at_fit level variance steady"
_DROPPED = Stored("storage.upgrades.Dropped", "", {}, upgrades.nothing)

STORED = {
    # Cases.
    "Cases": Stored("data.cases.Cases", "schema numbers texts"),
    "Habits": Stored("data.formats.ColumnFormats", "styles spellings"),
    "Sample": Stored("data.sample.Sample", "seen rate parts"),
    "Schema": Stored("data.cases.Schema", "names kinds from_array coded exact", {"coded": (), "exact": ()}),
    "Style": Stored("io.parsing.typed.Style", "convention unit separator codes", {"codes": False}),
    # A policy's state.
    "Absent": Stored("training.absent.Absent", "reported minutes silent"),
    "Pace": Stored(
        "engine.budget.Pace", "started at demand teaches", {"teaches": math.nan}, upgrades.pace_without_price
    ),
    "Pacing": Stored("engine.budget.Pace", "started at demand teaches"),
    "Purse": Stored(
        "engine.budget.BudgetAccount",
        "lost reserved held since worst pace reserve_factor",
        {"pace": None, "reserve_factor": 1.0},
    ),
    "SignalLog": Stored("training.signal_log.SignalLog", "parts formats"),
    "State": Stored("policies.saving.SavedState", _STATE, _OLDER_STATE, upgrades.without_unused_model),
    "PolicyState": Stored("policies.saving.SavedState", _STATE),
    "Weighing": Stored(
        "training.censoring.CensoringWeights",
        "number time bad weight bads goods reported_at outcomes",
        {"reported_at": math.nan, "outcomes": math.inf},
    ),
    # Model versions.
    "Change": Stored("engine.events.Change", "at by note values"),
    "Lineage": Stored("training.version.Lineage", "time reports good bad open signals", {"signals": 0}),
    "ModelVersion": Stored(
        "training.version.ModelVersion", _VERSION, _OLDER_VERSION, upgrades.version_with_stated_stakes
    ),
    "Version": Stored("training.version.ModelVersion", _VERSION),
    "SmallUpdate": Stored(
        "training.registry.SmallUpdate", "number fit goods lineage weights cut_off", {"cut_off": -math.inf}
    ),
    # Payoff.
    "Loans": Stored("training.payoff.loans.Loans", "amount interest term cost_of_funds fee cost_per_loan repayment"),
    "Offers": Stored("training.payoff.offers.Offers", "column amount gain loss exposure"),
    "Repayment": Stored("training.payoff.repayment.Repayment", "terms repaid_at failed_at lag recovery"),
    # Timing.
    "AgeBins": Stored("training.timing.bins.AgeBins", "ages shares"),
    "Schedule": Stored("training.timing.schedules.Schedule", "column unit"),
    "Timing": Stored(
        "training.timing.curves.Timing",
        "bins schedule baseline rush basis weights max_log_pace guessed wait bads alike only_bad",
    ),
    # Events.
    "AgesSetAside": Stored("engine.events.AgesSetAside", ""),
    "Listed": Stored("training.coverage.Listed", "ids heard_until book_at before"),
    "ReservesRestored": Stored("engine.events.ReservesRestored", "ids"),
    "Unpresumed": Stored("training.status.Unpresumed", _STATUS_CHANGE),
    "Arrivals": Stored(
        "training.case_batch.CaseBatch",
        "cases keys gain loss threshold exposure at habits=formats maturity offers",
        {"maturity": None, "offers": None},
    ),
    "Brief": Stored("desk.ledger.briefs.Brief", "schema kept stakes formats maturity offers account skipped"),
    "Corrected": Stored("training.status.Corrected", _STATUS_CHANGE),
    "Decided": Stored("engine.events.Decided", "arrivals=batch decisions memory purse=account skipped"),
    "Decisions": Stored(
        "engine.decisions.Decisions",
        "ids accept p_good explored settled_by p_accept version referred expected_profit amount",
        {"version": None, "referred": None, "expected_profit": None, "amount": None},
    ),
    "Erased": Stored("engine.events.Erased", "ids unnamed money", {"money": None}),
    "Money": Stored("engine.events.Money", "ids lent share revaluation"),
    "LevelMoved": Stored("engine.replay.LevelMoved", _MOVED, {"amended": {}}, _level_as_present),
    "PresentMoved": Stored("engine.replay.LevelMoved", _MOVED),
    "ModelLearned": Stored("engine.events.Learned", "version memory kind takes_over lasting"),
    "NoLongerExplored": Stored("engine.events.NoLongerExplored", "ids"),
    "Observed": Stored("training.status.Observed", _STATUS_CHANGE),
    "Presumed": Stored("storage.upgrades.OldPresumed", "rows status profit at", {}, dict),
    "PresumedGood": Stored("training.status.Presumed", _STATUS_CHANGE),
    "Promoted": Stored("engine.events.Promoted", "version"),
    "Registered": Stored("engine.events.Registered", "version"),
    "Reconfigured": Stored("engine.events.Reconfigured", "schema thresholds maturities ageing"),
    "Recalled": Stored("training.case_store.Recalled", "ids cases facts ahead"),
    "Refitted": Stored("storage.upgrades.OldRefit", "model memory fitted_on", {}, dict),
    "Reopened": Stored("storage.upgrades.OldReopened", "rows status profit at", {}, dict),
    "ReservesReleased": Stored("engine.events.ReservesReleased", "ids"),
    "Resized": Stored("engine.events.Resized", "ids offers before"),
    "Reversed": Stored("training.status.Reversed", _STATUS_CHANGE),
    "SignalsReversed": Stored("engine.events.SignalsReversed", "ids at cells", {"cells": None}),
    "Unseen": Stored("engine.events.Unseen", "draws threshold"),
    "Voided": Stored("training.status.Voided", _STATUS_CHANGE),
    "Stepped": Stored("engine.replay.Stepped", "weights"),
    "TakenUp": Stored("training.status.Reopened", _STATUS_CHANGE),
    "Thinned": Stored("engine.events.Thinned", "weights"),
    "ReportsReceived": Stored("engine.events.ReportsReceived", "until"),
    "SignalsReceived": Stored("engine.events.SignalsReceived", "ids at cells formats"),
    "Waited": Stored("engine.events.TimePassed", "until"),
    "Withdrawn": Stored("training.status.Withdrawn", _STATUS_CHANGE),
    # The scorecard.
    "Basis": Stored(
        "models.scorecard.basis.Basis",
        "schema starts knots centre categories pairs ramp_scale empty_scale products_variance steps aliases",
        {"ramp_scale": 0.7, "empty_scale": 2.0, "products_variance": 3.0, "steps": False, "aliases": {}},
    ),
    "Card": Stored("models.scorecard.fitted.FittedScorecard", _CARD, {}, upgrades.card_without_fade),
    "FittedScorecard": Stored("models.scorecard.fitted.FittedScorecard", _CARD),
    "Layout": Stored(
        "models.scorecard.fitted.FeatureLayout",
        _LAYOUT,
        {"encoder": None, "monotone": {}},
        upgrades.change_points_as_segments,
    ),
    "FeatureLayout": Stored("models.scorecard.fitted.FeatureLayout", _LAYOUT),
    "Learned": Stored(
        "models.scorecard.base.ScorecardState", "card=scorecard watch typical", {}, upgrades.scorecard_state
    ),
    "ScorecardState": Stored("models.scorecard.base.ScorecardState", "card=scorecard watch typical"),
    "Posterior": Stored("models.laplace.Posterior", "weights covariance"),
    "Scorecard": Stored("models.scorecard.boosted.model.Scorecard", "trees _learned level=_baseline", {"level": None}),
    "Segment": Stored("models.scorecard.segment.Segment", "column low high value"),
    "Segments": _DROPPED,
    "Shift": Stored("storage.upgrades.ChangePoint", "segment changes size", {}, dict),
    "Trees": Stored("models.scorecard.trees.Trees", "roots child column threshold empty_goes_right value"),
    "Typical": Stored("models.scorecard.attribution.TypicalCase", "terms beyond"),
    "Watch": _DROPPED,
    # Spells.
    "Candidates": Stored("models.scorecard.spells.candidates.Candidates", "column first stop prior bins everyone ids"),
    "Odds": Stored("models.scorecard.spells.watch.Odds", "log_odds onset rate origin position"),
    "SpellWatch": Stored("models.scorecard.spells.watch.Watch", "candidates sizes odds alarm heaviest"),
    # The default model.
    "BoostedScorecard": Stored("models.scorecard.boosted.model.BoostedScorecard", "learned=_learned level=_baseline"),
    "Baseline": Stored("models.scorecard.boosted.following.Baseline", _BASELINE),
    "Delays": _DROPPED,
    "Level": Stored("models.scorecard.boosted.following.Baseline", _BASELINE, {}, upgrades.level_as_baseline),
    "Present": Stored("models.scorecard.boosted.following.Present", "level variance shifts variances odds"),
    "PointsScorecard": Stored(
        "models.scorecard.points.model.PointsScorecard",
        "learned=_learned level=_baseline base_score base_odds pdo bins classing=_classing stated=_stated",
        {"bins": (), "classing": None, "stated": None},
    ),
    "Classing": Stored("models.scorecard.points.merging.Classing", "merged correction cases good bad"),
    "StatedPoints": Stored("models.scorecard.points.model.StatedPoints", "base by_bin"),
    "RiskEncoder": Stored("models.scorecard.encoding.RiskEncoder", "columns values records special"),
    # Other models.
    "Balls": Stored("models.local.Balls", "radius prior kinds layers"),
    "Inputs": Stored(
        "models.network.inputs.Inputs",
        "schema centre scale measured_on max_deviations gaps categories",
        {"max_deviations": 5.0},
    ),
    "LastLayer": Stored("models.last_layer.LastLayer", "network offset scale posterior"),
    "Layers": Stored("models.network.model.Layers", "inputs weights"),
    "Lesson": Stored(
        "models.own.wrapper.TrainingData",
        "rows seed sample rejected typical_threshold position seen rejections prior_labels",
        {"prior_labels": 200.0, "rejections": 0},
    ),
    "Network": Stored("models.network.model.Network", "rate minibatch steps optimistic_steps hidden saturate _layers"),
    "Tallies": Stored("models.local.Tallies", "points counts"),
    "TrainingRows": Stored("models.protocols.TrainingRows", "cases target weight position"),
    "Weights": Stored("models.own.pytorch.Weights", "inputs arrays"),
    # FastPLOT's memory.
    "Memory": Stored(
        "policies.fast_plot.memory.Memory", "pending probes ideal value", {"value": None}, upgrades.without_probes
    ),
    "RuleMemory": Stored("policies.fast_plot.memory.Memory", "pending probes ideal value"),
    "InformationValue": Stored(
        "policies.fast_plot.value.InformationValue", "matrix reach typical_stakes typical variance"
    ),
    "Pending": Stored("policies.fast_plot.pending.PendingCovariance", "base factor"),
    "Probes": _DROPPED,
    "SpellProbes": Stored("policies.fast_plot.probing.Probes", "segment size value suspicion awaited since shifts"),
}

NAME_OF = {f"onesided.{stored.path}": name for name, stored in STORED.items() if not stored.upgrade}
"""The stored name of each class, by its module and name."""
