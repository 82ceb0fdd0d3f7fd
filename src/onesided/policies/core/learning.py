"""When a model is fitted, and when a step is enough."""

from typing import NamedTuple

from onesided.models import constants
from onesided.models.protocols import Model, TrainingRows
from onesided.models.stepwise import Stepwise
from onesided.policies.core.events import Observed, Reopened, Withdrawn
from onesided.policies.core.outlook import Outlook
from onesided.tables.cases import Schema

_STEP_ROWS = 256
# Knots are renewed as the cases seen grow. `decide` waits longer, so it refits only while no outcomes come.
_SEEN_GROWTH_IN_OBSERVE = 1.6
_SEEN_GROWTH_IN_DECIDE = 2.0


class Learning(NamedTuple):
    """A model after an event: fitted anew, stepped on the new labels, or (after a withdrawal) as it was."""

    model: Model
    fitted: bool = False
    stepped_on: TrainingRows | None = None


def stale(model: Model, fitted_on: tuple[int, int, Schema | None], outlook: Outlook) -> bool:
    """Whether `model` must be fitted before the outlook's arrivals are decided."""
    _, seen, schema = fitted_on
    outgrown = outlook.seen >= seen * _SEEN_GROWTH_IN_DECIDE or (
        schema is not outlook.features and schema != outlook.features
    )
    return outgrown and isinstance(model, Stepwise)


def step(model: Model, outlook: Outlook) -> Learning:
    """`model` after the outcomes of the outlook's one event."""
    assert isinstance(model, Stepwise)
    rows = outlook.rows_of(outlook.settled[0])
    for start in range(0, len(rows), _STEP_ROWS):
        model = model.step(rows[start : start + _STEP_ROWS])
    return Learning(model, stepped_on=rows)


def learn(model: Model, outlook: Outlook) -> Learning | None:
    """What `model`, the latest or else the unfitted one, becomes in the outlook; None if nothing changes."""
    state = outlook.state
    labels, seen, schema = state.fitted_on
    match outlook.settled:
        case [Withdrawn()] | [Reopened()] | [Withdrawn(), Reopened()]:
            return Learning(model) if state.model else None
        case _ if not isinstance(model, Stepwise):
            if not outlook.labels:
                return None
        case [Observed()] if (
            outlook.labels < labels * constants.GROWTH
            and outlook.seen < seen * _SEEN_GROWTH_IN_OBSERVE
            and schema == outlook.features
        ):
            learning = step(model, outlook)
            model = learning.model
            if not (isinstance(model, Stepwise) and model.surprised):
                return learning
    return Learning(model.fit(outlook.rows, outlook.context), fitted=True)
