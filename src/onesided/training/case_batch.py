"""The cases of one call, on their way to a decision."""

from dataclasses import dataclass, replace

from onesided.data.cases import Cases
from onesided.data.formats import ColumnFormats
from onesided.training.payoff.offers import Offers
from onesided.training.payoff.stakes import Stakes, threshold_of
from onesided.utils.arrays import Floats, Objects, Rows


@dataclass(frozen=True, eq=False)
class CaseBatch:
    """The checked cases of one call, with what is at stake in each.

    Attributes:
        keys: The ids as text.
        threshold: The logit of the break-even.
        at: The time of the decision, in days since 1970.
        formats: How the columns are written, as far as is known with these cases.
        maturity: Each case's own, in days, if a formula or its term gives one.
        offers: What the cases get if they are accepted, where that may differ from what they ask for.
    """

    cases: Cases
    keys: Objects
    gain: Floats
    loss: Floats
    threshold: Floats
    exposure: Floats
    at: Floats
    formats: ColumnFormats
    maturity: Floats | None = None
    offers: Offers | None = None

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: Rows) -> "CaseBatch":
        return CaseBatch(
            self.cases[rows],
            self.keys[rows],
            self.gain[rows],
            self.loss[rows],
            self.threshold[rows],
            self.exposure[rows],
            self.at[rows],
            self.formats,
            None if self.maturity is None else self.maturity[rows],
            self.offers and self.offers[rows],
        )

    @property
    def stakes(self) -> Stakes:
        return Stakes(self.gain, self.loss, self.threshold, self.exposure)

    @property
    def as_offered(self) -> "CaseBatch":
        """The batch as it would be if each case had asked for what it is offered."""
        offers = self.offers
        if offers is None:
            return self
        stakes = Stakes(offers.gain, offers.loss, threshold_of(offers.gain, offers.loss), offers.exposure)
        return replace(self, cases=offers.applied_to(self.cases), **stakes._asdict(), offers=None)
