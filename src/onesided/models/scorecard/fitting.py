"""A scorecard's fit from all its labels."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit

from onesided._base.arrays import Floats, thinned
from onesided.models import constants, laplace
from onesided.models.protocols import Context, TrainingRows
from onesided.models.scorecard.basis import Basis
from onesided.models.scorecard.card import Card, Layout
from onesided.models.scorecard.shifts import Shift
from onesided.models.scorecard.trees import Trees
from onesided.tables.cases import PRIOR, Cases

_MOST_KEPT_CELLS = 2**26
"""Terms up to this many are computed once a fit. Beyond it they are computed anew in each pass."""
_MOST_REJECTED = 512
_LEAST_PENALTY = 1e-3
"""Where the classes separate, large weights and small penalties would feed each other without end."""
_PRODUCTS = None
"""Stands for the products among the names of columns."""


def choose_basis(rows: TrainingRows, context: Context, before: Card | None) -> Basis:
    """A basis on the sample of all cases. Of too many numeric columns, it keeps the most telling."""
    sample, most = context.sample, constants.MOST_COLUMNS
    if len(sample.schema.numeric) > most:
        names = np.array(list(sample.schema.numeric))
        kept = names[np.argsort(-_association(rows[thinned(rows, 4096)], sample), kind="stable")[:most]]
        sample = sample.select(sample.schema.only([PRIOR, *kept.tolist(), *sample.schema.textual]))
    return Basis.of(sample, {name: 1 / penalty for name, penalty in _penalties(before).items() if name})


def faded(rows: TrainingRows, shifts: tuple[Shift, ...]) -> Floats:
    """The rows' weights, less where a segment was not as it is now: more than its level may have differed."""
    weight = rows.weight
    for shift in shifts:
        outdated = (shift.on_at(rows.position) != shift.on) & shift.segment.holds(rows.cases)
        weight = weight / (1 + constants.FADE * shift.size**2 * outdated)
    return weight


def fit_weights(
    layout: Layout, rows: TrainingRows, context: Context, before: Card | None, start: Floats, *, trees: bool
) -> Card:
    """The card that fits `rows`. `start` is a guess at their logits, and `before` one at the penalties."""
    chunks, target, weight, start = _regression(rows, layout, context, before, start)
    offset = context.typical_threshold
    penalty, adapt = _first_penalty(layout, before), partial(_adapted, layout.basis)
    posterior, penalty, fitted = laplace.fit(
        chunks, target, weight, offset=rows.cases.prior_or(offset), start=start, penalty=penalty, adapt=adapt
    )

    sizes, errors = posterior.weights[layout.changes], np.sqrt(posterior.covariance.diagonal()[layout.changes])
    shifts = tuple(replace(shift, size=float(size)) for shift, size in zip(layout.shifts, sizes, strict=True))
    card = Card(Layout(layout.basis, shifts), offset, posterior, penalty, effects=posterior.weights)
    borne_out = tuple(s for s, error in zip(shifts, errors, strict=True) if abs(s.size) >= constants.LEAST_Z * error)
    if borne_out != shifts:
        return fit_weights(Layout(layout.basis, borne_out), rows, context, card, fitted[: len(rows)], trees=trees)
    if not trees or len(rows) < constants.TREES_FROM:
        return card

    # The trees learn from leave-one-out logits. The fitted ones are too good, and would hide what is left.
    pull = weight * np.concatenate([posterior.variance(terms) for _, terms in chunks()])
    held_out = fitted - pull * (target - expit(fitted)) / np.maximum(1 - pull * laplace.curvature(fitted), 0.1)
    cells = card.tree_cells(rows.cases, card.read_all(rows).bins)
    return replace(card, trees=Trees.grow(cells, rows.target, weight[: len(rows)], held_out[: len(rows)], context.rng))


def refit_weights(card: Card, rows: TrainingRows, context: Context) -> Card:
    """`card` with only its weights fitted anew."""
    chunks, target, weight, start = _regression(rows, card.layout, context, card, card.read_all(rows).linear)
    posterior, _, _ = laplace.fit(
        chunks, target, weight, offset=rows.cases.prior_or(card.offset), start=start, penalty=card.penalty
    )
    return replace(card, posterior=posterior)


