"""Extremely randomised trees: grown by scikit-learn, and kept and walked as boosted trees are."""

from typing import Any

import numpy as np

from meterwatch.core.arrays import Floats, Ints
from meterwatch.ml.trees import LEAF, NODE, Rows, Trees

TREES = 200
MAX_ROWS = 8000
"""Per tree, which bounds the model's size and the time to walk it."""
LEAF_ROWS = 3
FEATURE_SHARE = 0.25
LEVELS = 255


def extra_trees(train: Rows, honest_share: float, seed: int) -> Trees:
    """Trees whose sum is the share of thefts among like rows, with the honest ones thinned."""
    from sklearn.tree import ExtraTreeClassifier

    features, labels = train
    rng = np.random.default_rng(seed)
    ranks, used, edges = _ranked(features)
    chance = np.where(labels, 1, honest_share)
    chance *= min(MAX_ROWS / chance.sum(), 1)
    grown, roots, size = [], [], 0
    for _ in range(TREES):
        rows = rng.random(len(labels)) < chance
        learner = ExtraTreeClassifier(
            min_samples_leaf=LEAF_ROWS, max_features=FEATURE_SHARE, random_state=rng.integers(2**31)
        )
        learner.fit(ranks[rows], labels[rows])
        grown.append(_nodes(learner, used, edges, size))
        roots.append([size])
        size += len(grown[-1])
    return Trees(np.concatenate(grown), np.array(roots, np.int32), np.zeros(features.shape[1]))


def _ranked(features: Floats) -> tuple[Floats, Ints, Floats]:
    """Random cuts need evenly spread values. Gives ranks, the columns ranked, and their edges."""
    used = np.flatnonzero(np.isfinite(features).any(0))
    ranks = np.zeros((len(features), len(used)), np.float32)
    edges = np.full((len(used), LEVELS + 2), np.inf)
    for i, column in enumerate(features.T[used]):
        edges[i, 0] = -np.inf  # rank 0 is kept for missing values
        levels = np.linspace(0, 1, LEVELS)
        edges[i, 1:-1] = np.quantile(column[np.isfinite(column)], levels, method="lower")
        ranks[:, i] = np.where(np.isnan(column), 0, np.searchsorted(edges[i], column))
    return ranks, used, edges


def _nodes(learner: Any, used: Ints, edges: Floats, first: int) -> np.ndarray:
    """A tree's nodes, numbered from `first`, with its cuts turned from ranks back into values."""
    tree = learner.tree_
    splits = np.flatnonzero(tree.children_left >= 0)
    nodes = np.zeros(tree.node_count, NODE)
    nodes["feature"] = LEAF
    nodes["value"] = tree.value[:, 0] @ learner.classes_ / TREES
    nodes["feature"][splits] = used[tree.feature[splits]]
    nodes["value"][splits] = edges[tree.feature[splits], tree.threshold[splits].astype(int)]
    nodes["left"] = nodes["missing"] = tree.children_left + first
    nodes["right"] = tree.children_right + first
    return nodes
