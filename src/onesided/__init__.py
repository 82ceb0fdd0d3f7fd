"""Learn whom to accept, when only those accepted ever report back.

Names load on first use, so that the command line starts without the numeric libraries.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onesided._base.errors import InputError, Notice
    from onesided.models.network import Network
    from onesided.models.protocols import Context, Model, TrainingRows, UncertainModel
    from onesided.models.scorecard import Scorecard
    from onesided.policies import PLOT, Block, Decisions, EpsilonGreedy, FastPLOT, Greedy, Policy, Proposal, load
    from onesided.studies.backtesting import backtest
    from onesided.studies.results import BacktestResult
    from onesided.tables.cases import Cases
    from onesided.tables.files import read_table

__version__ = "0.1.0"

__all__ = [
    "PLOT",
    "BacktestResult",
    "Block",
    "Cases",
    "Context",
    "Decisions",
    "EpsilonGreedy",
    "FastPLOT",
    "Greedy",
    "InputError",
    "Model",
    "Network",
    "Notice",
    "Policy",
    "Proposal",
    "Scorecard",
    "TrainingRows",
    "UncertainModel",
    "backtest",
    "load",
    "read_table",
]

_HOMES = {
    "_base.errors": ("InputError", "Notice"),
    "models.network": ("Network",),
    "models.protocols": ("Context", "Model", "TrainingRows", "UncertainModel"),
    "models.scorecard": ("Scorecard",),
    "policies": ("PLOT", "Block", "Decisions", "EpsilonGreedy", "FastPLOT", "Greedy", "Policy", "Proposal", "load"),
    "studies.backtesting": ("backtest",),
    "studies.results": ("BacktestResult",),
    "tables.cases": ("Cases",),
    "tables.files": ("read_table",),
}


def __getattr__(name: str) -> Any:
    if name == "theory":
        return import_module(f"{__name__}.theory")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"{__name__}.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