def _regression(
    rows: TrainingRows, layout: Layout, context: Context, before: Card | None, start: Floats
) -> tuple[laplace.Chunks, Floats, Floats, Floats]:
    """The terms, targets, weights and guessed logits of the labels, followed by the old lender's rejections.

    Those are weak soft labels below the break-even. They count as of now, since they are no evidence of how a
    segment did in the past. A prior already says what the old lender thought, so with one they are left out.
    """
    cases = context.rejected[thinned(context.rejected, _MOST_REJECTED) if rows.cases.prior is None else slice(0)]
    each = min(constants.REJECTED_EACH, constants.REJECTED_LABELS / max(len(cases), 1))
    doubt = np.full(len(cases), context.typical_threshold - constants.REJECTED_GAP)
    rejected = TrainingRows(cases, expit(doubt), np.full(len(cases), each), np.full(len(cases), context.position + 1))
    guess = before.read(cases).linear if before else doubt
    target, weight = np.r_[rows.target, rejected.target], np.r_[faded(rows, layout.shifts), rejected.weight]
    return _chunks(layout, (rows, rejected)), target, weight, np.r_[start, guess]


def _chunks(layout: Layout, parts: tuple[TrainingRows, ...]) -> laplace.Chunks:
    def expand() -> Iterator[tuple[slice, Floats]]:
        done = 0
        for rows in parts:
            for span in laplace.spans(len(rows)):
                terms, _ = layout.expand(rows.cases[span], rows.position[span])
                yield slice(done, done := done + len(terms)), terms

    if sum(map(len, parts)) * len(layout) > _MOST_KEPT_CELLS:
        return expand
    kept = list(expand())
    return lambda: kept


def _association(rows: TrainingRows, sample: Cases) -> Floats:
    """How far each numeric column's being above its median goes with the outcome. Constant columns come last."""
    middle = np.sort(sample.numbers, axis=0)[(~np.isnan(sample.numbers)).sum(0) // 2, range(sample.numbers.shape[1])]
    above = rows.cases.numbers > middle
    residual = rows.target - rows.target.sum() / max(len(rows), 1)
    return np.asarray(abs(residual @ above) + (sample.numbers > middle).mean(axis=0))


def _penalties(card: Card | None) -> dict[str | None, float]:
    """Each column's penalty. A low one shows that the column matters."""
    if card is None:
        return {}
    basis = card.layout.basis
    names = [*basis.names, *[_PRODUCTS] * bool(len(basis.pairs))]
    return dict(zip(names, card.penalty[basis.starts].tolist(), strict=False))


def _trust(basis: Basis) -> float:
    return constants.PRIOR_TRUST if PRIOR in basis.names else 1


def _first_penalty(layout: Layout, before: Card | None) -> Floats:
    known = _penalties(before)
    known.setdefault(PRIOR, constants.FIRST_PENALTY)
    usual = constants.FIRST_PENALTY * _trust(layout.basis)
    by_column = np.array([known.get(name, usual) for name in (*layout.basis.names, _PRODUCTS)])
    level = constants.PRIOR_LEVEL_SD if PRIOR in layout.basis.names else constants.INTERCEPT_SD
    deviations = np.r_[level, np.tile([1, constants.SHIFT_SD], len(layout.shifts))]
    return np.concatenate([by_column[layout.basis.owners], deviations**-2])


def _adapted(basis: Basis, penalty: Floats, weights: Floats, variances: Floats) -> Floats:
    """MacKay's update: a penalty is the number of weights that the data determine, over their squared sum.

    Each column's penalty is drawn toward that of all columns, and that toward the first penalty.
    """
    determined = np.bincount(basis.owners, np.maximum(1 - penalty * variances, 0)[: len(basis)])
    size = np.bincount(basis.owners, weights[: len(basis)] ** 2)
    overall = (determined.sum() + constants.FIRST_PENALTY) / (size.sum() + 1 / _trust(basis))
    by_column = (determined + constants.COLUMN_PRIOR) / (size + constants.COLUMN_PRIOR / overall)
    by_column = np.maximum(by_column, _LEAST_PENALTY)
    return np.concatenate([by_column[basis.owners], penalty[len(basis) :]])
