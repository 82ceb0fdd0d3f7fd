"""scikit-learn's classifiers and PyTorch's modules as models."""

import pickle
import subprocess
import sys
from typing import ClassVar

import numpy as np
import pytest
from helpers import loans, needs_torch, stream
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import onesided
from onesided import PLOT, BoostedClassifier, EpsilonGreedy, FastPLOT, Greedy, InputError, TorchModel

PAST, REPAID = loans(500, seed=1)
CASES, GOOD = loans(128, seed=2)
BY_NAME = make_column_transformer((StandardScaler(), ["score"]), (OneHotEncoder(), ["region"]))
ESTIMATORS = {
    "logistic": LogisticRegression(),
    "boosting": HistGradientBoostingClassifier(max_iter=10),
    "forest": RandomForestClassifier(5, min_samples_leaf=10),
    "numeric pipeline": make_pipeline(StandardScaler(), LogisticRegression()),
    "pipeline by name": make_pipeline(BY_NAME, LogisticRegression()),
    "search": GridSearchCV(make_pipeline(BY_NAME, LogisticRegression()), {"logisticregression__tol": [1e-3]}, cv=2),
}


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("make", [PLOT, Greedy, EpsilonGreedy])
@pytest.mark.thorough
def test_an_estimator_learns_from_a_messy_frame_and_survives_a_restart(make, name, tmp_path):
    policy = make(model=ESTIMATORS[name], loss=2).fit(PAST, REPAID)
    policy.save(tmp_path / "policy")
    decided = stream(policy, CASES, GOOD, batch=64)
    assert GOOD[decided["accept"]].mean() > GOOD[~decided["accept"]].mean() + 0.15
    assert_frame_equal(stream(onesided.load(tmp_path / "policy", model=ESTIMATORS[name]), CASES, GOOD, 64), decided)


class Recording(LogisticRegression):
    """Notes the weights of every fit."""

    weights: ClassVar[list] = []

    def fit(self, X, y, sample_weight=None):
        self.weights.append(sample_weight)
        return super().fit(X, y, sample_weight=sample_weight)


def scaled(last):
    return Pipeline([("first", StandardScaler()), ("last", last)])


def by_name(last):
    return Pipeline([("first", BY_NAME), ("last", last)])


def calibrated(inner):
    return CalibratedClassifierCV(inner, cv=2)


def search(inner, **grid):
    return GridSearchCV(inner, grid, cv=2)


def vote(*members):
    return VotingClassifier([(f"m{i}", member) for i, member in enumerate(members)], voting="soft")


def stack(*members, final=None):
    return StackingClassifier([(f"m{i}", member) for i, member in enumerate(members)], final, cv=2)


NESTINGS = {
    "calibrated pipeline": calibrated(scaled(Recording())),
    "calibrated pipeline by name": calibrated(by_name(Recording())),
    "calibrated search": calibrated(search(scaled(Recording()), last__C=[0.1, 1])),
    "calibrated stack": calibrated(stack(scaled(Recording()))),
    "search of a calibrated pipeline": search(calibrated(scaled(Recording())), estimator__last__C=[0.1, 1]),
    "search among members": search(calibrated(LinearSVC()), estimator=[scaled(Recording())]),
    "search of a vote": search(vote(scaled(Recording()), Recording()), m0__last__C=[0.1, 1]),
    "stack of pipelines": stack(scaled(Recording()), scaled(LinearSVC()), final=scaled(Recording())),
    "stack by name": stack(by_name(Recording()), BoostedClassifier()),
    "stack at the end of a pipeline": by_name(stack(Recording(), "drop")),
    "vote of nestings": vote(calibrated(by_name(Recording())), search(by_name(Recording()), last__C=[1])),
}


@pytest.mark.parametrize("name", NESTINGS)
@pytest.mark.thorough
def test_weights_reach_every_classifier_in_a_nesting(name, tmp_path):
    model, before = NESTINGS[name], pickle.dumps(NESTINGS[name])
    Recording.weights.clear()
    policy = Greedy(model=model).fit(PAST, REPAID, weights=np.where(REPAID, 3.0, 2.0))
    assert {None if weights is None else tuple(np.unique(weights)) for weights in Recording.weights} == {(2, 3)}
    p_good = policy.predict_proba(CASES)[:, 1]
    assert p_good[GOOD].mean() > p_good[~GOOD].mean() + 0.1
    assert pickle.dumps(model) == before
    policy.save(tmp_path / "policy")
    assert_allclose(onesided.load(tmp_path / "policy", model=model).predict_proba(CASES)[:, 1], p_good)


