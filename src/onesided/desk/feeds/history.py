"""Creating a desk from a history file, which is read and checked as for a backtest."""

from collections.abc import Mapping
from typing import Any

from onesided.desk import Desk
from onesided.history.fitting import fit_on_file, policy_of
from onesided.options.declare import option_names
from onesided.options.groups import TargetOptions
from onesided.utils.errors import InputError

_REMEMBERED = (*option_names(TargetOptions), "profit", "date", "outcome_date", "decimal", "dates", "encoding")


def start(
    address: str, history: str | None, rejected: str | None, options: Mapping[str, Any], *, simulated: bool
) -> dict[str, int]:
    """Create a desk and return its history's counts. If the settings name several policies, it runs the first."""
    policy = policy_of(options)
    remembered = {name: options[name] for name in _REMEMBERED if name in options}
    counts = {"finished": 0, "pending": 0, "rejected": 0}
    if history:
        policy, table, declined, remembered["bad"] = fit_on_file(policy, history, rejected or None, options)
        finished = int(table.finished.sum())
        counts = {
            "finished": finished,
            "pending": len(table.rows) - finished,
            "rejected": 0 if declined is None else len(declined),
        }
    elif rejected or options.get("signals"):
        raise InputError(f"{'--rejected' if rejected else '--signals'} needs --history.")
    Desk.create(address, policy, table_options=remembered, simulated=simulated).close()
    return counts
