"""FastPLOT and its peers behind one interface, each with the settings to search.

A good case earns 1 - break_even and a bad one -break_even. A rejection earns 0, which no peer has to learn: each
models only what accepting earns.
"""

from typing import ClassVar

import lightgbm
import numpy as np
import vowpalwabbit
from contextualbandits.online import LogisticUCB
from mabwiser.mab import MAB, LearningPolicy

import onesided

GROWTH = 1.05  # A model that cannot be updated is refitted when its labels have grown by this factor.


class Contender:
    """A subclass has `decide(ids, cases)`, and `observe(ids, cases, good)`, which gets accepted cases only."""

    choices: ClassVar = {}  # The values of each setting. The search starts from the first of each.
    encoding = "plain"
    muted = ()  # Classes of warnings.

    @staticmethod
    def prepare(cases):
        """Work on the input that is not timed."""
        return cases

    def start(self, cases, good, rejected):
        self.observe(None, cases, good)


class FastPLOT(Contender):
    encoding, muted, make = "raw", (onesided.Notice,), onesided.FastPLOT

    def __init__(self, break_even, seed):
        self.policy = self.make(gain=1 - break_even, loss=break_even, seed=seed)

    def start(self, cases, good, rejected):
        self.policy.fit(cases, good, rejected=rejected)

    def decide(self, ids, cases):
        return self.policy.decide(cases, ids=ids).accept

    def observe(self, ids, cases, good):
        self.policy.observe(ids, good)


class Greedy(FastPLOT):
    make = onesided.Greedy


class SquareCB(Contender):
    """Rejecting has no features and there is no constant, so its predicted cost stays at 0."""

    choices: ClassVar = {
        "rate": (0.1, 0.01, 0.03, 0.5),
        "gamma_scale": (100, 1, 10, 1000),
        "encoding": ("steps", "plain"),
        "passes": (1, 3),
    }
    flag, shared = "--squarecb", ()

    def __init__(self, break_even, seed, rate, gamma_scale, passes):
        self.break_even, self.passes, self.rng = break_even, passes, np.random.default_rng(seed)
        self.model = vowpalwabbit.Workspace(
            f"--cb_explore_adf {self.flag} --gamma_scale {gamma_scale} --learning_rate {rate} --noconstant --quiet"
        )

    @staticmethod
    def prepare(cases):
        cells = ((f"{index}:{value:.4g}" for index, value in enumerate(row) if value) for row in cases.tolist())
        return np.array([f"|accept one {' '.join(row)}" for row in cells], object)

    def start(self, cases, good, rejected):
        for _ in range(self.passes):
            self.observe(None, cases, good)

    def decide(self, ids, cases):
        chances = [self.model.predict([*self.shared, "|reject", line])[1] for line in cases]
        return self.rng.random(len(cases)) < chances

    def observe(self, ids, cases, good):
        # A probability of 1 means no importance weights. SquareCB drops them in any case.
        for line, cost in zip(cases, self.break_even - good, strict=True):
            self.model.learn([*self.shared, "|reject", f"1:{cost:.4f}:1 {line}"])


class GraphFeedback(SquareCB):
    """The graph is that of the spam filter in Vowpal Wabbit's wiki: only action 1, accepting, reveals anything."""

    flag, shared = "--graph_feedback", ("shared graph 0,1,1 1,1,1 |",)


class LinUCB(Contender):
    """MABWiser's, with one arm, whose upper bound on the profit is compared with 0."""

    choices: ClassVar = {
        "alpha": (0.3, 0, 0.1, 0.6, 1.0),
        "l2_lambda": (10, 1, 100, 300),
        "encoding": ("steps", "plain"),
    }

    def __init__(self, break_even, seed, alpha, l2_lambda):
        self.break_even, self.fitted = break_even, False
        self.model = MAB(["accept"], LearningPolicy.LinUCB(alpha=alpha, l2_lambda=l2_lambda), seed=seed)

    @staticmethod
    def prepare(cases):
        return np.column_stack([np.ones(len(cases)), cases])  # MABWiser adds no intercept.

    def decide(self, ids, cases):
        if not self.fitted:
            return np.ones(len(cases), bool)
        bounds = np.atleast_1d(self.model.predict_expectations(cases))  # One case gives a dict, not a list.
        return np.array([bound["accept"] >= 0 for bound in bounds])

    def observe(self, ids, cases, good):
        learn = self.model.partial_fit if self.fitted else self.model.fit
        learn(["accept"] * len(cases), good - self.break_even, cases)
        self.fitted = True


class Refitted(Contender):
    """Accepts everyone until it has `warm_up` labels, with two of each class; then goes by `score`, a P(good)."""

    def __init__(self, break_even, warm_up):
        self.break_even, self.warm_up = break_even, warm_up
        self.cases, self.good, self.fitted_on = [], np.zeros(0, int), 0

    def decide(self, ids, cases):
        return self.score(cases) >= self.break_even if self.fitted_on else np.ones(len(cases), bool)

    def observe(self, ids, cases, good):
        self.cases.append(cases)
        self.good = np.concatenate([self.good, good])
        labels = len(self.good)
        if labels >= max(self.warm_up, GROWTH * self.fitted_on) and 2 <= self.good.sum() <= labels - 2:
            self.fit(np.concatenate(self.cases), self.good)
            self.fitted_on = labels


class Logistic(Refitted):
    """contextualbandits' LogisticUCB. It needs two arms and rewards of 0 or 1, so only arm 1 is fitted and read."""

    choices: ClassVar = {
        "percentile": (65, 50, 80, 95),
        "lambda_": (10, 1, 3, 30),
        "encoding": ("steps", "plain"),
        "warm_up": (50, 200),
    }
    muted = (FutureWarning,)  # It passes scikit-learn a deprecated argument.

    def __init__(self, break_even, seed, percentile, lambda_, warm_up):
        super().__init__(break_even, warm_up)
        rng = np.random.default_rng(seed)  # It refuses a seed of 0.
        self.model = LogisticUCB(2, percentile=percentile, lambda_=lambda_, random_state=rng, njobs=1)

    def fit(self, cases, good):
        self.model.fit(cases, np.ones(len(good), int), good)

    def score(self, cases):
        return self.model.decision_function(cases)[:, 1]


class LightGBM(Refitted):
    choices: ClassVar = {"leaves": (8, 4, 16), "trees": (50, 25, 100), "leaf_cases": (20, 5), "warm_up": (200, 50, 500)}

    def __init__(self, break_even, seed, leaves, trees, leaf_cases, warm_up):
        super().__init__(break_even, warm_up)
        self.options = {
            "objective": "binary",
            "learning_rate": 0.1,
            "num_leaves": leaves,
            "num_iterations": trees,
            "min_data_in_leaf": leaf_cases,
            "max_bin": 63,
            "num_threads": 1,
            "force_col_wise": True,
            "seed": seed,
            "verbose": -1,
        }

    def fit(self, cases, good):
        self.model = lightgbm.train(self.options, lightgbm.Dataset(cases, good))

    def score(self, cases):
        return self.model.predict(cases, num_threads=1)


OURS = {"FastPLOT": FastPLOT, "Greedy": Greedy}
PEERS = {"SquareCB": SquareCB, "LogisticUCB": Logistic, "LinUCB": LinUCB, "LightGBM": LightGBM}
SLOW_PEERS = {"Graph feedback": GraphFeedback}
