"""What a lender requires of a model, whatever the outcomes say."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Constraints:
    """Both mappings are by the column's name as the cases spell it.

    Attributes:
        monotone: 1 if P(good) may only rise with the column, and -1 if it may only fall.
        special: The values of a numeric column that are codes, and not amounts.
    """

    monotone: Mapping[str, int] = field(default_factory=dict)
    special: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
