"""Boosted trees: grown by LightGBM, kept as plain arrays, and walked by a compiled loop.

Scoring therefore never imports LightGBM, which would bring scikit-learn and pandas with it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from meterwatch.core.arrays import Flags, Floats, Ints
from meterwatch.core.compiled import kernel
from meterwatch.core.files import replacing

Rows = tuple[Floats, Flags | Ints]
"""Numeric features (NaN where missing) and their labels: flags, or class numbers from 0."""

PATIENCE = 30
REPORT_EVERY = 20
BLOCK, ABREAST = 1024, 16
"""Rows that stay in the cache while every tree is walked, and rows that walk one together."""
LEAF = -1
NODE = np.dtype(
    [
        ("value", np.float64),  # a split's threshold, or a leaf's output
        ("feature", np.int32),
        ("left", np.int32),
        ("right", np.int32),
        ("missing", np.int32),
    ]
)


@dataclass(frozen=True)
class Trees:
    nodes: np.ndarray
    roots: Ints  # (rounds, outputs)
    gains: Floats  # per feature

    @classmethod
    def fit(
        cls,
        train: Rows,
        validation: Rows | None,
        params: dict[str, Any],
        *,
        seed: int = 0,
        weights: Floats | None = None,
        report: Callable[[int, float], None] | None = None,
    ) -> Self:
        """`params` are LightGBM's, and `rounds`: the most to grow. With validation rows it stops
        once their loss has stalled, and passes that loss to `report`, which may raise."""
        import lightgbm

        options = {"objective": "binary", "verbosity": -1, "seed": seed, **params}
        options |= {"deterministic": True, "force_col_wise": True}
        rounds = options.pop("rounds")
        rows = lightgbm.Dataset(train[0], train[1].astype(np.int32), weight=weights)
        held_out, callbacks = [], list[Callable[..., None]]()
        if validation is not None:
            held_out.append(rows.create_valid(validation[0], validation[1].astype(np.int32)))
            callbacks.append(lightgbm.early_stopping(PATIENCE, verbose=False))
            if report is not None:
                callbacks.append(_reporter(report))
        booster = lightgbm.train(options, rows, rounds, held_out, callbacks=callbacks)
        return cls.of(booster)

    @classmethod
    def of(cls, booster: Any) -> Self:
        dump = booster.dump_model()
        nodes: list[tuple[float, int, int, int, int]] = []
        roots = [_flatten(tree["tree_structure"], nodes) for tree in dump["tree_info"]]
        by_round = np.array(roots, np.int32).reshape(-1, dump["num_tree_per_iteration"])
        return cls(np.array(nodes, NODE), by_round, booster.feature_importance("gain"))

    @property
    def rounds(self) -> int:
        return len(self.roots)

    def predict(self, features: Floats) -> Floats:
        """Log-odds per row; for several classes, (rows, classes) of unnormalised log-odds."""
        if features.shape[1] != len(self.gains):
            raise ValueError(f"{features.shape[1]} features for trees of {len(self.gains)}")
        scores = _walk(self.nodes, self.roots, np.ascontiguousarray(features, np.float32))
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def reliance(self, names: tuple[str, ...] | list[str]) -> dict[str, float]:
        """Each feature's share of the gain of all splits. Features of one name are added up."""
        shares = dict.fromkeys(names, 0.0)
        for name, gain in zip(names, self.gains / (self.gains.sum() or 1), strict=True):
            shares[name] += float(gain)
        return shares

    def save(self, path: Path) -> None:
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, nodes=self.nodes, roots=self.roots, gains=self.gains)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(arrays["nodes"], arrays["roots"], arrays["gains"])


def _reporter(report: Callable[[int, float], None]) -> Callable[[Any], None]:
    def callback(state: Any) -> None:
        if (state.iteration + 1) % REPORT_EVERY == 0:
            report(state.iteration // REPORT_EVERY, state.evaluation_result_list[0][2])

    return callback


def _flatten(node: dict[str, Any], nodes: list[tuple[float, int, int, int, int]]) -> int:
    """Append a tree of LightGBM's dump to `nodes`, children first, and return its root's place."""
    if "leaf_value" in node:
        nodes.append((node["leaf_value"], LEAF, 0, 0, 0))
    else:
        left, right = _flatten(node["left_child"], nodes), _flatten(node["right_child"], nodes)
        # A feature that had no gaps in training takes a gap for zero.
        saw_gaps = node["missing_type"] == "NaN"
        missing = left if (node["default_left"] if saw_gaps else node["threshold"] >= 0) else right
        nodes.append((node["threshold"], node["split_feature"], left, right, missing))
    return len(nodes) - 1


@kernel
def _walk(nodes: np.ndarray, roots: Ints, features: Floats) -> Floats:
    scores = np.zeros((len(features), roots.shape[1]))
    places = np.empty(ABREAST, np.uint32)
    for block in range(0, len(features), BLOCK):
        for step in range(len(roots)):
            for output in range(roots.shape[1]):
                for first in range(block, min(block + BLOCK, len(features)), ABREAST):
                    # Without branches, since the processor can't foresee a tree's turns.
                    count, moving = min(ABREAST, len(features) - first), True
                    places.fill(roots[step, output])
                    while moving:
                        moving = False
                        for i in range(count):
                            node = nodes[places[i]]
                            left, right, is_split = (
                                node["left"],
                                node["right"],
                                node["feature"] >= 0,
                            )
                            value = features[
                                np.uint32(first + i), np.uint32(max(node["feature"], 0))
                            ]
                            side = right + (left - right) * (value <= node["value"])
                            side += (node["missing"] - side) * np.isnan(value)
                            places[i] += (side - places[i]) * is_split
                            moving |= is_split
                    for i in range(count):
                        scores[first + i, output] += nodes[places[i]]["value"]
    return scores
