"""The default model and the points scorecard as scikit-learn classifiers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Self, cast

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from onesided.data.cases import PRIOR, Cases
from onesided.data.formats import ColumnFormats
from onesided.data.intake import intake
from onesided.data.pairing import require_same_order
from onesided.data.sample import Sample
from onesided.data.selection import ColumnSelection
from onesided.models.protocols import Context, TrainingRows, estimate
from onesided.models.scorecard.boosted.model import BoostedScorecard
from onesided.models.scorecard.points import PointsScorecard
from onesided.options.groups import PolicyOptions
from onesided.utils.arrays import Floats
from onesided.utils.errors import InputError, listed
from onesided.utils.extras import derives_from, require
from onesided.utils.threads import one_thread

require("sklearn", "sklearn", "A classifier")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils import check_array, check_consistent_length, check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402


class TableClassifier(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """The base of both classifiers. It reads a table as a policy does, and keeps none of its rows."""

    def __init__(
        self,
        *,
        monotone: Mapping[str, str] | None = None,
        special: Mapping[str, Iterable[float]] | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.monotone = monotone
        self.special = special
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model, and return the classifier.

        Args:
            X: A pandas or polars frame, or a 2-D array. It may hold numbers, text, dates and empty cells.
            y: A label per row, of two classes.
            sample_weight: How many cases each row stands for. A row with a weight of 0 is left out.
        """
        model = self._unfitted()
        options = PolicyOptions(monotone=self.monotone or (), special=self.special or ())
        require_same_order(X=X, y=y, sample_weight=sample_weight)
        labels = validate_data(self, y=y)
        table = self._table(X, reset=True)
        check_classification_targets(labels)
        weight = _weights(sample_weight, len(labels))
        check_consistent_length(table, labels)
        kept = weight > 0
        classes, target = _two_classes(labels[kept])

        cases, formats = intake(table, None, ColumnFormats(), history=True)
        constraints = ColumnSelection(options).constraints(
            cases.schema, model.bins if isinstance(model, PointsScorecard) else ()
        )
        cases = cases[kept]
        rows = TrainingRows(cases, target, weight[kept], position=np.zeros(len(cases), dtype=np.int64))
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        context = Context(
            np.random.default_rng(seed),
            sample=Sample().plus(cases).cases(cases.schema),
            rejected=cases[:0],
            typical_threshold=0.0,
            position=0,
            seen=len(cases),
            constraints=constraints,
        )
        with one_thread():
            self._model = model.fit(rows, context).for_scoring()
        self.classes_ = classes
        self._schema = cases.schema
        self._formats = formats
        return self

    def decision_function(self, X: Any) -> Floats:
        """Return the log odds of `classes_[1]` for each row."""
        cases = self._cases(X)
        with one_thread():
            return estimate(self._model, cases).astype(float)

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's probabilities of the two `classes_`, in shape (n, 2)."""
        logit = self.decision_function(X)
        return np.column_stack([expit(-logit), expit(logit)])

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's likelier class."""
        second = self.decision_function(X) > 0
        return np.asarray(self.classes_[second.astype(int)])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    @abstractmethod
    def _unfitted(self) -> BoostedScorecard:
        """Build the model that `fit` starts from."""

    def _cases(self, X: Any) -> Cases:
        check_is_fitted(self)
        return intake(self._table(X, reset=False), self._schema, self._formats)[0]

    def _table(self, X: Any, *, reset: bool) -> Any:
        """Check `X` as scikit-learn does. A frame keeps its types, and gets the names that the model knows."""
        if not (isinstance(X, pl.DataFrame) or derives_from(X, "pandas", "DataFrame")):
            # In a list that mixes numbers and text, numpy would turn the numbers into text.
            dtype = object if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U" else None
            return validate_data(self, X, reset=reset, dtype=dtype, ensure_all_finite=False)
        validate_data(self, X, reset=reset, skip_check_array=True)
        if 0 in X.shape:
            raise InputError(f"X needs at least one row and one column, but has the shape {X.shape}.")
        if reset:
            given = getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])])
            # A policy passes its prior in a column. Under that column's own name, it would be taken as an offset.
            names = [f"logit of {PRIOR}" if name == PRIOR else name for name in given]
        else:
            names = list(self._schema.names)
        if isinstance(X, pl.DataFrame):
            return X.rename(dict(zip(X.columns, names, strict=True)))
        return X.set_axis(names, axis="columns")


