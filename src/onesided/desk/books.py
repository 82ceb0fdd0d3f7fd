"""A desk's decisions and outcomes as a `Book`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa

from onesided.data.cases import Cases
from onesided.desk.ledger import journal
from onesided.desk.recalling import accepts_among
from onesided.engine.view import PolicyView
from onesided.io.parsing.columns import as_floats
from onesided.metrics.audit import draws_by
from onesided.metrics.book import Book
from onesided.metrics.logs import in_force
from onesided.metrics.realised import Realised
from onesided.training.case_store import CaseStore
from onesided.training.payoff.offers import request_column, shares_of, with_amounts
from onesided.training.payoff.stakes import amounts_in, earned, expected_profit
from onesided.training.status import Status
from onesided.training.timing import Timing
from onesided.utils.arrays import Flags, Floats, Integers

_STATUS_AFTER = {"withdrawal": Status.WITHDRAWN, "presumed": Status.PRESUMED}


def rows_in_force(export: pl.DataFrame) -> pl.DataFrame:
    """Keep each case's last real decision, in order of time, with its estimate and with how it came about."""
    real = pl.col("kind") != "shadow"
    by_policy = pl.col("kind") == "decision"
    history = export.group_by("id").agg(
        p_good=pl.col("p_good").drop_nulls().last(),
        referred=pl.col("referred").filter(real).any(),
        first_answer=pl.col("accept").filter(by_policy).last(),
        first_chance=pl.col("p_accept").filter(by_policy).last(),
        trial_amount=pl.col("trial_amount").filter(by_policy).last(),
        entry=pl.col("entry").filter(real).first(),
        sure=(pl.col("settled_by") == "model").filter(by_policy).last().fill_null(False),
    )
    rows = (
        in_force(export)
        .filter(pl.col("settled_by") != journal.VOID)
        .drop("p_good", "referred", "trial_amount", "entry")
    )
    rows = rows.join(history, on="id", how="left", maintain_order="left")
    overridden = (pl.col("accept") != pl.col("first_answer")).fill_null(False) & ~pl.col("referred")
    upheld = pl.col("accept") == pl.col("first_answer")
    p_accept = pl.when(upheld).then(pl.coalesce("first_chance", "p_accept")).otherwise("p_accept")
    return rows.with_columns(overridden=overridden, p_accept=p_accept).sort("at", maintain_order=True)


def columns_of(
    connection: sa.Connection, rows: pl.DataFrame, view: PolicyView, resizings: Sequence[int], evidence: Floats
) -> dict[str, Any]:
    """Work out the book's columns for these `rows_in_force`. The caller holds the desk's lock.

    Args:
        resizings: The entries of the ledger that changed the size of the trials.
        evidence: What its early signals say of each case in the store.
    """
    store = view.store
    options = view.options
    cases = journal.cases_in(rows["case"], view)
    erased = rows["erased"].to_numpy()
    accept = rows["accept"].to_numpy()
    p_good = rows["p_good"].to_numpy()
    stored = _looking_up(store, rows)

    # An accept that has left the store has the stakes of today, unless its decision shows that they were others.
    gain, loss = view.payoff.gain_and_loss(cases, strict=False)
    is_absent = accept & ~stored(np.ones(len(store), dtype=bool), False)
    is_as_today = np.isclose(expected_profit(p_good, gain, loss), rows["expected_profit"].to_numpy(), 1e-9, 0)
    fetched = accepts_among(connection, rows["id"].filter(is_absent & (erased | ~is_as_today)).to_list(), store)
    from_ledger = _looking_up(fetched, rows)
    gain = stored(store["gain"], from_ledger(fetched["gain"], gain))
    loss = stored(store["loss"], from_ledger(fetched["loss"], loss))

    status = stored(store["status"], np.where(is_absent, _reported_status(rows), Status.WITHDRAWN))
    at = as_floats(rows["at"])
    known_at = stored(store["known_at"], np.where(is_absent, as_floats(rows["known_at"]), np.nan))
    requested = rows["requested"].to_numpy()
    share = shares_of(rows["offer"].to_numpy(), requested)
    as_lent = with_amounts(cases, request_column(options, cases), np.where(share == 1, np.nan, share * requested))
    share = np.where(erased, stored(store["share"], 1.0), share)
    amount = None
    if options.amount is not None:
        kept = stored(store["lent"], from_ledger(fetched["lent"], np.nan))
        amount = np.where(np.isnan(kept), amounts_in(as_lent, "amount", options.amount, strict=False), kept)
    reported = stored(store["profit"], np.where(is_absent, as_floats(rows["profit"]), np.nan))
    worth = view.payoff.realised(as_lent, status == Status.GOOD, reported, known_at - at)
    reported = np.where(erased, reported + stored(store["revaluation"], 0.0), worth)
    profit = np.where(status == Status.PRESUMED, gain, earned(status, reported, gain, loss))
    explored = (rows["explored"].to_numpy() | stored(store["explored"], False)) & accept

    matches = view.guards.rules.match(cases)
    by_rule = view.guards.incumbent_accepts(cases)
    if by_rule is not None:
        by_rule = (by_rule | matches.accept) & ~matches.reject
        # An erased case cannot be put to the rule, but an accept that was not explored had passed it.
        by_rule = np.where(erased, accept & ~explored, by_rule)

    estimate = p_good.copy()
    unscored = np.isnan(p_good)
    if unscored.any():  # They were recorded, and not decided.
        estimate[unscored] = view.p_good(cases[unscored])

    columns = {
        "cases": cases,
        "accept": accept,
        "status": status,
        "p_good": p_good,
        "estimate": estimate,
        "gain": gain,
        "loss": loss,
        "amount": amount,
        "share": share,
        "trial_share": shares_of(rows["trial_amount"].to_numpy(), requested),
        "stage": np.searchsorted(resizings, rows["entry"].to_numpy()),
        "profit": np.where((status == Status.PENDING) | (status == Status.WITHDRAWN), np.nan, profit),
        "at": at,
        "known_at": known_at,
        "left_out_since": stored(store["heard_until"], np.nan),
        "maturity": stored(_maturities(view, slice(None)), _absent_maturities(view, cases, is_absent)),
        "evidence": stored(evidence, 1.0),
        "explored": explored,
        "sure": explored & rows["sure"].to_numpy(),
        "referred": rows["referred"].to_numpy(),
        "overridden": rows["overridden"].to_numpy(),
        "p_accept": rows["p_accept"].to_numpy(),
        "by_rule": by_rule,
        "barred": matches.reject,
        "erased": erased,
    }
    return {name: values for name, values in columns.items() if values is not None}


