"""Matching of column names and categories, which ignores letter case, stray spaces and a final full stop."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from decimal import Context, Decimal
from functools import lru_cache

import polars as pl

from onesided.utils.errors import InputError, listed, unknown

_INVISIBLE = re.compile("[\0\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_SPACES = re.compile(r"[^\S\n\t]+")
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|ref|no|nr)$)|[a-z]I[dD]$")
_NUMBER, _WIDE = re.compile(r"[-+]?[0-9]{1,40}([.,][0-9]{1,20})?(e[-+]?[0-9]{1,2})?"), Context(prec=60)
_TOKEN = re.compile(r"(?=.*\d)(?=.*[a-z].*[A-Z])[\w+/=-]{6,}", re.ASCII)
_MAX_CATEGORIES = 10_000


@lru_cache(maxsize=2**16)
def tidy(text: str) -> str:
    """Remove stray and invisible spaces. It is cached, so that the cells of a category share one string in memory."""
    return _SPACES.sub(" ", _INVISIBLE.sub("", unicodedata.normalize("NFC", text))).strip()


@lru_cache(maxsize=2**16)
def fold(text: str) -> str:
    """Normalise a label, so that its different spellings compare equal.

    >>> fold(" Charged\\u00a0 Off.")
    'charged off'
    """
    folded = " ".join(unicodedata.normalize("NFKC", tidy(text)).casefold().split())
    return folded.rstrip(". ") or folded


@lru_cache(maxsize=2**16)
def category(text: str) -> str:
    """Fold a cell, unless it is a token: digits among letters of mixed case, in which the case matters.

    >>> category("Nurse."), category("tok_4fGh2")
    ('nurse', 'tok_4fGh2')
    """
    return tidy(text) if _TOKEN.fullmatch(tidy(text)) else fold(text)


@lru_cache(maxsize=2**16)
def as_code(text: str) -> str:
    """Fold a category, and write one that looks like a number as the number, as a spreadsheet or pandas may have.

    >>> as_code("007"), as_code("7.0"), as_code("1,50"), as_code("1E3"), as_code("X1")
    ('7', '7', '1.5', '1000', 'x1')
    """
    folded = {"true": "1", "false": "0"}.get(fold(text), category(text))
    return f"{Decimal(folded.replace(',', '.')).normalize(_WIDE):f}" if _NUMBER.fullmatch(folded) else folded


@lru_cache(maxsize=2**16)
def is_number(text: str) -> bool:
    """Whether a category is one that `as_code` writes as a number."""
    return bool(_NUMBER.fullmatch(as_code(text)))


def find(name: str, names: Collection[str], what: str = "column") -> str:
    """Find `name` among `names`, ignoring case and stray spaces, or raise an error that suggests the nearest."""
    if name in names or (name := respelled([name], names)[0]) in names:
        return name
    raise unknown(what, name, names)


def refuse_repeats(names: Collection[str]) -> None:
    """Raise an error if two columns share a name, since columns are matched by name."""
    counts = Counter(map(fold, names))
    repeated = dict.fromkeys(name for name in names if counts[fold(name)] > 1)
    if repeated:
        raise InputError(f"More than one column is named {listed(repeated)}. Rename or remove the repeats.")


def names_an_id(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def unified(cells: pl.Series) -> pl.Series:
    """Rewrite each category in its most common spelling. Ids and free text stay as they are.

    >>> unified(pl.Series(["paid", "Paid.", "paid", "Inc."])).to_list()
    ['paid', 'paid', 'paid', 'Inc.']
    """
    if names_an_id(cells.name) or cells.head(2 * _MAX_CATEGORIES).n_unique() > _MAX_CATEGORIES:
        return cells.str.strip_chars().replace("", None)
    tally: dict[str, int] = dict(cells.drop_nulls().alias("cell").value_counts().iter_rows())
    if len(tally) == cells.count() and all(re.search(r"\d", cell) for cell in tally):
        return cells.str.strip_chars().replace("", None)
    spellings = _spellings(tally)
    # A stop after every label, as in Adult's test file, belongs to the export and not to the labels.
    if 2 * len(spellings) <= len(cells) and all(spelled.endswith(".") for spelled in spellings.values()):
        spellings = {key: spelled[:-1] or spelled for key, spelled in spellings.items()}
    changes = {
        cell: spellings[category(cell)] or None for cell in tally if spellings[category(cell)] != cell or not cell
    }
    return cells.replace(changes) if changes else cells


def _spellings(tally: dict[str, int]) -> dict[str, str]:
    counts: Counter[str] = Counter()
    for cell, count in tally.items():
        counts[tidy(cell)] += count
    return {category(cell): cell for cell in sorted(counts, key=lambda cell: (counts[cell], cell[-1:] != ".", cell))}


def respelled(names: Iterable[str], known: Iterable[str]) -> list[str]:
    """Replace each of `names` that matches a `known` name with that name's spelling."""
    spellings = {fold(name): name for name in known}
    return [spellings.get(fold(name), name) for name in names]


def words_of(name: str) -> str:
    """The words in a name, in lower case.

    >>> words_of("loanStatus_2")
    'loan status 2'
    """
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
