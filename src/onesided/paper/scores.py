"""The paper's score, a less noisy version of it, and the published figures."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from onesided import theory
from onesided.report import text
from onesided.utils.arrays import Flags, Floats

ROUNDS, EVERY = 2000, 10

# Mean and standard deviation of five runs: from the results file of PLOT's authors, and for AdOpt from its README.
PUBLISHED = {
    "epsilon-greedy": {
        "adult": (16.57, 2.00),
        "bank": (16.28, 1.47),
        "mnist": (19.55, 0.29),
        "clusters": (10.72, 0.45),
    },
    "greedy": {"adult": (10.07, 5.33), "bank": (0.69, 1.38), "mnist": (10.70, 6.17)},
    "neural-ucb": {"adult": (7.01, 1.83), "bank": (-0.67, 0.63), "mnist": (1.36, 0.84), "clusters": (-0.03, 0.33)},
    "plot": {"adult": (6.145, 1.529), "bank": (-0.124, 0.528), "mnist": (1.686, 0.406), "clusters": (0.035, 0.198)},
    "ad-opt": {"adult": (3.236, 1.220), "bank": (-0.480, 0.852), "mnist": (0.894, 0.629)},
}


@dataclass(frozen=True, eq=False)
class Run:
    """One run's arrays, with a row per round, and the baseline's accuracy on the authors' test rows and on all."""

    accept: Flags
    good: Flags
    p_good: Floats | None
    baseline: float
    baseline_all_rows: float

    @property
    def accuracy(self) -> Floats:
        return np.asarray((self.accept == self.good).mean(axis=1))

    @property
    def curve(self) -> Floats:
        """The score on all rows after each round: the cumulative shortfall from the baseline's accuracy, over 10."""
        return np.cumsum(self.baseline_all_rows - self.accuracy) / EVERY

    def figures(self) -> dict[str, float]:
        score = (self.baseline - self.accuracy[EVERY - 1 :: EVERY]).sum()
        figures = {"score": score, "score_all_rows": self.curve[-1], "accuracy": self.accuracy.mean()}
        if self.p_good is not None:
            figures["regret"] = theory.regret(self.p_good.ravel(), self.accept.ravel())[-1]
        return figures


@dataclass(frozen=True, eq=False)
class Scores:
    """Each policy's runs on one of the paper's data sets."""

    experiment: str
    runs: dict[str, list[Run]]
    own: Collection[str] = ()
    """The policies that the user set up, to which no published figure applies."""

    def to_dict(self) -> dict[str, Any]:
        """Return the data that `--json` prints. `curve` is the mean `score_all_rows` after every tenth round."""
        policies: dict[str, dict[str, Any]] = {}
        for name, runs in self.runs.items():
            figures = policies[name] = {}
            for key, values in self._figures(name).items():
                figures[key] = float(values.mean())
                figures[f"{key}_sd"] = float(values.std(ddof=1)) if len(runs) > 1 else None
            figures["published"], figures["published_sd"] = self._published(name) or (None, None)
            figures["curve"] = np.mean([run.curve[EVERY - 1 :: EVERY] for run in runs], axis=0).round(4).tolist()
        sizes = {"rounds": len(self._any[0].accept), "seeds": len(self._any)}
        return {"experiment": self.experiment, **sizes, "baseline_accuracy": self._baseline, "policies": policies}

    def __str__(self) -> str:
        rounds, batch = self._any[0].accept.shape
        known = self._any[0].p_good is not None
        rows = []
        for name in self.runs:
            figures = self._figures(name)
            published = self._published(name)
            score, steady = (text.spread(figures[key], ".2f") for key in ("score", "score_all_rows"))
            row = [name, "{:.2f} ({:.2f})".format(*published) if published else "-", score, steady]
            row.append(f"{figures['accuracy'].mean():.2%}")
            rows.append([*row, text.spread(figures["regret"], ",.0f")] if known else row)
        header = ["Policy", f"Published, after\n{ROUNDS:,} rounds", "Score", "Score on\nall rows", "Accuracy"]
        setting = (
            f"{self.experiment}: {rounds:,} rounds of {batch} cases. Mean (standard deviation) over seeds: "
            f"{len(self._any)}. The baseline, trained on every label, gets {self._baseline:.2%} of test rows right."
        )
        notes = [
            "Lower is better. The score is the paper's \"cumulative regret\": the baseline's accuracy less the "
            f"policy's, summed over every {EVERY}th round. Only it can be set beside a published figure.",
            "The score on all rows has the same scale, but counts every round and test row. Compare policies by it.",
        ]
        if rounds != ROUNDS:
            notes.append(f"This run has {rounds:,} rounds, so its scores cannot be compared with the published ones.")
        if "ad-opt" in self.runs:
            notes.append("AdOpt's authors drew other rounds, so its published figure compares only roughly.")
        table = text.table([*header, "True\nregret"] if known else header, rows)
        return "\n\n".join([text.paragraph(setting), table, text.bullets("How to read this", notes)])

    @property
    def _any(self) -> list[Run]:
        return next(iter(self.runs.values()))

    @property
    def _baseline(self) -> float:
        return float(np.mean([run.baseline_all_rows for run in self._any]))

    def _figures(self, name: str) -> dict[str, Floats]:
        each = [run.figures() for run in self.runs[name]]
        return {key: np.array([figures[key] for figures in each]) for key in each[0]}

    def _published(self, name: str) -> tuple[float, float] | None:
        return None if name in self.own else PUBLISHED.get(name, {}).get(self.experiment)