def test_a_nesting_is_the_model_that_scikit_learn_would_fit():
    x, model = PAST.select("score").to_numpy(), calibrated(stack(scaled(LinearSVC()), scaled(LogisticRegression())))
    found = Greedy(model=model).fit(x, REPAID).predict_proba(x)
    model.set_params(estimator__final_estimator=LogisticRegression())
    assert_allclose(found, model.fit(x, REPAID).predict_proba(x), atol=1e-4)


def test_a_frozen_member_needs_no_weights():
    x = PAST.select("score").to_numpy()
    frozen = FrozenEstimator(scaled(KNeighborsClassifier()).fit(x, REPAID))
    policy = Greedy(model=vote(frozen, scaled(LogisticRegression()))).fit(x, REPAID)
    assert (policy.decide(x).accept == REPAID).mean() > 0.7


def test_an_array_reaches_the_estimator_as_it_is():
    x = np.random.default_rng(0).normal(3, 2, size=(100, 3))
    good = x[:, 0] + x[:, 1] > 6
    policy = Greedy(model=LogisticRegression()).fit(x, good)
    assert_allclose(policy.predict_proba(x), LogisticRegression().fit(x, good).predict_proba(x), atol=1e-9)
    assert not hasattr(policy.model, "coef_")


@pytest.mark.parametrize(("weight", "accepted"), [(7, False), (9, True)])
def test_the_pseudo_label_has_its_weight_in_a_pipeline(weight, accepted):
    policy = PLOT(model=make_pipeline(StandardScaler(), LogisticRegression()), epsilon=1, weight=weight)
    assert policy.fit(np.zeros((10, 1)), [True] + [False] * 9).decide([[0]]).accept[0] == accepted


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_too_few_labels_for_an_estimators_folds_give_their_share():
    policy = Greedy(model=CalibratedClassifierCV(LinearSVC())).fit(PAST[:6], [True] * 5 + [False])
    assert_allclose(policy.predict_proba(CASES)[:, 1], 5.5 / 7)


def test_labels_of_one_class_give_their_share():
    policy = Greedy(model=LogisticRegression()).fit(PAST[:3], [True] * 3)
    assert_allclose(policy.predict_proba(CASES)[:, 1], 3.5 / 4)


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (PLOT, {"model": KNeighborsClassifier()}, "takes no sample_weight"),
        (PLOT, {"model": make_pipeline(StandardScaler(), KNeighborsClassifier())}, "takes no sample_weight"),
        (PLOT, {"model": LinearSVC()}, "no predict_proba"),
        (PLOT, {"model": LinearRegression()}, "not a classifier"),
        (PLOT, {"model": LogisticRegression}, r"pass LogisticRegression\(\)"),
        (PLOT, {"model": LogisticRegression(), "device": "cuda"}, "needs a PyTorch module"),
        (FastPLOT, {"model": LogisticRegression()}, "how unsure.*--policy plot or --policy greedy"),
        (PLOT, {"model": CalibratedClassifierCV(scaled(KNeighborsClassifier()))}, "KNeighbors.*takes no sample_weight"),
        (PLOT, {"model": vote(LogisticRegression(), KNeighborsClassifier())}, "KNeighbors.*takes no sample_weight"),
        (PLOT, {"model": stack(LinearSVC(), final=KNeighborsClassifier())}, "KNeighbors.*takes no sample_weight"),
        (PLOT, {"model": search(scaled(LogisticRegression()), last=[KNeighborsClassifier()])}, "no sample_weight"),
        (PLOT, {"model": TunedThresholdClassifierCV(LogisticRegression())}, "does not pass on sample weights"),
        (PLOT, {"model": vote(LogisticRegression(), scaled(LinearSVC()))}, "Pipeline has no predict_proba"),
        (PLOT, {"model": vote(LogisticRegression()).set_params(voting="hard")}, 'voting="soft"'),
    ],
)
def test_a_model_that_lacks_something_is_refused_with_the_reason(make, options, message):
    with pytest.raises(InputError, match=message):
        make(**options)


