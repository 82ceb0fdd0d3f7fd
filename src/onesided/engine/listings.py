"""Reports that list the cases which are still open, such as a monthly extract of the whole loan book.

An accepted case that a whole book leaves out may never have been taken up, so its silence is no sign that it is good.
It is censored at the store's `heard_until`, which is NaN for the cases that go on ageing with each report.
"""

from collections.abc import Sequence

import numpy as np

from onesided.engine.outcomes import plan_withdrawals
from onesided.training.case_store import CaseStore
from onesided.training.coverage import Listed
from onesided.training.status import Status, StatusChange
from onesided.utils.arrays import Flags, Integers
from onesided.utils.errors import InputError, notify

_MIN_SHARE_OF_ALL = 0.1
_MIN_SHARE_OF_KNOWN = 0.5
_MAX_GONE = 0.05
_FEW_GONE = 10


def plan_listing(
    store: CaseStore, listed: Integers, changes: Sequence[StatusChange], until: float, *, withdraw: bool, absent: int
) -> tuple[Listed | None, list[StatusChange]]:
    """Plan what follows from a report, as of `until`, that names the rows `listed` as still open beside its `changes`.

    A case that a whole book leaves out keeps the age that it had in the last book, or has none if it never was in one.
    With `withdraw` it is withdrawn instead. `absent` is the number of open cases that the store does not hold.
    """
    named = np.zeros(len(store), dtype=bool)
    named[listed] = True
    waiting = (store["status"] == Status.PENDING) & (store["decided_at"] <= until)
    if withdraw:  # Without dates nothing ages, but what the book leaves out can still be withdrawn.
        waiting |= (store["status"] == Status.PENDING) & np.isnan(store["decided_at"] - until)
    for change in changes:
        waiting[store.find(change.ids)] = False
    ageing = np.isnan(store["heard_until"])
    in_last_book = ageing & (store["decided_at"] <= store.book_at)
    whole = not absent and _is_whole_book(named, waiting, in_last_book)
    if withdraw and not whole:
        count = np.count_nonzero(waiting) + absent
        raise InputError(
            f"The report lists only {np.count_nonzero(named & waiting):,} of {count:,} open cases, "
            "so it does not look like the whole book, and nothing was recorded. Withdraw those cases by their ids."
        )

    in_another_part = in_last_book & (store.book_at >= until)  # One book may come as several reports of one date.
    missing = waiting & ~named & ~in_another_part & whole
    if withdraw:
        _refuse_part_of_a_book(missing & in_last_book, waiting & in_last_book)
    withdrawn = np.flatnonzero(missing & withdraw)
    stops_ageing = missing & ageing & (not withdraw)
    resumes_ageing = named & ~ageing
    rows = np.flatnonzero(stops_ageing | resumes_ageing)
    last_listed_at = np.where(in_last_book, store.book_at, -np.inf)
    heard_until = np.where(named, np.nan, last_listed_at)[rows]
    count = np.count_nonzero(~np.isnan(heard_until))
    if count:
        notify(
            "unlisted-cases",
            f"The book lists open cases, but leaves out {count:,} more that were accepted. They do not age until "
            "a book lists them. If they were never taken up, pass withdraw_missing=True (--withdraw-missing).",
            count=count,
        )
    book_at = float(np.fmax(until, store.book_at)) if whole else store.book_at
    listing = None
    if len(rows) or (whole and book_at != store.book_at):
        before = (store["heard_until"][rows], store.book_at)
        listing = Listed(store["key"][rows], heard_until, book_at, before)
    return listing, plan_withdrawals(store, withdrawn, np.full(len(withdrawn), until))


def _refuse_part_of_a_book(gone: Flags, known: Flags) -> None:
    """A loan that an earlier book listed was taken up. If many are `gone`, the rest of the book is elsewhere."""
    count = np.count_nonzero(gone)
    if count > max(_MAX_GONE * np.count_nonzero(known), _FEW_GONE):
        raise InputError(
            f"The report leaves out {count:,} open cases that the history or an earlier book listed, so it looks like "
            "one part of the book, and nothing was recorded. Load the parts without withdraw_missing "
            "(--withdraw-missing), or withdraw cases by their ids."
        )


def taken_back(store: CaseStore, listing: Listed) -> Listed:
    """The event that undoes `listing`, as far as no later report has overtaken it."""
    current = store["heard_until"][store.find(listing.ids)]
    unchanged = (current == listing.heard_until) | (np.isnan(current) & np.isnan(listing.heard_until))
    heard_until, book_at = listing.before
    if store.book_at != listing.book_at:
        book_at = store.book_at
    return Listed(listing.ids[unchanged], heard_until[unchanged], book_at, (current[unchanged], store.book_at))


def may_be_whole_book(listed: int, waiting: int) -> bool:
    return listed > 0 and listed >= _MIN_SHARE_OF_ALL * waiting


def _is_whole_book(named: Flags, waiting: Flags, in_last_book: Flags) -> bool:
    """Tell the whole book from a file on a few open cases, such as corrections or the loans that are in arrears.

    A whole book lists at least a tenth of all open cases. Of those that were in the last book it lists at least half,
    or else none at all, as when the history's loans are kept elsewhere.
    """
    listed = int(np.count_nonzero(named & waiting))
    known = np.count_nonzero(waiting & in_last_book)
    listed_again = np.count_nonzero(named & waiting & in_last_book)
    enough = may_be_whole_book(listed, int(np.count_nonzero(waiting)))
    lists_few_again = 0 < listed_again < _MIN_SHARE_OF_KNOWN * known
    return bool(enough and not lists_few_again)
