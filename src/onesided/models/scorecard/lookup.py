"""Finding a category however it is spelt, so that a stored model needs no list of spellings from outside."""

from collections.abc import Iterable
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from onesided.io.parsing.labels import as_code, category
from onesided.utils.arrays import Floats


class Lookup(dict[Any, Any]):
    """A dict in which an unknown text is tried again without regard to its spelling, and then gives `default`."""

    def __init__(self, keys: Iterable[Any], values: Iterable[Any], default: Any) -> None:
        super().__init__(zip(keys, values, strict=True))
        self.default = default

    def of(self, keys: list[Any]) -> Floats:
        """Look up many keys, whose values are finite numbers or NaN. Each unknown one is respelt only once."""
        values = np.fromiter(map(self.get, keys, repeat(np.inf)), float, len(keys))
        (unknown,) = np.isinf(values).nonzero()
        unknown_keys = [keys[i] for i in unknown.tolist()]
        resolved = {key: self[key] for key in set(unknown_keys)}
        values[unknown] = list(map(resolved.__getitem__, unknown_keys))
        return values

    @cached_property
    def _respelt(self) -> tuple[dict[str, Any], dict[str, Any]]:
        # In reverse, so that the first key wins where several have one spelling.
        texts = [(key, value) for key, value in reversed(self.items()) if isinstance(key, str)]
        by_category = {category(key): value for key, value in texts}
        by_code = {as_code(key): value for key, value in texts}
        return by_category, by_code

    def __missing__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return self.default
        by_category, by_code = self._respelt
        return by_category.get(category(key), by_code.get(as_code(key), self.default))
