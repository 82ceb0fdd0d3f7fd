"""What happens when one segment turns bad for a while, or for good, and outcomes come late.

    python benchmarks/attacks.py [--seeds 2] [--policy greedy] [TRAP ...]

Every book is simulated, so the true risks are known. docs/benchmarks.md has the results.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import joblib
import numpy as np
import polars as pl

import onesided
from onesided.policies import BUILT_IN
from onesided.report import text
from onesided.utils.arrays import expit

START = np.datetime64("2020-01-01")


def chargeback_delays(rng, count):
    return np.clip(5 + rng.gamma(2, 12, count), 5, 119).astype(int)


@dataclass(frozen=True)
class Trap:
    """A book with a segment that turns bad. Times are in days since the policy took over.

    Attributes:
        wait: The longest wait for an outcome. If it is 0, outcomes come at once, and nothing has a date.
        only_bad: Whether good outcomes are never reported.
        usual, attacked: The logit of a typical case's being bad, and the segment's bad rate during the attack.
        every: The days between two loads of outcomes.
        warned: The share of the bad cases that get an early warning within two days.
    """

    segment: pl.Expr
    history: int = 150
    live: int = 200
    attack: tuple[int, float] = (10, 40)
    daily: int = 160
    wait: int = 120
    only_bad: bool = True
    delays: Callable = chargeback_delays
    usual: float = -5.0
    attacked: float = 0.4
    loss: float = 25
    every: int = 4
    warned: float = 0.0

    def book(self, seed):
        rng, count = np.random.default_rng(seed), self.daily * (self.history + self.live)
        shops = np.where(rng.random(count) < 0.06, 0, rng.integers(1, 120, count))
        book = pl.DataFrame(
            {
                "id": np.arange(count),
                "day": np.arange(count) // self.daily - self.history,
                "score": rng.normal(size=count),
                "amount": rng.lognormal(4, 1, count).round(2),
                "shop": [f"s{number}" for number in shops],
                "draw": rng.random(count),
                "delay": self.delays(rng, count) if self.wait else 0,
            }
        )
        book = book.with_columns(hit=self.segment, usual=expit(self.usual + book["score"].to_numpy()))
        attacked = pl.col("hit") & pl.col("day").is_between(*self.attack, "left")
        book = book.with_columns(risk=pl.when(attacked).then(self.attacked).otherwise("usual"))
        bad = (book["draw"] < book["risk"]).to_numpy()
        warned = rng.random(count) < np.where(bad, self.warned, self.warned / 300)
        ended = pl.col("day") + pl.when("bad").then("delay").otherwise(10**6 if self.only_bad else self.wait)
        return book.with_columns(bad=bad, warned=warned).with_columns(ended=ended)

    def fitted(self, book, make=onesided.FastPLOT, **options):
        """A policy that has been given the history."""
        past = book.filter(pl.col("day") < 0)
        done, waiting = past.filter(pl.col("ended") < 0), past.filter(pl.col("ended") >= 0)
        if not self.wait:
            return make(loss=self.loss, **options).fit(cases_of(past), ~past["bad"])
        flagged = past.filter("warned", pl.col("day") < -2)
        signals = {"signals": flagged["warned"].to_frame(), "signal_ids": flagged["id"]} if self.warned else {}
        return make(loss=self.loss, **{"good_after" if self.only_bad else "maturity": f"{self.wait}d"}, **options).fit(
            cases_of(done),
            ~done["bad"],
            ids=done["id"],
            at=dates(done["day"]),
            known_at=dates(done["ended"]),
            pending=cases_of(waiting),
            pending_ids=waiting["id"],
            pending_at=dates(waiting["day"]),
            **(signals | {"signal_at": dates(flagged["day"] + 2)} if signals else {}),
        )

    def replay(self, policy, book):
        """Decide each period's cases, then load its outcomes. Returns the live cases with `accept` and `estimate`."""
        accept, estimate = (book["day"] < 0).to_numpy().copy(), np.zeros(len(book))
        for first in range(0, self.live, self.every):
            last = first + self.every - 1
            new = book.filter(pl.col("day").is_between(first, last))
            decided = policy.decide(cases_of(new), ids=new["id"], at=dates(new["day"]) if self.wait else None)
            accept[new["id"]], estimate[new["id"]] = decided.accept, 1 - decided.p_good
            today, taken = dates(last) if self.wait else None, book.filter(accept)
            if self.warned:
                flagged = taken.filter("warned", (pl.col("day") + 2).is_between(first, last))
                policy.signal(flagged["id"], flagged["warned"].to_frame(), at=dates(flagged["day"] + 2))
            due = taken.filter(pl.col("ended").is_between(first, last))
            policy.observe(due["id"], ~due["bad"], at=today)
        return book.with_columns(accept=accept, estimate=estimate).filter(pl.col("day") >= 0)

    def run(self, seed, make=onesided.FastPLOT):
        book = self.book(seed)
        return self.replay(self.fitted(book, make, seed=seed), book)


