"""What a desk's decisions lose when it keeps only a sample in memory, at a twentieth of the real size.

    python benchmarks/thinning.py [SEEDS]

From day 60 of 100, a third of one large shop's payments are bad.
"""

import sys
import tempfile
import warnings
from datetime import timedelta
from pathlib import Path

import numpy as np
from payments import START, new_desk, payments

import onesided
from onesided.training import thinning

DAYS, A_DAY, ATTACK_FROM, SHOP, HELD = 100, 3000, 60, "ssss0", thinning.MOST // 20


def run(seed, held):
    """From the attack's first day on: the share of the best profit lost outside it, and the share of it accepted."""
    thinning.MOST = held
    rng, due, totals = np.random.default_rng(seed), {}, np.zeros(4)
    with tempfile.TemporaryDirectory() as folder, new_desk(Path(folder) / "desk.db") as desk:
        for day in range(DAYS):
            cases, risk, good, delay = payments(A_DAY, [seed, day])
            attacked = (cases["shop"] == SHOP).to_numpy() & (day >= ATTACK_FROM)
            good = np.where(attacked, rng.random(A_DAY) > 1 / 3, good)
            made = desk.decide(cases, at=START + timedelta(day))
            for row in np.flatnonzero(made.accept & ~good):
                due.setdefault(day + int(delay[row]), []).append(made.ids[row])
            chargebacks = due.pop(day, [])
            desk.observe(chargebacks, [False] * len(chargebacks), at=START + timedelta(day))
            worth = cases["amount"].to_numpy() * (0.04 * (1 - risk) - risk) * ~attacked
            if day >= ATTACK_FROM:
                totals += worth @ made.accept, worth.clip(0).sum(), (made.accept & attacked).sum(), attacked.sum()
    return 1 - totals[0] / totals[1], totals[2] / totals[3]


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=onesided.Notice):
        for name, held in (("Every case", DAYS * A_DAY), (f"At most {HELD:,}", HELD)):
            lost, accepted = np.mean([run(seed, held) for seed in range(int((*sys.argv, 3)[1]))], axis=0)
            print(f"{name}: {lost:.2%} of the best profit lost; {accepted:.1%} of the attack accepted", flush=True)
