"""Cases as numbers, for the peers and the reference. No outcome is used."""

import numpy as np
import polars as pl

RARE = 10  # A category with fewer cases gets no indicator.
QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


def encode(cases):
    """Two matrices.

    "plain" has standardised numbers, and indicators of empty cells and of categories. "steps" adds indicators of each
    number's tails beyond five quantiles, which let a linear model bend.
    """
    plain, steps = [], []
    for column in cases:
        if column.has_nulls():
            plain.append(column.is_null().to_numpy())
        if column.dtype.is_numeric():
            values = column.cast(pl.Float64).fill_null(column.median()).to_numpy()
            plain.append(((values - values.mean()) / (values.std() or 1)).clip(-5, 5))
            for edge in np.unique(np.quantile(values, QUANTILES)):
                above = values > edge
                if above.any():
                    steps.append(above if above.mean() < 0.5 else ~above)
        else:
            texts = column.cast(pl.String).fill_null("").to_numpy()
            names, counts = np.unique(texts, return_counts=True)
            plain += [texts == name for name in names[counts >= RARE] if name]
    return {"plain": np.column_stack(plain).astype(float), "steps": np.column_stack(plain + steps).astype(float)}
