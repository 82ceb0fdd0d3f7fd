"""Type inference for one column, from its own cells alone."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import polars as pl

from onesided.io.parsing import dates, numbers
from onesided.io.parsing.labels import names_an_id
from onesided.utils.forks import require_polars_threads

Kind = Literal["number", "date", "text", "empty"]
"""A column is "empty" until its first filled cell shows what it holds."""

# These mean "empty" only among numbers and dates: "NA" and "None" are fine names for categories.
NO_VALUE = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "k.a.", "nan", "nat", "<na>", "null", "(null)", "\\n", "none", "nil", "missing"}
    | {"unknown", "(blank)", "#n/a", "#nv", "0000-00-00", "?", ".", "-", "--", "---", "\u2013", "\u2014"}
    | {"[null]", "<null>", "0000-00-00 00:00:00", *(f".{letter}" for letter in "_abcdefghijklmnopqrstuvwxyz")}
)
SPREADSHEET_ERROR = r"^#[\p{L}¡¿][\p{L}/0]*[!?]$|^###+$"
TRUTH = {"true": True, "wahr": True, "vrai": True, "false": False, "falsch": False, "faux": False}
_AMOUNT_NAME = re.compile(r"(?i)amount|amnt|amt|income|balance|salary|price|betrag")
_OPEN_ENDED = r"(?i)^[<>]=? ?\d|\d\+|\b(more|less|over|under|above|below)\b"
"""Among few distinct numbers, "10+" and "< 1" are names of bands."""
_CODE_NAME = re.compile(
    r"(?i)(code|nummer|phone|address)$|(^|[\W_])(zip|plz|iban|nace|sic|wz|house|account)$|[\W_]number$"
)
_MONTH = r"^(0[1-9]|1[0-2])\.(19|20)\d\d$"
_SAMPLE = 200
_MIN_SHARE, _MIN_DISTINCT = 0.75, 8


@dataclass(frozen=True, eq=False)
class Survey:
    """A column's kind, and its values under each convention (decimal mark or date order) that fits all its cells.

    Attributes:
        readings: The values by convention. The key is "" if all conventions agree.
        unread: If no convention fits a column of numbers or dates, the rows that are to blame, and why.
        errors: The rows with a spreadsheet's error, which read as empty.
        bare: A row that lacks the unit which others have.
    """

    kind: Kind
    readings: dict[str, pl.Series] = field(default_factory=dict)
    unit: str = ""
    unread: tuple[list[int], str] | None = None
    errors: tuple[int, ...] = ()
    bare: int | None = None


def has_value(text: pl.Series) -> pl.Series:
    """Mark the cells that are neither blank nor one of the usual spellings of "empty"."""
    lowered = text.str.strip_chars().str.to_lowercase()
    return (~lowered.is_in(list(NO_VALUE)) & ~lowered.str.contains(SPREADSHEET_ERROR)).fill_null(False)


def names_an_amount(name: str) -> bool:
    return bool(_AMOUNT_NAME.search(name))


def survey(cells: pl.Series, kind: Kind, origin: str, alone: bool = False) -> Survey:
    """Parse a column of text as `kind`, or infer its kind if that is "empty". `origin` is that of day numbers.

    With `alone`, no cell says anything of how another is written.
    """
    if kind == "text":
        return Survey("text")
    require_polars_threads()
    infer = kind == "empty"
    named_a_date = dates.names_a_date(cells.name)
    if infer and not cells.count():
        return Survey("empty", {"": cells})
    if infer and _clearly_text(cells):
        return Survey("text")
    if infer and (names_an_id(cells.name) or _CODE_NAME.search(cells.name)) and not named_a_date:
        return _as_code(cells)
    if kind != "number" and (iso := _as_iso_dates(cells)):
        return iso
    if kind == "date" or (infer and (named_a_date or cells.head(_SAMPLE).str.contains(_MONTH).mean() == 1)):
        found = _as_dates(cells, dates.origin_of(cells, origin, alone), alone)
        if not infer or found.readings:
            return found
    found = _as_numbers(cells, infer, alone)
    if not infer or found.readings or found.kind != "number":
        return found
    dated = _as_dates(cells, "", alone)
    if dated.readings or _mostly_parses(cells, dates.readings):
        return dated
    return found if _mostly_parses(cells, numbers.readings) else Survey("text")


def _clearly_text(cells: pl.Series) -> bool:
    """Whether a sample shows that the column is text, so that the rest need not be parsed."""
    sample = cells.gather_every(len(cells) // _SAMPLE + 1).drop_nulls()
    words = [cell for cell in sample if cell.strip().lower() not in NO_VALUE and cell.strip().lower() not in TRUTH]
    if sum(not re.search(r"\d|^#|(?i:^\W*inf)", word) for word in words) > len(sample) / 2:
        return True
    if len(cells) < 10 * _SAMPLE or not words or sample.cast(pl.Float64, strict=False).count():
        return False
    sample = pl.Series(words)
    tables = (numbers.readings(sample).drop("unit"), dates.readings(sample))
    return len(words) > 20 and not any(column.count() for table in tables for column in table)


def _as_code(cells: pl.Series) -> Survey:
    """Read a column of ids or codes as numbers if that loses nothing, and otherwise as text."""
    plain = r"^(0|-?[1-9]\d{0,14})(\.0)?$"
    if cells.head(_SAMPLE).str.contains(plain).any() and not has_value(cells.filter(~cells.str.contains(plain))).any():
        return Survey("number", {"": cells.cast(pl.Float64, strict=False).fill_nan(None)})
    filled = has_value(cells.head(_SAMPLE)).any() or has_value(cells).any()
    return Survey("text") if filled else Survey("empty", {"": cells})


def _as_numbers(cells: pl.Series, infer: bool, alone: bool) -> Survey:
    sample = cells.head(_SAMPLE)
    whole = sample.cast(pl.Int64, strict=False).count() == sample.count()
    plain = cells.cast(pl.Int64 if whole else pl.Float64, strict=False)
    all_plain = plain.count() == cells.count()
    if infer and not names_an_amount(cells.name) and _holds_codes(cells, plain, all_plain):
        return Survey("text")
    if all_plain and plain.count() and whole:
        return Survey("number", {"": plain})
    shows_point = (sample.str.contains(".", literal=True) & ~sample.str.contains(numbers.IN_DOUBT)).any()
    if all_plain and shows_point and not (alone and cells.str.contains(numbers.IN_DOUBT).any()):
        return Survey("number", {numbers.POINT: plain.fill_nan(None)})

    distinct = _Distinct(cells, alone)
    if not len(distinct.values):
        nulls = cells.clear(len(cells)).cast(pl.Float64)
        return Survey("empty", {"": cells}) if infer else Survey("number", {"": nulls})
    lowered = distinct.values.str.strip_chars().str.to_lowercase()
    if infer and lowered.is_in(list(TRUTH)).all():
        return distinct.survey("number", lowered.replace_strict(TRUTH, return_dtype=pl.Boolean).to_frame(""))
    table = numbers.readings(distinct.values)
    units = table["unit"].drop_nulls().unique(maintain_order=True).to_list()
    # A lone capital letter may be one of SAS's missing values.
    flags = not alone and (set(distinct.values) <= {"t", "f"} or set(lowered) == {"y", "n"})
    words = {"inf": float("inf")} if infer else {"t": 1, "f": 0, "y": 1, "n": 0} if flags else TRUTH
    others = lowered.replace_strict(words, default=None, return_dtype=pl.Float64)
    others = others.fill_null(lowered.cast(pl.Float64, strict=False).set(~lowered.str.contains("inf"), None))
    marks = table.drop("unit").select(pl.all().fill_null(others))
    if len(units) > 1:
        rows = distinct.rows_of(table["unit"].eq_missing(units[1]))
        return Survey("number", unread=(rows, f"and another is in {units[0]!r}"))
    bare = table["unit"].is_null() & (marks.to_series() != 0).fill_null(True)
    found = distinct.survey("number", marks, unit="".join(units))
    if units and bare.any() and not numbers.is_currency(units[0]):
        return replace(found, bare=distinct.rows_of(bare)[0])
    return found


def _holds_codes(cells: pl.Series, plain: pl.Series, all_plain: bool) -> bool:
    if all_plain and plain.dtype == pl.Int64:  # Quicker than a pattern.
        suspects = cells.filter((cells < "1") & (cells != "0") & (plain >= 0) | (plain.abs() >= 10**15))
    elif all_plain and (plain.head(_SAMPLE) % 1 > 0).any():
        return False
    else:
        suspects = cells.str.strip_chars()
    return bool(suspects.str.contains(numbers.CODE).any()) and not suspects.str.contains(r"\d[.,]\d").any()


def _as_iso_dates(cells: pl.Series) -> Survey | None:
    if cells.count() and cells.head(_SAMPLE).str.contains(r"^\d{4}-\d\d-\d\d$").all(ignore_nulls=True):
        days = cells.str.to_date("%Y-%m-%d", strict=False)
        if days.count() == cells.count() and cells.str.len_bytes().min() == len("2024-01-31"):
            return Survey("date", {"": days})
    return None


def _as_dates(cells: pl.Series, origin: str, alone: bool) -> Survey:
    distinct = _Distinct(cells, alone)
    found = distinct.survey("date", dates.readings(distinct.values, origin))
    counted = origin and "" in found.readings and distinct.values.str.contains(dates.COUNT).any()
    return replace(found, readings={origin: found.readings[""]}) if counted else found


def _mostly_parses(cells: pl.Series, read: Callable[[pl.Series], pl.DataFrame]) -> bool:
    """Whether a column is one of quantities with a few stray cells, and not one of categories."""
    distinct = _Distinct(cells).values
    table = read(distinct)
    one_unit = "unit" not in table.columns or table["unit"].drop_nulls().n_unique() < 2
    table = table.drop("unit", strict=False)
    fits = table.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    strays = distinct.filter(~fits)
    if one_unit and not len(strays):
        return True
    quantities = table.to_series().dtype == pl.Float64 and (table.to_series().abs() > 999).sum() >= 3
    bands = len(strays) and len(distinct) < 30 and strays.str.contains(_OPEN_ENDED).all()
    if bands or (fits.sum() < _MIN_DISTINCT and not quantities):
        return False
    return int(cells.is_in(distinct.filter(fits).implode()).sum()) >= _MIN_SHARE * int(has_value(cells).sum())


class _Distinct:
    """A column's distinct non-empty cells, in order. Each is parsed once, and the result mapped back to its rows."""

    def __init__(self, cells: pl.Series, alone: bool = False) -> None:
        self._alone = alone
        unique = cells.drop_nulls().unique(maintain_order=True)
        errors = unique.filter(unique.str.strip_chars().str.to_lowercase().str.contains(SPREADSHEET_ERROR))
        self.cells = cells
        self.values = unique.filter(has_value(unique))
        self.errors = tuple(cells.is_in(errors.implode()).arg_true()) if len(errors) else ()

    def rows_of(self, among: pl.Series) -> list[int]:
        return self.cells.is_in(self.values.filter(among).implode()).arg_true().to_list()

    def survey(self, kind: Kind, table: pl.DataFrame, unit: str = "") -> Survey:
        if self._alone:  # Each convention then gives way in a cell that can be read only by the other.
            either = table.select(pl.coalesce(pl.all())).to_series()
            table = pl.DataFrame([column.fill_null(either) for column in table])
        fitting = [column for column in table if not column.has_nulls()]
        if not fitting:
            failures = table.select(pl.sum_horizontal(pl.all().is_null())).to_series()
            if (failures == table.width).any():
                return Survey(kind, unread=(self.rows_of(failures == table.width), ""))
            best = max(table, key=pl.Series.count)
            other = self.values.filter(best.is_not_null() & (failures > 0))
            return Survey(kind, unread=(self.rows_of(best.is_null()), f"and {other[0]!r} is written another way"))
        if len(fitting) == table.width and fitting[0].equals(fitting[-1]):
            fitting = [fitting[0].alias("")]
        place = self.cells.cast(pl.Enum(self.values), strict=False).to_physical()
        readings = {column.name: column.gather(place).alias(self.cells.name) for column in fitting}
        return Survey(kind, readings, unit, errors=self.errors)
