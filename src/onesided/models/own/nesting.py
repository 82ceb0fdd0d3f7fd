"""How weights and columns reach the classifiers inside scikit-learn's pipelines, searches and ensembles.

scikit-learn's metadata routing is not used, since it is experimental and some ensembles refuse it.
"""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

from onesided.utils.errors import InputError
from onesided.utils.extras import derives_from

_COLUMN_STEPS = (ColumnTransformer, FeatureUnion, FunctionTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder)
_ENSEMBLES = (CalibratedClassifierCV, StackingClassifier, VotingClassifier)
"""These pass weights to their members under the name `sample_weight`, and under no other."""
_WITHHOLDING = (FixedThresholdClassifier, OneVsRestClassifier, SelfTrainingClassifier, TunedThresholdClassifierCV)
"""These pass on no weights without metadata routing."""


def prepared(estimator: Any) -> Any:
    """Return an unfitted copy, in which every ensemble can pass weights to its members. Refuses one that cannot."""
    estimator = clone(estimator)
    parts = list(_parts(estimator))
    # Members that a search's grid would put into an ensemble need wrapping too.
    for part in parts:
        for grid, path in _grid_entries(part):
            owner = "__".join(["estimator", *path.split("__")[:-1]])
            if isinstance(part.get_params().get(owner), _ENSEMBLES):
                grid[path] = [_weighted(value) if hasattr(value, "fit") else value for value in grid[path]]
    for part in parts:
        if isinstance(part, StackingClassifier) and part.final_estimator is None:
            part.final_estimator = LogisticRegression()  # It is the default, but hides predict_proba until the fit.
        if isinstance(part, _ENSEMBLES):
            part.set_params(**{name: _weighted(member) for name, member in _members(part).items()})
    return estimator


def weights_keyword(estimator: Any) -> str:
    """Return the keyword under which `fit` takes sample weights. Refuses an estimator that takes none."""
    name = type(estimator).__name__
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        return f"{step}__{weights_keyword(last)}"
    if isinstance(estimator, _WITHHOLDING):
        raise InputError(
            f"{name} does not pass on sample weights, which pseudo-labels and open loans need. "
            "Use the classifier inside it: a policy has two classes, and sets its own threshold."
        )
    if has_fit_parameter(estimator, "sample_weight") or isinstance(estimator, FrozenEstimator):
        return "sample_weight"
    parameters = inspect.signature(estimator.fit).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        inner = _members(estimator).get("estimator")  # A search or an ensemble passes them on.
        if inner is None:
            return "sample_weight"
        keyword = weights_keyword(inner)
        for path, candidate in _candidates(estimator):
            if keyword == f"{path}__sample_weight" and weights_keyword(candidate) != "sample_weight":
                raise InputError(f"{name} cannot pass sample weights to a pipeline that it tries as the step {path!r}.")
        return keyword
    raise InputError(
        f"{name}.fit takes no sample_weight, which pseudo-labels and open loans need. "
        "Use a classifier that does, such as LogisticRegression or HistGradientBoostingClassifier."
    )


def check_probabilities(estimator: Any) -> None:
    """Refuse a `prepared` estimator that gives no probabilities."""
    votes = [part for part in _parts(estimator) if isinstance(part, VotingClassifier)]
    voters = [member for vote in votes if vote.voting == "soft" for member in _members(vote).values()]
    for part in (estimator, *voters):
        if not hasattr(part, "predict_proba"):
            name = type(part.estimator if isinstance(part, Weighted) else part).__name__
            hard = any(vote.voting == "hard" for vote in votes)
            remedy = 'A vote needs voting="soft".' if hard else "CalibratedClassifierCV can give it one."
            raise InputError(f"{name} has no predict_proba. {remedy}")


def reads_columns(estimator: Any) -> bool:
    """Whether the estimator is to get the user's own columns, and not an array of encoded ones.

    That holds for our own classifiers, for a pipeline that starts with a step that picks or encodes columns or with one
    of the user's own, and for a stack or a vote in which a member knows columns by name.
    """
    if isinstance(estimator, StackingClassifier | VotingClassifier):
        return any(_names_columns(member) for name, member in _members(estimator).items() if name != "final_estimator")
    if not isinstance(estimator, Pipeline):
        inner = estimator.get_params(deep=False).get("estimator")
        return _is_ours(estimator) or (inner is not None and reads_columns(inner))
    first = estimator.steps[0][1]
    if isinstance(first, Pipeline) or len(estimator) == 1:
        return reads_columns(first)
    return isinstance(first, _COLUMN_STEPS) or not type(first).__module__.startswith("sklearn.")


def _inner_has(method: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), method))


class Weighted(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A stand-in for a pipeline or a search, whose `fit` takes the weights as `sample_weight`."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def set_params(self, **params: Any) -> Self:
        """Set the inner estimator's parameters, so that the names in a search's grid still lead to them."""
        self.estimator.set_params(**params)
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        weights = {} if sample_weight is None else {weights_keyword(self.estimator): sample_weight}
        self.estimator_ = prepared(self.estimator).fit(X, y, **weights)
        self.classes_ = np.unique(y)
        return self

    def predict(self, X: Any) -> Any:
        return self.estimator_.predict(X)

    @_inner_has("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        return self.estimator_.predict_proba(X)

    @_inner_has("decision_function")  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        return self.estimator_.decision_function(X)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)


def _weighted(member: Any) -> Any:
    """Return an ensemble's member in a form that takes `sample_weight`. Refuses one that takes no weights."""
    if has_fit_parameter(member, "sample_weight") or isinstance(member, FrozenEstimator):
        return member
    weights_keyword(member)  # Called only for its refusal.
    return Weighted(member)


def _members(estimator: Any) -> dict[str, Any]:
    """The estimators directly inside one, by the names that `set_params` knows. A frozen one is never fitted."""
    if isinstance(estimator, FrozenEstimator) or not hasattr(estimator, "get_params"):
        return {}
    return {name: part for name, part in estimator.get_params().items() if "__" not in name and hasattr(part, "fit")}


def _grid_entries(search: Any) -> list[tuple[dict[str, Any], str]]:
    """List (grid, parameter name) for each entry of a search's grids that is a list of values, not a distribution."""
    grids = getattr(search, "param_grid", None) or getattr(search, "param_distributions", ())
    grids = [grids] if isinstance(grids, Mapping) else grids
    return [(grid, path) for grid in grids for path in grid if isinstance(grid[path], list | tuple)]


def _candidates(search: Any) -> list[tuple[str, Any]]:
    """List each estimator that a search's grid puts in place of a step, with the step's path."""
    return [(path, value) for grid, path in _grid_entries(search) for value in grid[path] if hasattr(value, "fit")]


def _parts(estimator: Any) -> Iterator[Any]:
    """Yield every estimator that is nested in one or that it may try, the innermost first, and last itself."""
    for member in (*_members(estimator).values(), *(candidate for _, candidate in _candidates(estimator))):
        yield from _parts(member)
    yield estimator


def _is_ours(estimator: Any) -> bool:
    return derives_from(estimator, "onesided", "TableClassifier")


def _names_columns(estimator: Any) -> bool:
    """Whether some part of the estimator refers to columns by name or by type, and so cannot work on an array."""
    for part in _parts(estimator):
        if _is_ours(part) and (part.monotone or part.special):
            return True
        if not isinstance(part, ColumnTransformer):
            continue
        for *_, columns in part.transformers:
            if derives_from(columns, "sklearn", "make_column_selector"):
                return True
            if any(isinstance(column, str) for column in np.ravel(columns)):
                return True
    return False
