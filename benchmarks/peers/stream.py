"""One run: a history, then a stream in which only accepted cases report back."""

import time
import warnings
from collections import deque

import numpy as np
from scipy.special import logit

SITUATIONS = {
    "steady": "the history holds everyone",
    "cold": "no history",
    "banned": "the history rejected the segment",
    "cutoff": "the history holds only the best 30%, by a noisy score",
    "recovered": "half of the segment's good cases failed, in the history only",
}
BATCH = 32


def history(table, situation, rng):
    """Which cases of the first fifth were accepted, and the outcomes that all of them would have had."""
    past = 0 if situation == "cold" else len(table.good) // 5
    accepted, good, segment = np.ones(past, bool), table.good[:past], table.segment[:past]
    if situation == "banned":
        accepted = ~segment
    elif situation == "cutoff":
        score = logit(table.reference[:past])
        score = score + rng.normal(0, score.std(), past)
        accepted = score > np.quantile(score, 0.7)
    elif situation == "recovered":
        good = good & ~(segment & (rng.random(past) < 0.5))
    return accepted, good


def run(kind, setting, table, rows, situation, late, seed):
    """The percent of the reference's profit that was lost, and the CPU seconds. All policies get the same stream."""
    rng = np.random.default_rng(seed)
    table = table.take(rng.permutation(len(table.good))[:rows])
    funded, past_good = history(table, situation, rng)
    past, options = len(funded), dict(setting)
    cases = kind.prepare(table.views[options.pop("encoding", kind.encoding)])
    starts = range(past, len(table.good), BATCH)
    wait = len(starts) // 4 if late else 0
    accept, reports = np.zeros(len(table.good), bool), deque()

    began = time.process_time()
    with warnings.catch_warnings():
        for category in kind.muted:
            warnings.simplefilter("ignore", category)
        policy = kind(table.break_even, seed, **options)
        if past:
            policy.start(cases[np.flatnonzero(funded)], past_good[funded], cases[np.flatnonzero(~funded)])
        for start in starts:
            batch = np.arange(start, min(start + BATCH, len(accept)))
            accept[batch] = policy.decide(batch, cases[start : start + BATCH])
            reports.append(batch[accept[batch]])
            if len(reports) > wait and len(due := reports.popleft()):
                policy.observe(due, cases[due], table.good[due])
    seconds = time.process_time() - began

    payoff = table.good[past:] - table.break_even
    possible = payoff[table.reference[past:] >= table.break_even].sum()
    if possible <= 0:
        raise SystemExit("The reference earns nothing on so few rows. Raise --rows.")
    return {"lost": 100 * (1 - payoff[accept[past:]].sum() / possible), "seconds": seconds}
