"""Which side a meter is on. It follows from the id alone, so it holds as the data grows."""

import hashlib
from collections.abc import Iterable

import numpy as np

from meterwatch.core.arrays import Flags, Floats, Ints

FOLDS = 5
"""Fold 0 holds the test meters. The others take turns as validation meters."""
TEST = 0
VALIDATION = 1
"""The fold that tuning validates on."""


def id_hash(meter_id: str, purpose: str = "split") -> int:
    """64 bits that depend only on the id. Different purposes give independent bits."""
    digest = hashlib.blake2b(meter_id.encode(), digest_size=8, person=purpose.encode()).digest()
    return int.from_bytes(digest)


def folds(meter_ids: Iterable[str]) -> Ints:
    return np.array([id_hash(meter_id) % FOLDS for meter_id in meter_ids], np.int8)


def is_test(meter_ids: Iterable[str]) -> Flags:
    return folds(meter_ids) == TEST


def lottery(meter_ids: Iterable[str], purpose: str = "sample") -> Floats:
    """A fixed number in [0, 1) per meter. The lowest make a sample that growth barely changes."""
    return np.array([id_hash(meter_id, purpose) / 2**64 for meter_id in meter_ids])
