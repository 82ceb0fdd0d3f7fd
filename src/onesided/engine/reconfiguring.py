"""Changing the options of a policy that is in use."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from onesided.data.cases import PRIOR, Cases, Schema
from onesided.data.loan_terms import rates_in, refuse_years
from onesided.data.sample import Sample
from onesided.data.selection import columns_of
from onesided.engine.events import Event, Reconfigured, ReservesReleased, ReservesRestored
from onesided.engine.outcomes import account_after
from onesided.engine.planner import Planner
from onesided.engine.reserving import reserve_factor
from onesided.io.parsing.labels import find, fold, respelled
from onesided.options import groups
from onesided.options.declare import option_names
from onesided.training.case_store import MAX_TYPICAL_THRESHOLD
from onesided.training.coverage import Coverage
from onesided.training.payoff import PAYOFF_OPTIONS, Loans, Payoff
from onesided.training.payoff.offers import trial_amounts
from onesided.training.status import Status, StatusChange
from onesided.training.version import SETTINGS
from onesided.utils.arrays import Floats
from onesided.utils.errors import InputError, listed, notify

CHANGEABLE = tuple(name for name in option_names(groups.PolicyOptions) if name != "prior")
_COLUMN_OPTIONS = (*option_names(groups.FeatureOptions), "protected")


def added_to(options: groups.PolicyOptions, values: Mapping[str, Any]) -> dict[str, Any]:
    """Merge changes into the options that are collections, and return the whole new value of each option in `values`.

    Named entries, such as rules, are merged by name, and `{name: None}` removes one. Protected columns are added to the
    present ones. None in place of the whole collection clears it.
    """
    values = dict(values)
    for name in values.keys() & {*groups.BY_NAME}:
        given = values[name]
        kept = dict(getattr(options, name))
        if given is None:
            values[name] = {}
            continue
        if isinstance(given, Mapping):
            for key, value in given.items():
                if value is None:
                    del kept[find(key, kept, f"entry of {name} named")]
            given = {key: value for key, value in given.items() if value is not None}
        added = getattr(groups.PolicyOptions(**{name: given}), name)
        if kept and not (added or values[name]):
            raise InputError(f"An empty {name} adds nothing. To remove one, give its name with None; for all, None.")
        values[name] = kept | dict(zip(respelled(added, kept), added.values(), strict=True))
    if "protected" in values:
        added = groups.PolicyOptions(protected=values["protected"] or ()).protected
        kept_columns = () if values["protected"] is None else options.protected
        values["protected"] = tuple(dict.fromkeys((*kept_columns, *added)))
    return values


def plan_options(old: Planner, new: Planner, values: Mapping[str, Any]) -> tuple[list[Event], bool]:
    """Check the options of `new`, an unused planner, against the cases of `old`.

    Returns the events that go with the change, and whether it calls for a new version.
    """
    store = old.store
    account = old.state.account
    schema = old.store.schema
    changed = {name for name, value in values.items() if value != getattr(old.options, name)}
    events: list[Event] = []
    active = old.state.version
    if active and new.options.approval and "protected" in changed:
        protected = new.columns.protected_among(active.features)
        if protected:
            raise InputError(
                f"Version {active.number} reads {listed(protected)}, and under approval it would go on deciding. First "
                "drop that column, and promote the version which that trains. Then make the column protected."
            )
    if "approval" in changed and old.options.approval and old.state.version is not old.state.learner:
        notify("no-approval", "Without approval, the next update takes over, with the options as they now stand.")
    if schema:
        schema = _widened(schema, new)
        # The calls below whose results are unused raise an error if an option does not suit the columns.
        for name in {*new.options.drop} - {*old.options.drop}:
            find(name, schema.names)
        new.columns.formula_columns(schema.names)
        if "reason_codes" in changed:
            new.columns.check_reason_codes(schema.names)
        features = new.columns.features(schema)
        sample = store.sample.cases(schema)
        if not features.names:
            raise InputError("That would leave the model no column to learn from.")
        if features != old.columns.features(schema) and not changed & {*_COLUMN_OPTIONS}:
            raise InputError("audit_by would change which columns the model sees. Change drop or features with it.")
        new.constraints(schema)
        new.guards.rules.match(sample)
        new.guards.incumbent_accepts(sample)
        trial_amounts(sample, new.options, strict=False)

    affects_model = bool(changed & {*SETTINGS, *_COLUMN_OPTIONS})
    if affects_model:
        thresholds = store.thresholds
        if schema and changed & {*PAYOFF_OPTIONS} and len(sample):
            payoff = new.reader.payoff(None, store.formats)
            _check_units(payoff, sample)
            sample_thresholds = payoff.thresholds(sample, strict=False)
            mean = float(sample_thresholds.clip(-MAX_TYPICAL_THRESHOLD, MAX_TYPICAL_THRESHOLD).mean())
            _, count = thresholds  # The store keeps their sum and their number.
            thresholds = (mean * count, count)
        events.append(Reconfigured(schema, thresholds, _maturities(old, new, schema), bool(new.trainer.maturity)))

    if changed & {"good_after", "late_reports"}:
        reopened, restored = new.presumptions.no_longer_holding(store, [], store.reported_at)
        presumed, released = new.presumptions.falling_due(store, reopened, Coverage(store.reported_at))
        following: list[StatusChange | ReservesRestored | ReservesReleased] = [
            *reopened,
            *presumed,
            *restored,
            *released,
        ]
        account = account_after(account, store, following, old.state.time, old.state.time, old.guards.budget_period)
        events += following

    factor = reserve_factor(store, [], new.options)
    if factor != account.reserve_factor:
        account = replace(account, reserve_factor=factor)
    left = new.guards.budget_left(account)
    if new.options.budget and left < min(old.guards.budget_left(account), 0):
        notify("overdrawn", f"The budget is overdrawn by {-left:,.6g}. Exploring stops until it is not.", by=-left)
    if new.guards.budget_pace != old.guards.budget_pace:  # A new pace starts with the next decision.
        account = replace(account, pace=None)
    if new.guards.budget_period != old.guards.budget_period:  # What has been lost stays lost in the first new period.
        account = replace(account.at(old.state.time, old.guards.budget_period), since=np.nan)
        account = account.at(old.state.time, new.guards.budget_period)
    if account is not old.state.account:
        events.append(account)
    return events, affects_model and bool(old.state.learner)


def _check_units(payoff: Payoff, sample: Cases) -> None:
    """Refuse an interest rate or a term in the wrong unit now, so that the next decision does not fail on it."""
    if isinstance(payoff, Loans):
        columns = columns_of(sample.names, payoff.interest, payoff.term)
        cells = sample.select(sample.schema.only(columns)).numbers
        empty = np.isnan(cells).any(axis=1)
        filled = sample[np.flatnonzero(~empty)]
        rates_in(filled, payoff.interest)
        refuse_years(filled, payoff.term, Sample())


def _widened(schema: Schema, new: Planner) -> Schema:
    """Add the columns that `features` and `protected` newly name."""
    known = set(map(fold, schema.names))
    options = new.options
    added = [name for name in dict.fromkeys((*options.features, *options.protected)) if fold(name) not in known]
    if not added:
        return schema
    if schema.from_array:
        raise InputError("A policy that reads arrays matches columns by their place, so it cannot take new ones.")
    notify("new-columns", f"The column {listed(added)} is new. It is empty for the cases so far.", columns=added)
    widened = schema.only(set(schema.names) - {PRIOR}).plus(added, "empty")
    prior = [PRIOR] if PRIOR in schema.names else []  # It stays the last column.
    return widened.plus(prior, "number")


def _maturities(old: Planner, new: Planner, schema: Schema | None) -> Floats | None:
    """Each accepted case's maturity under a formula. One for which it cannot be worked out takes the median."""
    store = old.store
    if new.trainer.maturity and np.isnan(store["decided_at"][store["status"] == Status.PENDING]).any():
        raise InputError("A maturity needs the date of every open case, and some were decided without one.")
    if not (schema and len(store)):
        return None
    return new.reader.maturities(store.cases.select(schema), store.formats, strict=False)
