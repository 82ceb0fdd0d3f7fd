"""Boosted trees for what the scorecard's features cannot express. LightGBM grows them; arrays hold them."""

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from onesided.utils.arrays import Flags, Floats, Integers
from onesided.utils.compiled import compiled, compiled_exactly
from onesided.utils.errors import InputError

_WALKED_ROWS = 16

REPEATABLE: dict[str, Any] = {
    "verbose": -1,
    "num_threads": 1,
    "force_col_wise": True,
    "feature_pre_filter": False,
    "bin_construct_sample_cnt": 8000,
}
"""The settings under which LightGBM is quiet, and gives the same trees every time."""

FlatTrees = tuple[Integers, Integers, Integers, Floats, Flags, Floats]
"""The fields of `Trees`, as compiled code takes them."""
NO_TREES: FlatTrees = (
    np.empty(0, np.int64),
    np.empty(0, np.uint32),
    np.empty(0, np.uint32),
    np.empty(0, float),
    np.empty(0, bool),
    np.empty(0, float),
)


def lightgbm() -> Any:
    """Import LightGBM, which is slow, and which deciding does not need."""
    try:
        return import_module("lightgbm")
    except OSError as error:  # Going on without trees would change the decisions.
        raise InputError(f"LightGBM needs OpenMP: apt install libgomp1, or brew install libomp. {error}") from error


@dataclass(frozen=True, eq=False)
class Trees:
    """All nodes in flat arrays, which need no LightGBM to be read and are quick for a single case.

    A split's children are the nodes `child` and `child + 1`. A leaf has `child` 0.
    """

    roots: Integers
    child: Integers
    column: Integers
    threshold: Floats
    empty_goes_right: Flags
    value: Floats

    @classmethod
    def of(cls, dump: dict[str, Any], stand_ins: Floats) -> "Trees":
        """Build the arrays from the output of LightGBM's `dump_model`. All splits must be numeric.

        Where training saw no empty cell, LightGBM would read one as 0. Here it is read as its column's stand-in.
        """
        nodes = [tree["tree_structure"] for tree in dump["tree_info"]]
        roots = np.arange(len(nodes))
        flat = []
        for node in nodes:  # The list grows as children are found.
            if "leaf_value" in node:
                flat.append((0, 0, 0.0, False, node["leaf_value"]))
                continue
            feature = node["split_feature"]
            if node["missing_type"] == "NaN":
                empty_goes_left = node["default_left"]
            else:
                empty_goes_left = stand_ins[feature] <= node["threshold"]
            flat.append((len(nodes), feature, node["threshold"], not empty_goes_left, node["internal_value"]))
            nodes += [node["left_child"], node["right_child"]]
        child, column, threshold, empty_goes_right, value = map(np.array, zip(*flat, strict=True))
        return cls(roots, child.astype(np.uint32), column.astype(np.uint32), threshold, empty_goes_right, value)

    @cached_property
    def flat(self) -> FlatTrees:
        return self.roots, self.child, self.column, self.threshold, self.empty_goes_right, self.value

    def predict(self, cells: Floats) -> Floats:
        return walk(cells, self.flat)

    def by_column(self, cells: Floats) -> Floats:
        """Attribute predictions by Saabas's method: each split's change in the prediction is credited to its column.

        A case's credits and the roots' values sum to `predict`.
        """
        return _credit(cells, self.flat)


@compiled_exactly
def walk(cells: Floats, trees: FlatTrees) -> Floats:
    """Return the sum of each case's leaves over all trees.

    For speed, a block of cases descends all trees in lockstep, so that no descent waits on memory or on a branch. Each
    pair of a case and a tree has a slot, and `active` lists the slots that have not reached a leaf.
    """
    roots, child, column, threshold, empty_goes_right, value = trees
    total = np.zeros(len(cells))
    flat = cells.ravel()
    width = cells.shape[1]
    tree_count = len(roots)
    size = min(len(cells), _WALKED_ROWS) * tree_count
    nodes = np.empty(size, np.uint32)
    offsets = np.empty(size, np.uint64)
    active = np.empty(size, np.uint32)
    for start in range(0, len(cells), _WALKED_ROWS):
        rows = min(len(cells) - start, _WALKED_ROWS)
        active_count = 0
        for i in range(rows):
            for t in range(tree_count):
                slot = np.uint32(i * tree_count + t)
                nodes[slot] = roots[t]
                offsets[slot] = (start + i) * width
                active[active_count] = slot
                active_count += int(child[roots[t]] != 0)
        while active_count:
            still_active = 0
            for k in range(active_count):
                slot = active[k]
                node = nodes[slot]
                x = flat[offsets[slot] + column[node]]
                goes_right = (x > threshold[node]) | (np.isnan(x) & empty_goes_right[node])
                node = np.uint32(child[node] + np.uint32(goes_right))
                nodes[slot] = node
                active[np.uint32(still_active)] = slot
                still_active += int(child[node] != 0)
            active_count = still_active
        for i in range(rows):
            for t in range(tree_count):
                total[start + i] += value[nodes[np.uint32(i * tree_count + t)]]
    return total


@compiled
def _credit(cells: Floats, trees: FlatTrees) -> Floats:
    roots, child, column, threshold, empty_goes_right, value = trees
    credit = np.zeros(cells.shape)
    for i in range(len(cells)):
        for node in roots:
            while child[node]:
                x = cells[i, column[node]]
                goes_right = (x > threshold[node]) | (np.isnan(x) & empty_goes_right[node])
                next_node = np.int64(child[node]) + goes_right
                credit[i, column[node]] += value[next_node] - value[node]
                node = next_node
    return credit
