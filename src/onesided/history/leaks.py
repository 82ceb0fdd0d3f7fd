"""Columns that would flatter a backtest: ids, and those that give the outcome away, alone or together."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onesided.data.cases import Cases
from onesided.history.reference import weightiest
from onesided.io.parsing.labels import names_an_id
from onesided.models.auc import auc
from onesided.utils.arrays import Flags, Floats, Integers, halved
from onesided.utils.errors import listed

_BINS = 20
_MIN_ROWS = 30
_LEAK_AUC = 0.92
_SERVICING_AUC = 0.7
_PAYMENT = re.compile(r"pymnt|pmt|payment|paid")
_AFTERMATH = re.compile(
    r"recover|received|settle|prncp|tot(al)?.rec(?![a-z])|collect|refund|disput|charge.?(off|back)|writ(e|ten).?off"
)
_EARLIER = re.compile(
    r"prev|prior|past|hist|missed|bureau|monthly|down|ratio|score|method|type|within|\d.?(mths|months|d)"
)
"""Names of what happens to a case after it is accepted; and words which show that a column is about something else."""
_PURITY_FACTOR = 50
"""A group is pure if its share of exceptions is this many times smaller than the table's."""
_LARGE_SHARE = 0.3
_MAX_DUE_DATE_LAGS = 8
_IMPLAUSIBLE_AUC = 0.98


class Suspect(NamedTuple):
    """A column that looks wrong. One that only ranks cases very well `may_be_a_score`, such as a vendor's for fraud."""

    column: str
    reason: str
    is_id: bool = False
    may_be_a_score: bool = False


def find_suspects(cases: Cases, good: Flags, *, payments: bool = False) -> list[Suspect]:
    """Find columns that look like ids or leaks. Each is tested alone, so a weak or two-column leak is missed."""
    found = []
    for name in cases.names:
        cells = cases.column(name)
        like_an_id = _id_reason(name, cells)
        if like_an_id:
            found.append(Suspect(name, like_an_id, is_id=True))
            continue
        reason = _leak_reason(cells, good)
        if not reason and named_like_servicing(name, payments=payments):
            reason = _servicing_reason(cells, good)
        if reason:
            found.append(Suspect(name, reason))
            continue
        ranking = _held_out_auc(_groups(cells)[0], good)
        if ranking >= _LEAK_AUC:
            reason = f"may give the outcome away: alone, it ranks cases with an AUC of {ranking:.2f}"
            found.append(Suspect(name, reason, may_be_a_score=True))
    return found


def later_dates(cases: Cases, decided: Floats) -> list[Suspect]:
    """Find date columns that often lie after the decision. One with few distinct lags, like a due date, passes."""
    found = []
    for name in (name for name, kind in cases.schema.kind.items() if kind == "date"):
        lag = np.floor(cases.column(name)) - decided
        later = lag[lag > 0]
        if (
            len(later) > 0.2 * np.count_nonzero(~np.isnan(lag))
            and len(np.unique(np.round(later / 30.44))) > _MAX_DUE_DATE_LAGS
        ):
            found.append(Suspect(name, f"may give the outcome away: in {len(later):,} rows it is after the decision"))
    return found


def _id_reason(name: str, cells: NDArray[Any]) -> str | None:
    filled = cells[cells != ""] if cells.dtype == object else cells[~np.isnan(cells)]
    if len(filled) < max(_MIN_ROWS, len(cells) / 2) or len(set(filled.tolist())) < 0.98 * len(filled):
        return None
    if cells.dtype != object:
        counts_rows = np.ptp(filled) < 3 * len(filled) or (np.diff(filled) > 0).all()
        if (filled % 1).any() or not (counts_rows or names_an_id(name)):
            return None
    return "looks like an id: nearly every row has its own value"