def test_an_estimator_that_refuses_cases_is_quoted():
    policy = Greedy(model=ESTIMATORS["pipeline by name"]).fit(PAST, REPAID)
    with pytest.raises(InputError, match="unknown categories"):
        policy.decide({"score": 700, "income": 1, "region": "moon"})


def bars(count, seed):
    """Noisy 8 by 8 images with one bar. It is upright in the good ones."""
    rng = np.random.default_rng(seed)
    images, good = rng.normal(0, 0.3, (count, 8, 8)), rng.random(count) < 0.5
    images[np.arange(count), rng.integers(8, size=count)] += 1
    images[good] = images[good].transpose(0, 2, 1)
    return images.reshape(count, 64), good


def convolutional(outputs=1):
    from torch import manual_seed, nn

    manual_seed(0)
    features = [nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten()]
    return nn.Sequential(nn.Unflatten(1, (1, 8, 8)), *features, nn.Dropout(0.1), nn.Linear(4, outputs))


@needs_torch
@pytest.mark.parametrize(("make", "outputs"), [(PLOT, 1), (Greedy, 2), (EpsilonGreedy, 1)])
@pytest.mark.thorough
def test_a_convolutional_network_learns_and_survives_a_restart(make, outputs, tmp_path):
    import torch

    model = TorchModel(module=convolutional(outputs), steps=40, optimistic_steps=10, rate=0.03)
    given, random_state = model.module[1].weight.clone(), torch.get_rng_state()
    policy = make(model=model, device="cpu").fit(*bars(200, seed=0))
    policy.save(tmp_path / "policy")
    images, good = bars(96, seed=1)
    decided = stream(policy, images, good)
    assert (decided["accept"].to_numpy() == good).mean() > 0.85
    assert torch.equal(model.module[1].weight, given)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert_frame_equal(stream(onesided.load(tmp_path / "policy", model=model), images, good), decided)
    with pytest.raises(InputError, match="do not fit"):
        onesided.load(tmp_path / "policy", model=torch.nn.Linear(64, 1))


@needs_torch
def test_a_bare_module_takes_a_frame():
    from torch import nn

    p_good = Greedy(model=nn.LazyLinear(1)).fit(PAST, REPAID).predict_proba(CASES)[:, 1]
    assert p_good[GOOD].mean() > p_good[~GOOD].mean() + 0.15
    with pytest.raises(InputError, match=r"shape \(32, 7\).*LazyLinear"):
        Greedy(model=nn.Linear(3, 1)).fit(PAST, REPAID)
    with pytest.raises(InputError, match="one logit per case"):
        Greedy(model=nn.LazyLinear(5)).fit(PAST, REPAID)
    with pytest.raises(InputError, match="Remove its final Sigmoid"):
        Greedy(model=nn.Sequential(nn.Linear(3, 1), nn.Sigmoid()))
    with pytest.raises(InputError, match="no parameter"):
        Greedy(model=nn.ReLU())
    with pytest.raises(InputError, match="cannot use device='cuda:99'"):
        Greedy(model=nn.Linear(3, 1), device="cuda:99")


@pytest.mark.slow
def test_all_else_works_without_pytorch_and_scikit_learn():
    script = """
import sys
sys.modules["torch"] = sys.modules["sklearn"] = None
from onesided import *
PLOT().fit([[0], [1]], [0, 1]).decide([[0]])
AdOpt()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stderr.strip().endswith('pip install ".[torch]"')


def test_an_own_model_is_told_how_many_cases_the_history_rejected(tmp_path):
    class Counting:
        def fit(self, rows, context):
            self.rejections = context.rejections
            return self

        def logit(self, cases):
            return np.full(len(cases), self.rejections / 100)

    cases, good = loans(300, seed=1)
    Greedy(model=Counting()).fit(cases[:200], good[:200], rejected=cases[200:]).save(tmp_path / "policy")
    p_good = onesided.load(tmp_path / "policy", model=Counting()).predict_proba(cases[:1])[0, 1]
    assert p_good == pytest.approx(1 / (1 + np.exp(-1)))
