"""The authors' preparation of each data set."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl
from scipy.special import softmax

from onesided.datasets.sources import content
from onesided.utils.arrays import Flags, Floats

_ADULT_COLUMNS = (
    "age workclass fnlwgt education education-num marital-status occupation relationship race sex capital-gain "
    "capital-loss hours-per-week native-country income"
)
_ADULT_CUTS = {
    "education-num": (0, 8, 9, 11, 16),
    "capital-gain": (-1, 1, 4000, 10_000, 100_000),
    "capital-loss": (-1, 1, 1800, 1950, 4500),
    "hours-per-week": (0, 39, 41, 50, 100),
}
_BANK_CENTRED = ("cons.price.idx", "cons.conf.idx", "euribor3m", "nr.employed")
_BANK_TEST_ROWS = 8238
_CENTRES = np.array([(0, 5), (0, 0), (5, -2), (5, 5)])
_SHARES = np.array([0.3, 0.3, 0.2, 0.2])
_GOOD_CLUSTERS = [0, 2]
_VARIANCE = 0.5


@dataclass(frozen=True, eq=False)
class Dataset:
    """Cases as float32 arrays, and whether each is good.

    Attributes:
        p_good: The true probability of each of `cases`, where it is known.
    """

    cases: Floats
    good: Flags
    test_cases: Floats
    test_good: Flags
    p_good: Floats | None = None


def adult() -> Dataset:
    """Census records of Becker and Kohavi (1996), as 119 indicators. Good is an income above 50,000 dollars."""
    train, test = (
        pl.read_csv(content(name).strip().replace(b", ", b","), has_header=False, new_columns=_ADULT_COLUMNS.split())
        for name in ("adult.data", "adult.test")
    )
    table = pl.concat([train, test])
    cuts = {"age": np.quantile(train["age"].to_numpy(), np.linspace(0, 1, 5)).tolist(), **_ADULT_CUTS}
    columns: list[pl.Series] = []
    for column in table.drop("fnlwgt", "income"):
        values = sorted(set(train[column.name]) - {"?"})
        columns += _bins(column, cuts[column.name]) if column.name in cuts else [column == v for v in values]
    return _split(columns, table["income"].str.starts_with(">50K"), np.arange(len(table)) >= len(train))


def bank() -> Dataset:
    """Marketing calls of Moro, Cortez and Rita (2014). Good is a subscription.

    A call's `duration` gives its outcome away, and is kept because the paper keeps it.
    """
    table = pl.read_csv(content("bank-additional-full.csv"), separator=";", infer_schema_length=None)
    columns = []
    for column in table.drop("month", "pdays", "y"):
        if column.dtype == pl.String:
            columns += [column == value for value in sorted(set(column))]
        elif column.name in ("age", "duration"):
            fifths = np.quantile(column.to_numpy(), [0.2, 0.4, 0.6, 0.8]).tolist()
            age = column.name == "age"
            columns += _bins(column, [-np.inf, *fifths, np.inf]) if age else [column > cut for cut in [-1, *fifths]]
        else:
            columns.append(column - column.to_numpy().mean() if column.name in _BANK_CENTRED else column)
    test = np.zeros(len(table), dtype=bool)
    test[np.random.RandomState(42).permutation(len(table))[:_BANK_TEST_ROWS]] = True
    return _split(columns, table["y"] == "yes", test)


def mnist() -> Dataset:
    """Handwritten digits of LeCun, Cortes and Burges, as 784 normalised pixels. Good is a 5."""

    def part(name: str) -> tuple[Floats, Flags]:
        pixels = np.frombuffer(content(f"{name}-images-idx3-ubyte"), np.uint8, offset=16).reshape(-1, 784)
        digits = np.frombuffer(content(f"{name}-labels-idx1-ubyte"), np.uint8, offset=8)
        return (pixels.astype(np.float32) / 255 - 0.1307) / 0.3081, digits == 5

    return Dataset(*part("train"), *part("t10k"))


def clusters(*, rows: int = 100_000, seed: int = 0) -> Dataset:
    """Draw `rows` points, and as many for testing, from two good and two bad Gaussians that no line separates."""
    rng = np.random.default_rng(seed)
    cluster = rng.choice(len(_SHARES), 2 * rows, p=_SHARES)
    points = rng.normal(_CENTRES[cluster], _VARIANCE**0.5).astype(np.float32)
    good = np.isin(cluster, _GOOD_CLUSTERS)
    distances = ((points[:rows, None] - _CENTRES) ** 2).sum(axis=2)
    p_good = softmax(np.log(_SHARES) - distances / (2 * _VARIANCE), axis=1)[:, _GOOD_CLUSTERS].sum(axis=1)
    return Dataset(points[:rows], good[:rows], points[rows:], good[rows:], p_good)


def _bins(column: pl.Series, cuts: Sequence[float]) -> list[pl.Series]:
    return [(column > low) & (column <= high) for low, high in pairwise(cuts)]


def _split(columns: list[pl.Series], outcome: pl.Series, test: Flags) -> Dataset:
    cases = np.column_stack([column.to_numpy() for column in columns]).astype(np.float32)
    good = outcome.to_numpy()
    return Dataset(cases[~test], good[~test], cases[test], good[test])
