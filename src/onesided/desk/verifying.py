"""Checks that the ledger's events, its snapshot and its rows agree."""

import re
from collections.abc import Container, Mapping
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa

import onesided
from onesided.desk.auditing import frame_of, latest_reports, totals
from onesided.desk.ledger import chain, entries, journal
from onesided.desk.ledger.entries import Head
from onesided.desk.ledger.schema import DECISIONS, ENTRIES, REPORTS, VERSIONS
from onesided.desk.replica import Replica
from onesided.metrics.logs import latest
from onesided.models.capabilities import has_scorecard
from onesided.training.registry import version_of
from onesided.training.status import Status
from onesided.utils.errors import InputError

_ENTRIES_AT_ONCE = 100


def discrepancies(connection: sa.Connection, model: Any, kept: str | None, *, sqlite: bool) -> list[str]:
    """List what is amiss. `kept` is a digest that the chain had as its head at some earlier time."""
    found: list[str] = []
    if sqlite and (health := connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar()) != "ok":
        found.append(f"SQLite finds the file damaged: {health}")
    head = entries.head(connection)
    last = head.entry
    if kept and not re.fullmatch(f"[0-9a-f]{{{len(head.digest)}}}", kept := kept.strip().lower()):
        raise InputError(f"A head has {len(head.digest)} hexadecimal digits, unlike {kept!r}. Give the whole of it.")
    if kept and not connection.scalar(sa.select(ENTRIES.c.number).where(ENTRIES.c.digest == kept)):
        found.append(f"No entry has the digest {kept}. The ledger has been rewritten or cut short, or is another one.")
    found += _changed_contents(connection, head)
    try:
        rebuilt = Replica.rebuilt(connection, last, model)
    except InputError as error:
        return [*found, str(error)]
    store = rebuilt.view.store
    try:
        restored = Replica.from_snapshot(connection, last, model)
        if not (_replicas_agree(rebuilt, restored) and _scores_as_stored(connection, restored)):
            found.append("The snapshot disagrees with the ledger. Delete the rows of the table snapshot to rebuild it.")
    except InputError as error:
        found.append(f"{error} It is rebuilt from the ledger when the desk is next used.")

    real = sa.select(*DECISIONS.c["id", "accept"]).where(DECISIONS.c.kind != "shadow")
    decided = latest(frame_of(connection, real.order_by(DECISIONS.c.entry, DECISIONS.c.place)))
    held = dict(zip(store["key"], store["status"], strict=True))
    wrong = [
        id
        for id, accept in decided.iter_rows()
        if (id not in held if accept else held.get(id, Status.WITHDRAWN) != Status.WITHDRAWN)
    ]
    for id, good in latest_reports(connection).select("id", "good").iter_rows():
        wrong += [id] * (good != {Status.GOOD: True, Status.BAD: False}.get(held.get(id, Status.WITHDRAWN)))
    wrong = list(dict.fromkeys([*wrong, *_mismatched_decisions(connection, last)]))
    if wrong:
        found.append(f"The rows on {len(wrong):,} cases, such as {wrong[0]!r}, disagree with the ledger's events.")
    if any(head.counts.get(name, 0) != count for name, count in totals(connection).items()):
        found.append("The totals in the table head disagree with the decisions.")
    return found + _broken_links(connection, head)


def _changed_contents(connection: sa.Connection, head: Head) -> list[str]:
    """Check each entry's events and models against their digest."""
    sealed = connection.execute(sa.select(*ENTRIES.c["number", "contents"]).order_by(ENTRIES.c.number)).all()
    with_models = set(connection.scalars(sa.select(VERSIONS.c.entry)))
    rewritten = entries.contents_now(connection)
    changed = []
    for start in range(0, len(sealed), _ENTRIES_AT_ONCE):
        expected = {
            number: rewritten.get(number, digest) for number, digest in sealed[start : start + _ENTRIES_AT_ONCE]
        }
        archives = connection.execute(sa.select(*ENTRIES.c["number", "events"]).where(ENTRIES.c.number.in_(expected)))
        for number, events in archives.all():
            digest = entries.contents_of(connection, number) if number in with_models else chain.contents([events])
            changed += [number] * (digest != expected[number])
    changed += with_models - {number for number, _ in sealed}

    last_unsealed, their_contents = head.settings.get("unsealed", (0, None))
    earlier = chain.contents((digest or "").encode() for _, digest in sealed[:last_unsealed])
    if not changed and last_unsealed and earlier != their_contents:
        return [f"The events or models of an entry up to entry {last_unsealed} have been changed."]
    what = f"The events or models of {len(changed):,} entries, such as entry {min(changed, default=0)}"
    return [f"{what}, have been changed."] if changed else []


