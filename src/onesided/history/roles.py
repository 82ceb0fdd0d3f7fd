"""What each column of a labelled table is for, so that none reaches a decision before it was known."""

from collections.abc import Sequence
from typing import NamedTuple

from onesided.data.selection import ColumnSelection, columns_of
from onesided.io.parsing.labels import find
from onesided.options.groups import ColumnOptions, ProfitOptions, ReplayOptions, TargetOptions
from onesided.policies import Policy
from onesided.utils.errors import InputError, listed


class Roles(NamedTuple):
    """Column names by role: `used` by the policy, needed for the `results`, or `too_late` (used only by the profit)."""

    columns: ColumnSelection
    used: set[str]
    results: set[str]
    too_late: list[str]
    id: str | None


def roles_of(
    names: Sequence[str],
    outcome: TargetOptions,
    replay: ReplayOptions,
    real: ProfitOptions,
    policy: Policy,
    weight: str | None,
) -> Roles:
    target, id, date, ended = (
        n and find(n, names) for n in (outcome.target, outcome.id, replay.date, replay.outcome_date)
    )
    weight = weight and find(weight, names)
    features = {find(name, names) for name in policy.features}
    both = features & {target, id, ended}
    if both:
        raise InputError(f"Column {listed(sorted(both))} is the target, its date or the id, so it cannot be a feature.")
    formulas = ColumnSelection(policy).formula_columns(names)
    late = formulas & {target, ended}
    if late:
        raise InputError(
            f"Amounts and rules must not use the target or its date, {listed(late)}: it is known too late."
        )

    too_late = set(columns_of(names, real.profit)) - formulas - features - {target, ended}
    hidden = {name for name in (target, id, ended, date) if name and name not in features} | too_late
    hidden |= {weight} if weight else set()  # In a table that was sampled by outcome, it gives that away.
    columns = ColumnSelection(
        policy,
        ColumnOptions(
            features=policy.features,
            drop={*policy.drop, *hidden},
            ignore=policy.ignore,
            protected=policy.protected,
            prior=policy.prior,
        ),
    )
    results = {*columns_of(names, real.profit), *filter(None, (date, ended, weight))}
    dropped = {find(name, names) for name in policy.drop}
    return Roles(columns, columns.needed(names), results, sorted(too_late - dropped), id)
