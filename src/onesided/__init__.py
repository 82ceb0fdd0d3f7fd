"""Learn whom to accept, when only those accepted ever report back.

Names load on first use, so that the command line starts without the numeric libraries.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onesided._base.errors import InputError, Notice, StorageError
    from onesided.contract.of_models import check_model
    from onesided.contract.of_policies import check_policy
    from onesided.live import Desk
    from onesided.measures.agreement import agreement
    from onesided.measures.audit import good_turned_away
    from onesided.models.network import Network
    from onesided.models.own import TorchModel
    from onesided.models.protocols import Context, ExplainableModel, Model, TrainingRows, UncertainModel
    from onesided.models.scorecard import Scorecard
    from onesided.policies import PLOT, AdOpt, EpsilonGreedy, FastPLOT, Greedy, LocalPLOT, NeuralUCB
    from onesided.policies.core.decisions import Decisions
    from onesided.policies.core.explaining import Explanations
    from onesided.policies.core.policy import Policy, load
    from onesided.policies.core.rule import Block, Proposal
    from onesided.studies.backtesting import backtest
    from onesided.studies.paper import reproduce
    from onesided.studies.results import BacktestResult
    from onesided.studies.sweeps import Sweep
    from onesided.tables.cases import Cases
    from onesided.tables.files import read_table

__version__ = "0.1.0"

__all__ = [
    "PLOT",
    "AdOpt",
    "BacktestResult",
    "Block",
    "Cases",
    "Context",
    "Decisions",
    "Desk",
    "EpsilonGreedy",
    "ExplainableModel",
    "Explanations",
    "FastPLOT",
    "Greedy",
    "InputError",
    "LocalPLOT",
    "Model",
    "Network",
    "NeuralUCB",
    "Notice",
    "Policy",
    "Proposal",
    "Scorecard",
    "StorageError",
    "Sweep",
    "TorchModel",
    "TrainingRows",
    "UncertainModel",
    "agreement",
    "backtest",
    "check_model",
    "check_policy",
    "good_turned_away",
    "load",
    "read_table",
    "reproduce",
]

_MODULES = ("datasets", "theory")
_HOMES = {
    "_base.errors": ("InputError", "Notice", "StorageError"),
    "contract.of_models": ("check_model",),
    "contract.of_policies": ("check_policy",),
    "live": ("Desk",),
    "measures.agreement": ("agreement",),
    "measures.audit": ("good_turned_away",),
    "policies.core.explaining": ("Explanations",),
    "models.network": ("Network",),
    "models.own": ("TorchModel",),
    "models.protocols": ("Context", "ExplainableModel", "Model", "TrainingRows", "UncertainModel"),
    "models.scorecard": ("Scorecard",),
    "policies": ("PLOT", "AdOpt", "EpsilonGreedy", "FastPLOT", "Greedy", "LocalPLOT", "NeuralUCB"),
    "policies.core.decisions": ("Decisions",),
    "policies.core.policy": ("Policy", "load"),
    "policies.core.rule": ("Block", "Proposal"),
    "studies.backtesting": ("backtest",),
    "studies.paper": ("reproduce",),
    "studies.results": ("BacktestResult",),
    "studies.sweeps": ("Sweep",),
    "tables.cases": ("Cases",),
    "tables.files": ("read_table",),
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"{__name__}.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
