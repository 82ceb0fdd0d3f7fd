"""The sample cases for the checks, and the function that runs checks on them."""

import traceback
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from onesided.data.cases import Cases
from onesided.data.intake import to_cases
from onesided.data.pairing import require_same_order
from onesided.engine.arguments import outcomes
from onesided.utils.arrays import Flags, expit
from onesided.utils.errors import InputError, Notice

_ROWS, _MIN_ROWS = 500, 100


@dataclass(frozen=True, eq=False)
class Trial:
    """Cases with their outcomes."""

    cases: Cases
    good: Flags

    @classmethod
    def of(cls, cases: Any, good: Any) -> "Trial":
        """Take the first 500 of the user's cases or, if none are given, simulate loans."""
        if (cases is None) != (good is None):
            raise InputError("Pass both cases and good, or neither.")
        if cases is None:
            cases, good = _simulated()
        require_same_order(cases=cases, good=good)
        typed = to_cases(cases)
        trial = cls(typed, outcomes(good, len(typed)) == 1)[:_ROWS]
        if len(trial.good) < _MIN_ROWS or trial.good.all() or not trial.good.any():
            raise InputError(f"The checks need {_MIN_ROWS} cases or more, with both outcomes in the first {_ROWS}.")
        return trial

    def __getitem__(self, rows: Any) -> "Trial":
        return Trial(self.cases[rows], self.good[rows])

    def halves(self) -> tuple["Trial", "Trial"]:
        return self[: len(self.good) // 2], self[len(self.good) // 2 :]


class Broken(Exception):
    """Raised by a check whose promise does not hold."""


def expect(holds: Any, otherwise: str) -> None:
    if not np.all(holds):
        raise Broken(otherwise)


def run(checks: Iterable[Callable[[Any, Trial], None]], subject: Any, trial: Trial) -> list[str]:
    """Run the checks and return their names, or raise one error that lists all failures, caused by the first crash."""
    passed = []
    failed = []
    crashes = []
    for check in checks:
        name = check.__name__.replace("_", " ")
        try:
            with warnings.catch_warnings(action="ignore", category=Notice):
                check(subject, trial)
            passed.append(name)
        except Broken as error:
            failed.append(f"- {name}: {error}")
        except Exception as error:
            ours = Path(__file__).parent.parent
            frames = [f for f in traceback.extract_tb(error.__traceback__) if ours not in Path(f.filename).parents]
            where = f" in {frames[0].filename}, line {frames[0].lineno}" if frames else ""
            failed.append(f"- {name}: it raised {error!r}{where}")
            crashes.append(error)
    if failed:
        heading = f"{type(subject).__name__} fails {len(failed)} of {len(failed) + len(passed)} checks:"
        raise AssertionError("\n".join([heading, *failed])) from next(iter(crashes), None)
    return passed


def _simulated() -> tuple[pl.DataFrame, Flags]:
    rng = np.random.default_rng(0)
    score = rng.normal(650, 60, _ROWS)
    region = rng.choice(["north", "south", "east"], _ROWS)
    income = pl.Series(np.where(rng.random(_ROWS) < 0.1, np.nan, rng.lognormal(10.5, 0.4, _ROWS)), nan_to_null=True)
    good = rng.random(_ROWS) < expit((score - 650) / 40 + 0.5 * (region == "south"))
    return pl.DataFrame({"score": score, "income": income, "region": region}), good
