"""What a lender requires of a model, whatever the outcomes say."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Constraints:
    """Each mapping is by the column's name as the cases spell it.

    Attributes:
        monotone: 1 if P(good) may only rise with the column, and -1 if it may only fall.
        special: The values of a numeric column that are codes, and not amounts.
        cuts: Where each bin of a numeric column starts, other than the first.
        groups: The bins of a text column, each with its values. Any other value goes in one further bin.
    """

    monotone: Mapping[str, int] = field(default_factory=dict)
    special: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    cuts: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    groups: Mapping[str, tuple[tuple[str, ...], ...]] = field(default_factory=dict)
