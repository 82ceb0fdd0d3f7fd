# The public names. `__init__.py` reads this file, and imports each name when it is first used.

from . import datasets as datasets, theory as theory
from .checks.models import check_model as check_model
from .checks.policies import check_policy as check_policy
from .data.cases import Cases as Cases
from .desk import Desk as Desk
from .engine.decisions import Decisions as Decisions
from .engine.explanations import Explanations as Explanations
from .engine.rule import Block as Block, Proposal as Proposal
from .io.reading import read_table as read_table
from .metrics.agreement import agreement as agreement
from .metrics.audit import good_turned_away as good_turned_away
from .models.classifiers import BoostedClassifier as BoostedClassifier, ScorecardClassifier as ScorecardClassifier
from .models.network import Network as Network
from .models.own import TorchModel as TorchModel
from .models.protocols import (
    Context as Context,
    ExplainableModel as ExplainableModel,
    Model as Model,
    TrainingRows as TrainingRows,
    UncertainModel as UncertainModel,
)
from .models.scorecard.boosted import BoostedScorecard as BoostedScorecard, Scorecard as Scorecard
from .models.scorecard.points import PointsScorecard as PointsScorecard
from .paper import reproduce as reproduce
from .policies import (
    PLOT as PLOT,
    AdOpt as AdOpt,
    EpsilonGreedy as EpsilonGreedy,
    FastPLOT as FastPLOT,
    Greedy as Greedy,
    LocalPLOT as LocalPLOT,
    NeuralUCB as NeuralUCB,
)
from .policies.base import Policy as Policy, load as load
from .studies.backtest import backtest as backtest
from .studies.evaluating import Evaluation as Evaluation, evaluate as evaluate
from .studies.results import BacktestResult as BacktestResult
from .studies.sweeps import Sweep as Sweep
from .utils.errors import InputError as InputError, Notice as Notice, StorageError as StorageError

__version__: str