def _scores_as_stored(connection: sa.Connection, replica: Replica) -> bool:
    """Whether an active scorecard is the version that the ledger has under its number, in whichever release."""
    view = replica.view
    active = view.version
    if not (active and has_scorecard(active.model)):
        return True
    stored = version_of(active.number, partial(entries.record, connection), view.unfitted)
    cases = view.store.sample.cases(active.features)
    return bool(np.allclose(active.logit(cases), stored.logit(cases), atol=0.01))


def _broken_links(connection: sa.Connection, head: Head) -> list[str]:
    """Work out every digest again. Each entry is checked against the stored one before it, so each fault shows."""
    erasures = connection.scalars(sa.select(ENTRIES.c.number).where(ENTRIES.c.kind == "erase")).all()
    erased = {id for number in erasures for id in entries.events_of(connection, number)[0].ids}
    before = ""
    broken = []
    cases = []

    def by_entry(table: sa.Table, start: int, order: str) -> dict[int, list[Any]]:
        wanted = sa.select(*(c for c in table.c if c is not VERSIONS.c.model))
        wanted = wanted.where(table.c.entry.between(start, start + _ENTRIES_AT_ONCE - 1))
        rows = connection.execute(wanted.order_by(table.c.entry, table.c[order])).mappings()
        return {number: list(each) for number, each in groupby(rows, lambda row: row["entry"])}

    for start in range(1, head.entry + 1, _ENTRIES_AT_ONCE):
        tables = (
            by_entry(DECISIONS, start, "place"),
            by_entry(REPORTS, start, "place"),
            by_entry(VERSIONS, start, "version"),
        )
        wanted = sa.select(*ENTRIES.c["number", "kind", "written_at", "note", "digest", "contents"]).order_by(
            ENTRIES.c.number
        )
        for entry in connection.execute(
            wanted.where(ENTRIES.c.number.between(start, start + _ENTRIES_AT_ONCE - 1))
        ).mappings():
            decisions, reports, versions = (table.get(entry["number"], []) for table in tables)
            covered = chain.start_of(entry["number"], before, entry["contents"] or "", head.settings)
            broken += [entry["number"]] * (chain.link(covered, entry, decisions, reports, versions) != entry["digest"])
            cases += [row["id"] for row in decisions if not _is_intact(row, erased)]
            before = entry["digest"] or ""
    beyond = any(
        connection.scalar(sa.select(t.c.entry).where(~t.c.entry.between(1, head.entry)).limit(1)) is not None
        for t in (DECISIONS, REPORTS)
    )
    found = ["The table head disagrees with the last entry."] * (before != head.digest or beyond)
    found += [f"The rows of {len(broken):,} entries, such as entry {broken[0]}, have been changed."] if broken else []
    return found + (
        [f"The cells or reasons of {len(cases):,} cases, such as {cases[0]!r}, have been changed."] if cases else []
    )


def _is_intact(row: Mapping[Any, Any], erased: Container[str]) -> bool:
    if journal.is_erased(row):
        return row["id"] in erased and all(row[name] == value for name, value in journal.ERASED.items())
    return bool(chain.personal_digest(row, row["salt"] or "") == row["digest"])


def _mismatched_decisions(connection: sa.Connection, last: int) -> list[str]:
    """List the ids of decisions whose row is missing, or differs from the entry's events."""
    query = sa.select(*DECISIONS.c["entry", "id", "accept", "p_good", "explored", "settled_by", "p_accept", "at"])
    rows = frame_of(connection, query.where(DECISIONS.c.kind == "decision"))
    told = [
        events[-1].decisions.to_frame().with_columns(entry=entry.number, at=events[-1].batch.at).fill_nan(None)
        for entry, events in entries.entries(connection, 1, last)
        if entry.kind == "decision"
    ]
    both = pl.concat([rows, *(frame.select(rows.columns).cast(rows.schema) for frame in told)])
    return both.filter(both.is_unique())["id"].to_list()


def _replicas_agree(first: Replica, second: Replica) -> bool:
    """Compare two replicas. Facts must be equal; models may differ by the rounding of different machines."""
    ours = first.view
    facts = [
        entries.checksums((view.store.facts, view.store.cases.numbers, view.account, view.store.decided, view.events))
        for view in (ours, second.view)
    ]
    if facts[0] != facts[1] or repr(first.policy) != repr(second.policy):
        return False
    if ours.store.schema is None or second.release != onesided.__version__:  # Releases may update models differently.
        return True
    cases = ours.store.sample.cases(ours.store.schema).without_prior()
    return bool(np.allclose(first.policy.predict_proba(cases), second.policy.predict_proba(cases), atol=1e-3))
