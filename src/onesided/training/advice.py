"""Notices that the book is too young to show its final bad rate, or that the stated maturity is too short."""

import numpy as np

from onesided.training.snapshot import TrainingSnapshot
from onesided.training.timing.holding import MAX_GUESSED
from onesided.utils.errors import OnceOnly

_MIN_OPEN = 100


def check_timing(snapshot: TrainingSnapshot, notices: OnceOnly) -> None:
    lives = snapshot.lives
    timing = snapshot.timing
    bads = np.count_nonzero(lives.bad)
    late = np.count_nonzero(lives.bad & (lives.delay > lives.maturity))
    if late > max(5, bads / 4):
        notices.notify(
            "short-maturity",
            f"{late:,} of {bads:,} bad outcomes came after the maturity. The model allows for the late ones that it "
            "has seen, but for none that are later still: set a longer maturity.",
            late=late,
            bad=bads,
        )
    if timing and timing.guessed > MAX_GUESSED and np.count_nonzero(lives.open & lives.timed) >= _MIN_OPEN:
        has_maturity = np.isfinite(lives.maturity).any()
        remedy = "A longer history helps." if has_maturity else "A maturity (--maturity) or a longer history helps."
        notices.notify(
            "young-book",
            "At first, the book is too young to show when most of its bad outcomes come, so its level of risk is "
            f"partly a guess. {remedy}",
        )
