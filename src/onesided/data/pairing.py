"""The check on arguments whose rows are paired by position."""

from collections import Counter
from itertools import combinations
from typing import Any

from onesided.utils.errors import InputError
from onesided.utils.extras import derives_from


def require_same_order(**paired: Any) -> None:
    """Refuse pandas objects with one index in different orders. The user may mean the index, or the order."""
    tables = {n: v for n, v in paired.items() if hasattr(v, "iloc") and derives_from(v, "pandas", "NDFrame")}
    for (first, one), (second, other) in combinations(tables.items(), 2):
        if len(one) == len(other) and not one.index.equals(other.index) and Counter(one.index) == Counter(other.index):
            raise InputError(
                f"{first} and {second} have the same index in different orders. To pair them by the index, pass "
                f"{second}.loc[{first}.index]. To pair them by position, reset the index of both."
            )