def of_columns(parts: Sequence[Mapping[str, Any]], view: PolicyView, timing: Timing | None) -> Book:
    """Put the parts of a desk's book together, in order of time.

    `timing` is the policy's, since its history shows how soon outcomes come where the desk's own young cases cannot.
    """
    store = view.store
    order = np.concatenate([part["at"] for part in parts]).argsort(kind="stable")
    cases = Cases.stack([part["cases"] for part in parts])[order]
    columns = {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0].keys() - {"cases"}}
    return Book.of(
        cases,
        view.features_of(cases),
        **columns,
        draw=draws_by(cases, view.options.audit_by),
        now=float(np.fmin(store.reported_at, view.time)),
        rule=view.options.incumbent,
        payoff=view.payoff,
        realised=Realised.of(*(store[name] for name in ("status", "decided_at", "known_at", "gain", "loss", "profit"))),
        known_timing=timing,
    )


def _looking_up(store: CaseStore, rows: pl.DataFrame) -> Callable[[Any, Any], Any]:
    """Return a function that gives each row its value of a fact about the store's cases, or else another value."""
    place = np.array([store.row_of.get(id, -1) for id in rows["id"].to_list()], dtype=np.intp)
    return lambda values, otherwise: np.where(place >= 0, np.append(values, False)[place], otherwise)


def _reported_status(rows: pl.DataFrame) -> Integers:
    silent = pl.col("report").replace_strict(_STATUS_AFTER, default=Status.PENDING, return_dtype=pl.Int8)
    return rows.select(pl.col("good").cast(pl.Int8).fill_null(silent)).to_series().to_numpy()


def _absent_maturities(view: PolicyView, cases: Cases, is_absent: Flags) -> Floats:
    maturity = np.full(len(cases), np.inf)
    if is_absent.any():
        own = view.maturities(cases[is_absent])
        maturity[is_absent] = (view.maturity or np.inf) if own is None else own
    return maturity


def of_accepts(view: PolicyView, rows: Integers, p_good: Floats) -> Book:
    """Build a book of some of the store's rows, for judging the estimates `p_good`. This is quick, and has no money."""
    store = view.store
    cases = store.cases[rows]
    return Book.of(
        cases,
        view.features_of(cases),
        accept=np.ones(len(rows), dtype=bool),
        status=store["status"][rows],
        p_good=p_good,
        gain=store["gain"][rows],
        loss=store["loss"][rows],
        profit=np.full(len(rows), np.nan),
        at=store["decided_at"][rows],
        known_at=store["known_at"][rows],
        left_out_since=store["heard_until"][rows],
        maturity=_maturities(view, rows),
        weight=store["weight"][rows],
        now=float(np.fmin(store.reported_at, view.time)),
        known_timing=view.timing,
    )


def _maturities(view: PolicyView, rows: Integers | slice) -> Floats:
    own = view.store["maturity"][rows]
    return np.where(np.isnan(own), np.nan_to_num(view.maturity) or np.inf, own)
