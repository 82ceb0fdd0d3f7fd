"""The expansion of typed columns into a scorecard's features."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.data.constraints import Constraints
from onesided.data.values import Values
from onesided.models.scorecard.lookup import Lookup
from onesided.models.scorecard.tuning import ScorecardTuning
from onesided.utils.arrays import Floats, Integers, thinned
from onesided.utils.compiled import compiled

_HUGE = 1e300
_MIN_SHARE, _MIN_ID_SHARE = 0.00125, 0.01
"""A rarer category gets no feature of its own. Ids have track records, so they need fewer."""
_CENTRING_ROWS = 1024
_UNCONSTRAINED = Constraints()

FlatBasis = tuple[Integers, Floats, Floats, Integers, Floats]
"""A basis as compiled code takes it: `starts`, `knots`, `centre`, `pairs`, and an array of its constants."""


@dataclass(frozen=True, eq=False)
class Basis:
    """A scorecard's features. Every cell falls in one bin, and every bin has one feature, at the same index.

    A numeric column with m knots has m + 1 bins: one below the second knot, one from each further knot up,
    and one for empty cells. Its features are the m - 1 ramps between knots, their sum, and an indicator of an
    empty cell. A text column has a bin and an indicator for each category, and a last one that pools rare
    and new values. After all those come the products of pairs of sums.

    A ramp rises from 0 at one knot to 1 at the next, and is flat elsewhere. So a column's effect is a linear spline.

    Attributes:
        starts: The first bin of each column, numeric ones first; then the number of bins.
        knots: At each numeric bin, the value at which it starts.
        centre: The mean of each ramp, which is taken off it.
        pairs: For each product, the indices of the two features that it multiplies.
        ramp_scale, empty_scale, products_variance, steps: As in the `ScorecardTuning` that it was made with.
        aliases: For text columns whose categories stand for groups: each further value, with its category's index.
    """

    schema: Schema
    starts: Integers
    knots: Floats
    centre: Floats
    categories: tuple[tuple[str, ...], ...]
    pairs: Integers
    ramp_scale: float
    empty_scale: float
    products_variance: float
    steps: bool
    aliases: Mapping[str, Mapping[str, int]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        sample: Cases,
        importance: Mapping[str, float],
        tuning: ScorecardTuning,
        ids: Collection[str] = (),
        constraints: Constraints = _UNCONSTRAINED,
    ) -> "Basis":
        """Build a basis from the quantiles and the most common categories of `sample`, within the limit on features.

        Args:
            importance: Products are formed among the numeric columns that rank highest by this.
            ids: The text columns that have track records, and so need fewer categories.
            constraints: Their bins are kept, and their monotone columns enter no product.
        """
        schema = sample.schema
        groups = {name: constraints.groups[name] for name in schema.textual if name in constraints.groups}
        categories = tuple(
            _first_of_each(groups[name], common) if name in groups else common
            for name, common in zip(schema.textual, _common_categories(sample, ids, tuning), strict=True)
        )

        terms_left = tuning.max_terms - sum(map(len, categories))
        max_knots = terms_left // max(len(schema.numeric), 1) - 1
        if max_knots >= len(tuning.quantiles):
            levels = np.array(tuning.quantiles)
        else:
            levels = np.linspace(0.03, 0.97, max(max_knots, 2))
        knots = [_knots(column, levels) for column in np.sort(sample.numbers.T, axis=1)]
        if tuning.steps:
            knots = list(map(_readable, knots))
        for name in schema.numeric.keys() & constraints.cuts.keys():
            knots[schema.numeric[name]] = np.array([-_HUGE, *constraints.cuts[name]])
        numeric_widths = [len(column_knots) + 1 for column_knots in knots]
        text_widths = [len(values) + 1 for values in categories]
        starts = np.cumsum([0, *numeric_widths, *text_widths])

        varying = [name for name, j in schema.numeric.items() if len(knots[j]) > 1 and name not in constraints.monotone]
        paired = sorted(varying, key=lambda name: -importance.get(name, 0))[: tuning.max_paired]
        sums = sorted(starts[schema.numeric[name] + 1] - 2 for name in paired)
        pairs = np.array(list(combinations(sums, 2)), dtype=np.int64).reshape(-1, 2)

        flat_knots = np.concatenate([[], *(np.append(column_knots, np.inf) for column_knots in knots)])
        uncentred = cls(
            schema=schema,
            starts=starts,
            knots=flat_knots,
            centre=np.zeros_like(flat_knots),
            categories=categories,
            pairs=pairs,
            ramp_scale=tuning.ramp_scale,
            empty_scale=tuning.empty_scale,
            products_variance=tuning.products_variance,
            steps=tuning.steps,
            aliases={name: {v: k for k, group in enumerate(each) for v in group[1:]} for name, each in groups.items()},
        )

        # Each ramp is centred on its mean over the cells that are not empty.
        subsample = sample[thinned(sample, _CENTRING_ROWS)]
        features, _ = uncentred.expand(subsample)
        filled_by_column = np.maximum((~np.isnan(subsample.numbers)).sum(axis=0), 1)
        filled_by_feature = np.repeat(filled_by_column, np.diff(starts)[: len(knots)])
        totals = features[:, : len(flat_knots)].sum(axis=0)
        return replace(uncentred, centre=totals / filled_by_feature / tuning.ramp_scale)

    def __len__(self) -> int:
        return len(self.owners)

    @property
    def names(self) -> list[str]:
        """The columns, in the order of `starts`."""
        return [*self.schema.numeric, *self.schema.textual]

    @cached_property
    def owners(self) -> Integers:
        """The column of each feature, as an index into `names`; one beyond that for the products."""
        return np.repeat(np.arange(len(self.starts)), [*np.diff(self.starts), len(self.pairs)])

    @cached_property
    def lookups(self) -> list[Lookup]:
        """For each text column, the bin of each value."""
        firsts = self.starts[len(self.schema.numeric) : -1].tolist()
        lookups = []
        for name, first in zip(self.schema.textual, firsts, strict=True):
            bins = self.values_by_bin(name)
            bin_of = {value: first + k for k, values in enumerate(bins) for value in values}
            lookups.append(Lookup(bin_of, bin_of.values(), first + len(bins)))
        return lookups

    def values_by_bin(self, name: str) -> list[list[str]]:
        """The values in each bin of a text column, but for the last, which pools all others."""
        bins = [[value] for value in self.categories[self.schema.textual[name]]]
        for value, k in self.aliases.get(name, {}).items():
            bins[k].append(value)
        return bins

    @property
    def product_scale(self) -> float:
        return float(min(1.0, (self.products_variance / max(len(self.pairs), 1)) ** 0.5))

    @cached_property
    def flat(self) -> FlatBasis:
        scales = np.array([self.empty_scale, self.product_scale, self.ramp_scale, len(self.schema.numeric), self.steps])
        return self.starts, self.knots, self.centre, self.pairs, scales

    def without_values(self, gone: Values) -> "Basis":
        categories = tuple(map(gone.masked, self.schema.textual, self.categories))
        return self if categories == self.categories else replace(self, categories=categories)

    def expand(self, cases: Cases) -> tuple[Floats, Integers]:
        """Return each case's float32 features, and its bin in each column."""
        cases = cases.select(self.schema)
        columns = zip(self.lookups, cases.texts.T.tolist(), strict=True)
        inputs = np.column_stack([cases.numbers, *(lookup.of(cells) for lookup, cells in columns)])
        return self.expand_inputs(np.ascontiguousarray(inputs))

    def expand_inputs(self, inputs: Floats) -> tuple[Floats, Integers]:
        """Like `expand`, for cases that are given as their numbers and then their categories' bins."""
        features = np.zeros((len(inputs), len(self)), np.float32)
        bins = np.empty(inputs.shape, np.int32)
        fill_bins(inputs, self.flat, bins)
        fill_features(inputs, self.flat, bins, features)
        return features, bins


