"""Keeps a policy's model, and its rule's memory, up to date."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from onesided._base.threads import one_thread
from onesided.models.protocols import Model
from onesided.policies.core.advice import advise_maturity, advise_of_young_book
from onesided.policies.core.ageing import Weighing
from onesided.policies.core.events import Event, Observed, Refitted, Reopened, Settled, Withdrawn
from onesided.policies.core.learning import Learning, learn, stale, step
from onesided.policies.core.outlook import Outlook
from onesided.policies.core.renewal import renewal_due, renewed, shown_in
from onesided.policies.core.state import State
from onesided.policies.core.terms import Terms
from onesided.tables.cases import Schema


@dataclass(frozen=True, eq=False)
class Upkeep:
    """The part of planning that concerns the model. Like the rest, it changes nothing."""

    terms: Terms
    seed: int
    unfitted: Model
    own_model: bool
    recall: Callable[[Learning, Outlook], Any]

    def learned(self, state: State, settled: tuple[Settled, ...], time: float) -> tuple[list[Event], Weighing | None]:
        """What the model makes of reports and of the time, and the weights from then on."""
        assert state.schema is not None
        outlook = Outlook(state, self.terms.columns.features(state.schema), self.seed, settled, weighing=state.weighing)
        model, maturity, learning = state.model or self.unfitted, self.terms.maturity, None
        with self.threads():
            if not maturity:
                learning = learn(model, outlook)
                advise_maturity(outlook, self.terms)
            elif renewal_due(outlook, time, maturity):
                shown = shown_in(outlook, time, maturity)
                advise_of_young_book(shown, outlook, self.terms)
                fitted, outlook = renewed(model, state.model is not None, outlook, shown, time)
                learning = Learning(fitted, fitted=True) if fitted else None
            elif state.model and any(isinstance(event, Withdrawn | Reopened) for event in settled):
                learning = Learning(model)
            events: list[Event] = [self._refitted(learning, outlook)] if learning else []
        if outlook.weighing and outlook.weighing is not state.weighing:
            events.insert(0, outlook.weighing)
        return events, outlook.weighing

    def stepped(self, state: State, settled: tuple[Settled, ...]) -> Refitted:
        """The model after reports that are known to have called for no fit."""
        assert state.schema is not None
        assert state.model is not None
        outlook = Outlook(state, self.terms.columns.features(state.schema), self.seed, settled, weighing=state.weighing)
        observed = not self.terms.maturity and isinstance(settled[0], Observed)
        with self.threads():
            return self._refitted(step(state.model, outlook) if observed else Learning(state.model), outlook)

    def refreshed(
        self, model: Model | None, fitted_on: tuple[int, int, Schema | None], outlook: Outlook
    ) -> Refitted | None:
        """A new fit, if the outlook's arrivals have outgrown the last one."""
        model = model or self.unfitted
        if not stale(model, fitted_on, outlook):
            return None
        with self.threads():
            return self._refitted(Learning(model.fit(outlook.rows, outlook.context), fitted=True), outlook)

    def _refitted(self, learning: Learning, outlook: Outlook) -> Refitted:
        fitted_on = (outlook.labels, outlook.seen, outlook.features) if learning.fitted else None
        return Refitted(learning.model, self.recall(learning, outlook), fitted_on)

    def threads(self, rows: int | None = None) -> AbstractContextManager[None]:
        """A user's own model keeps its threads, and a single row is too small to get any."""
        return nullcontext() if rows == 1 or self.own_model else one_thread()
