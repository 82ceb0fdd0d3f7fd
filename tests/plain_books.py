"""A desk's books as a clerk would keep them: a card for each case, and for each batch the cards before and after it."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Card:
    """`ending` is "good", "bad" or "withdrawn"; None while an accepted case is open, and for one never accepted."""

    cells: dict
    accept: bool
    explored: bool = False
    referred: bool = False
    ending: str | None = None
    reserve: float = 0.0


@dataclass
class Books:
    cards: dict[str, Card] = field(default_factory=dict)
    batches: dict[int, dict[str, tuple[Card | None, Card]]] = field(default_factory=dict)
    erased: set[str] = field(default_factory=set)

    def enter(self, batch, cards):
        self.batches[batch] = {id: (self.cards.get(id), card) for id, card in cards.items()}
        self.cards |= cards

    def amend(self, batch, ids, **facts):
        self.enter(batch, {id: replace(self.cards[id], **facts) for id in ids})

    def can_reverse(self, batch):
        """No later batch that still stands may have touched its cases."""
        later = (changes for number, changes in self.batches.items() if number > batch)
        return not any(changes.keys() & self.batches[batch].keys() for changes in later)

    def reverse(self, batch):
        for id, (before, _) in self.batches.pop(batch).items():
            if before:
                self.cards[id] = before
            else:
                del self.cards[id]

    def ids(self, **facts):
        return [id for id, card in self.cards.items() if all(getattr(card, n) == v for n, v in facts.items())]

    def counts(self):
        return {
            "decided": len(self.cards),
            "accepted": len(self.ids(accept=True)),
            "explored": len(self.ids(explored=True)),
            "referred": len(self.ids(referred=True)),
            "observed": len(self.ids(ending="good") + self.ids(ending="bad")),
            "withdrawn": len(self.ids(ending="withdrawn")),
            "open": len(self.ids(accept=True, ending=None)),
        }

    def reserved(self):
        return sum(self.cards[id].reserve for id in self.ids(accept=True, ending=None))