def _leak_reason(cells: NDArray[Any], good: Flags) -> str | None:
    group, usual = _groups(cells)
    sizes = np.bincount(group)
    goods = np.bincount(group, good)
    for word, hits, total in (("bad", sizes - goods, (~good).sum()), ("good", goods, good.sum())):
        allowed = (1 - total / len(good)) / _PURITY_FACTOR
        # So many rows that chance would have put several exceptions among them.
        enough = max(_MIN_ROWS, 15 * len(good) / max(len(good) - total, 1))
        unusual = len(good) - sizes[usual]
        hit = total - hits[usual]
        if sizes[usual] > len(good) / 2 and unusual >= enough and unusual - hit <= allowed * unusual:
            return f"gives the outcome away: of {unusual:,} rows without its usual value, {hit:,.0f} are {word}"
        pure = (sizes >= enough) & (sizes - hits <= allowed * sizes)
        if hits[pure].sum() >= _LARGE_SHARE * total and (word == "bad") == (total <= len(good) / 2):
            return f"gives the outcome away: some of its values mark {hits[pure].sum() / total:.0%} of {word} cases"
    return None


def named_like_servicing(name: str, *, payments: bool = False) -> bool:
    """Whether a column is named for what happens to a case later. Among `payments`, a payment is the case itself.

    >>> [named_like_servicing(name) for name in ("total_rec_int", "pub_rec_bankruptcies", "disputes_90d")]
    [True, False, False]
    """
    name = name.lower()
    later = _AFTERMATH.search(name) or (_PAYMENT.search(name) and not payments)
    return bool(later) and not _EARLIER.search(name)


def _servicing_reason(cells: NDArray[Any], good: Flags) -> str | None:
    """A good bureau score can rank cases as well as a payment does, so this is for columns with a telling name."""
    found = _held_out_auc(_groups(cells)[0], good)
    if cells.dtype != object:
        found = max(found, 0.5 + abs(auc(np.nan_to_num(cells, nan=-np.inf), good) - 0.5))
    named = "it is named like a payment, a recovery or a settlement"
    return (
        f"may give the outcome away: {named}, and alone has an AUC of {found:.2f}" if found > _SERVICING_AUC else None
    )


def _groups(cells: NDArray[Any]) -> tuple[Integers, int]:
    """Return each cell's category or quantile bin, and the group of the most common value."""
    if cells.dtype == object:
        codes: dict[str, int] = {}
        group = np.array([codes.setdefault(cell, len(codes)) for cell in cells])
        return group, int(np.bincount(group).argmax())
    values, group, counts = np.unique(cells, return_inverse=True, return_counts=True)
    if len(values) <= _BINS:
        return group, int(counts.argmax())
    common = group == counts.argmax()
    empty = np.isnan(cells)
    edges = np.quantile(cells[~common & ~empty], np.arange(1, _BINS) / _BINS)
    return np.select([common, empty], [_BINS, _BINS + 1], np.searchsorted(edges, cells)), _BINS


def _held_out_auc(group: Integers, good: Flags) -> float:
    """Rank the groups by their good rate in one half of the rows, and return that ranking's AUC on the other."""
    half = halved(len(good))
    width = group.max() + 1
    rate = (np.bincount(group[half], good[half], width) + good.mean()) / (np.bincount(group[half], None, width) + 1)
    return auc(rate[group[~half]], good[~half])


def suspects(cases: Cases, good: Flags, date: Floats | None, *, payments: bool) -> list[Suspect]:
    """List the columns that look like leaks or ids, each once. `date` holds the day of each decision."""
    found = find_suspects(cases, good, payments=payments) + ([] if date is None else later_dates(cases, date))
    return list({suspect.column: suspect for suspect in found}.values())


def too_good_together(features: Cases, good: Flags, reference: Floats, called: str = "the columns") -> Iterator[str]:
    """Yield a warning if `reference`, the P(good) cross-fitted on `features`, has an implausibly high AUC."""
    together = auc(reference, good)
    if together >= _IMPLAUSIBLE_AUC:
        heaviest = listed(weightiest(features, np.asarray(good, dtype=float))[:4])
        yield (
            f"Together, {called} predict the outcome almost perfectly (AUC {together:.3f}), above all {heaviest}. "
            "Check that each was known at the time of the decision."
        )
