"""The demo's simulated applicants, and the same people as the export of a loan book."""

from typing import NamedTuple

import numpy as np
import polars as pl

from onesided.data.units import MONTH
from onesided.io.writing import to_bytes
from onesided.utils.arrays import Flags, Floats, expit
from onesided.utils.files import whole_file

PAST = 2000
ARRIVING = 8000
PILOT = 100

_FIRST_DAY = np.datetime64("2020-01-01")
_LAST_DAY = np.datetime64("2025-12-31")
_MONTHS_TO_DEFAULT = 3
_RECOVERY = 0.1


class Applicants(NamedTuple):
    """What the lender knows of each applicant, their true chance, their outcome, and whether the old rule lent."""

    cases: pl.DataFrame
    p_good: Floats
    good: Flags
    funded: Flags


def applicants(rng: np.random.Generator) -> Applicants:
    count = PAST + ARRIVING
    score = rng.normal(660, 60, count).round()
    income = rng.lognormal(10.7, 0.45, count).round(-2)
    debt_ratio = rng.beta(2, 5, count).round(2)
    employment = rng.choice(["salaried", "self-employed", "retired"], count, p=[0.6, 0.3, 0.1])
    p_good = expit(1.9 + (score - 660) / 70 + 0.7 * np.log(income / 45_000) - 3 * (debt_ratio - 0.29))

    excluded = employment == "self-employed"
    funded = ~excluded & (score >= 620)
    pilot = np.flatnonzero(excluded & (score >= 620))[:PILOT]
    funded[pilot] = True
    p_good[pilot] = p_good[pilot] * 0.55
    cases = pl.DataFrame({"score": score, "income": income, "debt_ratio": debt_ratio, "employment": employment})
    return Applicants(cases, p_good, rng.random(count) < p_good, funded)


def export(seed: int) -> pl.DataFrame:
    """Give every applicant a loan of level instalments, and return the book as it stands on its last day."""
    rng = np.random.default_rng(seed)
    people = applicants(rng)
    count = len(people.cases)
    days = (_LAST_DAY - _FIRST_DAY).astype(int)
    issued = _FIRST_DAY + np.sort(rng.integers(days + 1, size=count))
    amount = rng.lognormal(8.7, 0.4, count).round(-2)
    rate = rng.uniform(0.18, 0.26, count).round(3)
    term = rng.choice([12, 24], count, p=[0.7, 0.3])

    monthly = rate / 12
    instalment = amount * monthly / (1 - (1 + monthly) ** -term)
    repays_early = people.good & (rng.random(count) < 0.2)
    share_paid = np.select([repays_early, people.good], [rng.random(count), 1], rng.beta(1.5, 3, count))
    instalments = np.ceil(share_paid * term) - ~people.good
    balance = instalment * (1 - (1 + monthly) ** (instalments - term)) / monthly
    months = instalments + _MONTHS_TO_DEFAULT * ~people.good
    closed = issued + np.round(months * MONTH).astype(int)

    has_ended = closed <= _LAST_DAY
    months_so_far = np.floor((_LAST_DAY - issued).astype(int) / MONTH)
    at_the_end = instalments * instalment + balance * np.where(people.good, 1, _RECOVERY)
    so_far = np.minimum(months_so_far, instalments) * instalment
    return people.cases.select(
        pl.Series("loan_id", [f"L{number:05}" for number in range(1, count + 1)]),
        pl.Series("issued", issued),
        pl.col("score", "income").cast(pl.Int64),
        "debt_ratio",
        "employment",
        amount=amount.astype(int),
        rate=rate,
        term=term,
        status=np.select([~has_ended, people.good], ["current", "paid"], "defaulted"),
        closed=np.where(has_ended, closed, np.datetime64("NaT", "D")),
        received=np.where(has_ended, at_the_end, so_far).round(2),
    )


def write(path: str, seed: int) -> int:
    """Write the export to a new file, in the format that its name ends in, and return the number of loans."""
    book = export(seed)
    content = to_bytes(book, path)
    with whole_file(path) as draft:
        draft.write_bytes(content)
    return len(book)