class BoostedClassifier(TableClassifier):
    """The default model as a binary classifier: a Bayesian scorecard blended with boosted trees.

    It takes numbers, text, dates and empty cells as they are, and sets its own penalties and number of trees.

    Args:
        monotone: The columns with which the probability of `classes_[1]` may only rise or only fall, such as
            {"income": "up", "debt": "down"}. An array's columns are named "x0", "x1" and so on.
        special: The values of numeric columns that are codes and not amounts, such as {"age": [-9, -8]}.
        random_state: Fixes the rows that are held out to choose the trees, and the trees' own draws.

    Attributes:
        classes_: The two labels, sorted.
        n_features_in_, feature_names_in_: The number of columns in `fit`, and their names if those were all text.

    >>> cases = pl.DataFrame({"income": [20, 25, None, 60, 70, 80] * 10, "job": ["cook", "pilot"] * 30})
    >>> classifier = BoostedClassifier(random_state=0).fit(cases, (["lost"] * 3 + ["paid"] * 3) * 10)
    >>> classifier.predict(pl.DataFrame({"income": [22, 75], "job": ["cook", "nurse"]})).tolist()
    ['lost', 'paid']
    """

    def _unfitted(self) -> BoostedScorecard:
        return BoostedScorecard()


class ScorecardClassifier(TableClassifier):
    """The points scorecard as a binary classifier. A row's score is the base points plus those of its bins.

    The odds of `classes_[1]` are base_odds * 2 ** ((score - base_score) / pdo). For the usual scale, on which more
    points mean less risk, let `y` be true for a good outcome.

    Args:
        base_score: The score at which the odds are `base_odds`.
        base_odds: How many cases of `classes_[1]` there are for each of the other class, at `base_score`.
        pdo: The points that double the odds.
        bins: Your own bins for some columns, as for `PointsScorecard`.
        monotone, special, random_state: As for `BoostedClassifier`, whose attributes it also has.
    """

    def __init__(
        self,
        *,
        base_score: float = 600.0,
        base_odds: float = 50.0,
        pdo: float = 20.0,
        bins: Mapping[str, Iterable[Any]] | None = None,
        monotone: Mapping[str, str] | None = None,
        special: Mapping[str, Iterable[float]] | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        super().__init__(monotone=monotone, special=special, random_state=random_state)
        self.base_score = base_score
        self.base_odds = base_odds
        self.pdo = pdo
        self.bins = bins

    def points_table(self) -> pl.DataFrame:
        """Return the scorecard, with a row per bin. A number is in a bin if low <= number < high, or is its `value`."""
        check_is_fitted(self)
        return cast(PointsScorecard, self._model).table()

    def _unfitted(self) -> BoostedScorecard:
        return PointsScorecard(base_score=self.base_score, base_odds=self.base_odds, pdo=self.pdo, bins=self.bins or ())


def _two_classes(labels: NDArray[Any]) -> tuple[NDArray[Any], Floats]:
    """Return the two sorted classes, and a target that is 1 for the second."""
    classes, target = np.unique(labels, return_inverse=True)
    if len(classes) > 2:
        raise InputError(f"Only binary classification is supported. y has the classes {listed(classes.tolist())}.")
    if len(classes) < 2:
        raise InputError(f"Two classes are needed, but the rows that count have one class: {listed(classes.tolist())}.")
    return classes, target.astype(float)


def _weights(given: ArrayLike | None, count: int) -> Floats:
    if given is None:
        return np.ones(count)
    weight: Floats = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weight.shape != (count,):
        raise InputError(f"sample_weight needs one number for each of {count} labels, not the shape {weight.shape}.")
    if weight.min() < 0:
        raise InputError(f"Negative values in data passed to `sample_weight`, such as {weight.min():g}.")
    if not weight.any():
        raise InputError("Every sample weight is zero, so there is nothing to learn from.")
    return weight
