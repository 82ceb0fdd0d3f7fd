"""The accepts beyond today's rule: what they cost and earn."""

from collections.abc import Iterator

from onesided.data.formulas import parse
from onesided.metrics.book import Book
from onesided.metrics.outcomes import Row, outcomes, share
from onesided.metrics.segments import by_size


def by_segment(book: Book) -> Iterator[Row]:
    """Yield the explored accepts' results, by the conditions of today's rule that they failed."""
    for name in by_size(book.segments[book.explored]):
        rows = book.explored & (book.segments == name)
        weight = book.weight * rows
        figures = outcomes(book, rows)
        yield {
            "segment": name,
            "explored": figures.pop("cases"),
            "sure": book.count(rows & book.sure),
            **figures,
            "break_even_bad_rate": share(weight @ book.gain, weight @ (book.gain + book.loss)),
            "lost_on_bad": float(-weight[book.bad] @ book.profit[book.bad]),
            "open_loss": float(weight[book.open] @ book.loss[book.open]),
        }


def by_route(book: Book) -> Iterator[Row]:
    """Yield all accepts beyond today's rule, by how they came about. The budget caps only the explored ones."""
    beyond = book.explored
    if book.rule and book.by_rule is not None:
        only_referred = book.referred & (parse(book.rule).holds(book.cases) == 1)  # A hard rule sent it for review.
        beyond = beyond | (book.accept & ~book.by_rule & ~only_referred)
    routes = {
        "explored as a trial": book.explored & ~book.sure,
        "explored, with the model sure": book.explored,
        "referral": book.referred,
        "override": book.overridden,
        "decided elsewhere": beyond,
    }
    left = beyond & book.followed
    for route, members in routes.items():
        rows = left & members
        left = left & ~members
        if rows.any():
            yield {
                "route": route,
                "capped": bool(book.explored[rows].all()),
                "amount": float(book.weight[rows] @ book.amount[rows]),
                "open_amount": float((book.weight * book.open)[rows] @ book.amount[rows]),
                **outcomes(book, rows),
            }