def _common_categories(sample: Cases, ids: Collection[str], tuning: ScorecardTuning) -> tuple[tuple[str, ...], ...]:
    """For each text column, return the values that get a feature. All columns compete for the room, by frequency."""
    schema = sample.schema
    ranked = []
    for j, (name, cells) in enumerate(zip(schema.textual, sample.texts.T.tolist(), strict=True)):
        min_share = _MIN_ID_SHARE if name in ids else _MIN_SHARE
        min_count = max(2, min_share * len(sample))
        ranked += [(-count, j, value) for value, count in Counter(cells).items() if count >= min_count]
    room = min(tuning.max_terms // 2, tuning.max_terms - 3 * len(schema.numeric))

    categories: list[list[str]] = [[] for _ in schema.textual]
    for _, j, value in sorted(ranked)[:room]:
        categories[j].append(value)
    return tuple(map(tuple, categories))


def _first_of_each(groups: tuple[tuple[str, ...], ...], common: tuple[str, ...]) -> tuple[str, ...]:
    """The categories that stand for these groups. Empty cells get one more, if they are common and in no group."""
    is_unlisted = "" in common and not any("" in group for group in groups)
    return (*(group[0] for group in groups), *[""] * is_unlisted)


def _knots(ordered: Floats, levels: Floats) -> Floats:
    """Return the distinct quantiles of a sorted column. If one value fills most cells, use those of the rest."""
    cells = ordered[: np.searchsorted(ordered, np.inf)].clip(-_HUGE, _HUGE)
    if not len(cells):
        return np.zeros(1)
    median = cells[len(cells) // 2]
    rest = cells[cells != median]
    if 0 < len(rest) < len(cells) / 2:
        return np.unique(np.append(rest[(levels * len(rest)).astype(int)], median))
    return np.unique(cells[(levels * len(cells)).astype(int)])


def _readable(knots: Floats) -> Floats:
    """Round fractional knots to the fewest digits, from three, that keep them apart."""
    for digits in range(3, 16):
        rounded = np.array([float(f"{knot:.{digits}g}") if knot % 1 else knot for knot in knots])
        if (np.diff(rounded) > 0).all():
            return rounded
    return knots


@compiled
def fill_bins(inputs: Floats, basis: FlatBasis, bins: Integers) -> None:
    """Fill in each case's bin in each column. `inputs` has the numbers, then the categories' bins."""
    starts, knots, _, _, constants = basis
    numeric_count = int(constants[3])
    for i in range(len(inputs)):
        for j in range(numeric_count):
            first = starts[j]
            empty_bin = starts[j + 1] - 1
            x = inputs[i, j]
            own_bin = first
            for k in range(first + 1, empty_bin):
                own_bin += x >= knots[k]
            bins[i, j] = empty_bin if np.isnan(x) else own_bin
        for j in range(numeric_count, len(starts) - 1):
            bins[i, j] = int(inputs[i, j])


@compiled
def fill_features(inputs: Floats, basis: FlatBasis, bins: Integers, features: Floats) -> None:
    """Fill in the features, which start as zeros, from the inputs and their bins."""
    starts, knots, centre, pairs, constants = basis
    empty_scale = constants[0]
    product_scale = constants[1]
    ramp_scale = constants[2]
    numeric_count = int(constants[3])
    steps = bool(constants[4])
    for i in range(len(inputs)):
        for j in range(numeric_count):
            first = starts[j]
            empty_bin = starts[j + 1] - 1
            x = inputs[i, j]
            own_bin = bins[i, j]
            if own_bin == empty_bin:
                features[i, empty_bin] = empty_scale
                continue
            # The ramps below the cell's bin are at their top, and those above it at their foot.
            if own_bin < empty_bin - 1 and not steps:
                rising = max((x - knots[own_bin]) / (knots[own_bin + 1] - knots[own_bin]), 0.0)
            else:
                rising = 0.0
            total = 0.0
            for k in range(np.uint64(first), np.uint64(empty_bin - 1)):
                ramp = (k < own_bin) + (k == own_bin) * rising - centre[k]
                features[i, k] = ramp * ramp_scale
                total += ramp
            features[i, empty_bin - 1] = total / np.sqrt(max(empty_bin - 1 - first, 1))
        for j in range(numeric_count, len(starts) - 1):
            features[i, bins[i, j]] = 1
        for k in range(len(pairs)):
            features[i, starts[-1] + k] = product_scale * features[i, pairs[k, 0]] * features[i, pairs[k, 1]]