def cases_of(book):
    return book.select("score", "amount", "shop")


def dates(days):
    return START + np.asarray(days)


def default_delays(rng, count):
    return (30 + 330 * rng.beta(1.5, 3, count)).astype(int)


SHOP = Trap(pl.col("shop") == "s0")
LOANS = replace(
    SHOP,
    history=720,
    live=1440,
    attack=(60, 240),
    daily=24,
    wait=360,
    only_bad=False,
    delays=default_delays,
    usual=-3.2,
    attacked=0.5,
    loss=5,
    every=30,
)
TRAPS = {
    "a shop": SHOP,
    "a shop, with early warnings": replace(SHOP, warned=0.8),
    "a shop, outcomes at once": replace(SHOP, wait=0, only_bad=False, every=1),
    "a small shop": replace(SHOP, segment=pl.col("shop") == "s7"),
    "a shop, since before the history": replace(SHOP, attack=(-999, 0)),
    "a band of amounts": replace(SHOP, segment=pl.col("amount").is_between(90, 115)),
    "the largest amounts": replace(SHOP, segment=pl.col("amount") > 300),
    "loans of a year, a broker": LOANS,
    "loans of a year, the largest": replace(LOANS, segment=pl.col("amount") > 180),
}


def means(book, period, column):
    return book.group_by(period.alias("period")).agg(pl.col(column).mean())[column]


def figures(trap, seed, make):
    """The columns of the table, as shares."""
    lasting, ended = replace(trap, attack=(trap.attack[0], np.inf)).run(seed, make), trap.run(seed, make)
    hit, late = pl.col("hit"), pl.col("day") >= trap.live * 0.7
    soon = (pl.col("day") - max(trap.attack[0], 0)).is_between(trap.live * 0.15, trap.live * 0.3)
    spell = pl.col("day") // (trap.live // 10)
    pays = pl.col("usual") < 1 / (1 + trap.loss)
    return [
        lasting.filter(hit, soon)["accept"].mean(),
        lasting.filter(hit, late)["accept"].mean(),
        means(lasting.filter(hit), spell, "estimate").max() / trap.attacked,
        1 - ended.filter(hit, late, pays)["accept"].mean(),
        1 - min(means(book.filter(~hit, pays), spell, "accept").min() for book in (lasting, ended)),
    ]


def quietly(trap, seed, make):
    with warnings.catch_warnings(action="ignore", category=onesided.Notice):
        return figures(trap, seed, make)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("traps", nargs="*", metavar="TRAP", default=list(TRAPS))
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--policy", default="fast-plot", choices=["fast-plot", "greedy"])
    arguments = parser.parse_args()
    seeds, make = range(arguments.seeds), BUILT_IN[arguments.policy]
    runs = (joblib.delayed(quietly)(TRAPS[name], seed, make) for name in arguments.traps for seed in seeds)
    found = np.reshape(joblib.Parallel(-1)(runs), (len(arguments.traps), len(seeds), -1)).mean(axis=1)
    header = ["Accepted\nsoon", "Accepted\nlater", "Top estimate\nover truth", "Still\ndeclined", "Others\ndeclined"]
    rows = [[name, *(f"{share:.0%}" for share in row)] for name, row in zip(arguments.traps, found, strict=True)]
    print(text.table(["Trap", *header], rows))


if __name__ == "__main__":
    main()
