"""The paragraph that describes a backtest's table, gains and losses, and replay."""

from datetime import timedelta

import numpy as np

from onesided.history.stakes import stakes_of
from onesided.history.table import Labelled
from onesided.options.groups import ReplayOptions
from onesided.policies import Policy
from onesided.report import text
from onesided.studies.stream import Stream

_DAY = timedelta(days=1)


def setting(name: str, reading: str, table: Labelled, stream: Stream, policy: Policy, replay: ReplayOptions) -> str:
    first = f"Backtest of {name!r}: {table.finished.sum():,} rows with an outcome, where {reading}."
    return " ".join([first, *_money(table, policy), _order(table, stream, replay), *_outcomes(policy, replay)])


def _money(table: Labelled, policy: Policy) -> list[str]:
    stakes = stakes_of(table)
    low, high = (text.share(stakes[f"{end}_break_even"]) for end in ("lowest", "highest"))
    sentences = [
        f"{_stakes(policy)}, so accepting pays from a P(good) of {low if low == high else f'{low} to {high}'}."
    ]
    if table.profit is not None:
        shown = {key: text.amount(value, abs(value or 0)) for key, value in stakes.items()}
        source = "stated" if policy.interest is None else "expected"
        sentences.append(
            "On average a good case earned {realised_gain} ({by}: {stated_gain}), and a bad one lost "
            "{realised_loss} ({by}: {stated_loss}).".format(by=source, **shown)
        )
    if policy.trial_amount is not None:
        sentences.append(
            f"A trial is offered {policy.trial_amount}, and its profit is scaled to that. This assumes that the "
            "smaller amount would have been taken up, and would have ended as the real one did."
        )
    return sentences


def _stakes(policy: Policy) -> str:
    if policy.interest is not None:
        funds = f"{100 * (policy.cost_of_funds or 0):g}%"
        return f"Each loan is valued by its own terms, at present value with a cost of funds of {funds} a year"
    gain, loss = (repr(m) if isinstance(m, str) else f"{m:,.10g}" for m in (policy.gain, policy.loss))
    return f"Gain {gain}, loss {loss}"


def _order(table: Labelled, stream: Stream, replay: ReplayOptions) -> str:
    start = "With no history, all"
    if len(stream.past):
        still_open = (stream.due[stream.past] >= 0).sum()
        unfinished = f" ({still_open:,} still open at its end)" if still_open else ""
        start = f"{len(stream.past):,} rows are the history{unfinished}, and {len(stream.arriving):,}"
    if table.date is None:
        return f"{start} arrive in random order, in batches of {replay.batch:,}."
    first, last = (np.datetime64(int(day), "D") for day in table.date[stream.arriving[[0, -1]]])
    return f"{start} arrive by date, from {first} to {last}, in random order within a date."


def _outcomes(policy: Policy, replay: ReplayOptions) -> list[str]:
    if replay.outcome_date:
        wait = f"on their {replay.outcome_date!r}"
    elif isinstance(replay.delay, timedelta):
        wait = f"after {replay.delay / _DAY:,.0f} days"
    else:
        wait = (
            f"after {replay.delay:,} more cases" if replay.delay else f"after each {'date' if replay.date else 'batch'}"
        )
    sentences = [f"Outcomes of accepted cases come {wait}."]
    maturity = policy.maturity or policy.good_after
    if maturity:
        shown = repr(maturity) if isinstance(maturity, str) else f"{maturity / _DAY:,.0f} days"
        sentences.append(f"Open cases count by their age, with a maturity of {shown}.")
    if policy.good_after:
        sentences.append(f"One still silent after {policy.good_after / _DAY:,.0f} days is presumed good.")
    return sentences
