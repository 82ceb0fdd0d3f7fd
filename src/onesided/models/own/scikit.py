"""A scikit-learn classifier or pipeline as a model."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
import sklearn
from scipy.special import expit, logit
from sklearn.base import clone, is_classifier

from onesided.data.cases import Cases
from onesided.models.network.inputs import Inputs
from onesided.models.own.nesting import check_probabilities, prepared, reads_columns, weights_keyword
from onesided.models.protocols import Context, TrainingRows
from onesided.utils.arrays import Floats
from onesided.utils.errors import InputError

_MIN_PER_CLASS = 10


@dataclass(frozen=True, eq=False)
class Classifier:
    """An adapter for a scikit-learn classifier. Arrays pass unchanged, as do frames if a pipeline prepares them.

    Other frames are standardised and one-hot encoded. While one class is too rare for the estimator, the
    estimate is the share of good labels, with one label added at the break-even.
    """

    estimator: Any
    weights_keyword: str
    inputs: Inputs | None = None
    constant: float | None = None

    @classmethod
    def of(cls, estimator: Any) -> "Classifier":
        name = type(estimator).__name__
        if not is_classifier(estimator):
            raise InputError(f"{name} is not a classifier, so it cannot estimate the chance that a case is good.")
        check_probabilities(prepared(estimator))
        return cls(estimator, weights_keyword(estimator))

    def fit(self, rows: TrainingRows, context: Context) -> "Classifier":
        good = rows.weight @ rows.target
        bad = rows.weight @ (1 - rows.target)
        try:
            if good and bad:
                return self._fitted(rows, context)
        except InputError:  # One that validates on folds needs several cases of each class.
            if min(rows.target.sum(), (1 - rows.target).sum()) >= _MIN_PER_CLASS:
                raise
        share = (good + expit(context.typical_threshold)) / (good + bad + 1)
        return Classifier(self.estimator, self.weights_keyword, constant=float(logit(share)))

    def _fitted(self, rows: TrainingRows, context: Context) -> "Classifier":
        raw = rows.cases.schema.from_array or reads_columns(self.estimator)
        inputs = None if raw else Inputs.blank(rows.cases.schema).covering(rows.cases, context.sample)
        estimator = clone(self.estimator)
        parameters = estimator.get_params()
        unseeded = [name for name, value in parameters.items() if name.endswith("random_state") and value is None]
        seed = int(context.rng.integers(2**31))
        estimator.set_params(**dict.fromkeys(unseeded, seed))
        fitted = Classifier(prepared(estimator), self.weights_keyword, inputs)
        with sklearn.config_context(enable_metadata_routing=False):
            fitted._call("fit", rows.cases, rows.target.astype(int), **{self.weights_keyword: rows.weight})
        return fitted

    def logit(self, cases: Cases) -> Floats:
        if self.constant is not None:
            return np.full(len(cases), self.constant)
        p_good = self._call("predict_proba", cases)[:, 1].astype(float)
        return np.asarray(logit(p_good))

    def _call(self, method: str, cases: Cases, *args: Any, **keywords: Any) -> Any:
        try:
            return getattr(self.estimator, method)(self._table(cases), *args, **keywords)
        except ValueError as error:
            name = type(self.estimator).__name__
            if self.inputs:
                form = ", as an array of encoded columns"
            elif cases.schema.from_array:
                form = ""
            else:
                form = ", in their own columns with any text and empty cells"
            raise InputError(f"{name}.{method} refused {len(cases):,} cases{form}: {error}") from error

    def _table(self, cases: Cases) -> Any:
        if self.inputs:
            return self.inputs.encode(cases).astype(float)
        if cases.schema.from_array:
            return cases.numbers
        frame = cases.to_frame()
        if not find_spec("pandas"):
            return frame
        import pandas

        return pandas.DataFrame({column.name: column.to_numpy() for column in frame})
