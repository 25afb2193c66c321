"""Classifiers that a user trained, as plain arrays: a line or boosted trees for each unit."""

import numpy as np
from scipy.special import expit

Arrays = dict[str, np.ndarray]

TREE_DEPTH = 3


def unit_scores(arrays: Arrays, components: np.ndarray) -> np.ndarray:
    """(face, unit) scores of 0-1, above 0.5 where the unit is judged present."""
    if "weights" in arrays:
        return expit(components @ arrays["weights"].T + arrays["bias"])
    # Trees are complete, (unit, tree, node) in heap order, so all descend together.
    units, trees = np.ogrid[: arrays["split"].shape[0], : arrays["split"].shape[1]]
    faces = np.arange(len(components))[:, None, None]
    node = np.zeros((len(components), units.size, trees.size), np.intp)
    for _ in range(TREE_DEPTH):
        value = components[faces, arrays["split"][units, trees, node]]
        node = 2 * node + 1 + (value > arrays["threshold"][units, trees, node])
    leaves = arrays["leaf"][units, trees, node - (2**TREE_DEPTH - 1)]
    return expit(leaves.sum(2) + arrays["bias"])
