"""Sets of the values, such as ids and categories, that a model might keep."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from onesided.data.cases import Cases
from onesided.io.parsing.columns import texts_in
from onesided.io.parsing.labels import as_code


@dataclass(frozen=True)
class Values:
    """Texts and whole numbers by column, however they are spelt."""

    by_column: dict[str, set[str]]

    @classmethod
    def of(cls, cases: Cases) -> "Values":
        return cls({name: _codes_in(cases, name) for name in cases.names})

    def __bool__(self) -> bool:
        return any(self.by_column.values())

    def holds(self, column: str | None, value: Any) -> bool:
        codes = self.by_column.get(column or "")
        return bool(codes and as_code(texts_in("", [value])[0]) in codes)

    def not_in(self, cases: Cases) -> "Values":
        """Those of the values that none of these cases has."""
        shared = (name for name, codes in self.by_column.items() if codes and name in cases.names)
        return Values(self.by_column | {name: self.by_column[name] - _codes_in(cases, name) for name in shared})

    def masked(self, column: str, values: tuple[Any, ...]) -> tuple[Any, ...]:
        """Put a placeholder where one of these values stood, so that the others keep their places."""
        return tuple(f"(erased {k + 1})" if self.holds(column, value) else value for k, value in enumerate(values))


def _codes_in(cases: Cases, name: str) -> set[str]:
    cells = cases.column(name)
    distinct = set(cells.tolist()) if cells.dtype == object else np.unique(cells[cells % 1 == 0]).tolist()
    return set(map(as_code, texts_in(name, list(distinct)))) - {""}
