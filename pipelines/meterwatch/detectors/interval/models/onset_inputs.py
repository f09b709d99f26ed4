"""`onset`'s inputs: cheap features of every case, and costly scans of the suspect ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from meterwatch.core.arrays import Arrays, Flags, Floats, Ints, concatenate, take
from meterwatch.detectors.interval.features import (
    change,
    daily,
    scan_summary,
    signatures,
    synthetic,
)
from meterwatch.detectors.interval.features.faults import Faults, faults
from meterwatch.detectors.interval.features.scans import FIRST
from meterwatch.detectors.interval.windows import DAYS

BATCH = 32
"""Cases looked at together: few enough for their scans to stay in the processor's cache."""
UNIT = 16
"""The day series are stored as bytes, in which this stands for one."""
_DATING = [
    daily.NAMES.index(name)
    for name in (
        *("p0", "p12", "p50", "p100", "mean", "quietest_3_hours", "midday_floor", "evening_floor"),
        *("zeros", "at_peak", "repeats", "roughness", "persistence"),
    )
]


@dataclass(frozen=True)
class ScreenFeatures:
    kwh: Floats
    by_day: Floats
    cap_by_day: Floats
    features: Floats  # (cases, SCREEN_NAMES)
    change_day: Ints
    faults: Faults
    checks: Arrays  # which cases fail each check

    @classmethod
    def of(cls, kwh: Floats) -> Self:
        """From windows of kWh per half-hour, as (cases, DAYS, SLOTS)."""
        kwh = np.ascontiguousarray(kwh, np.float32)
        by_day = daily.day_features(kwh)
        changes, change_day = change.change_features(by_day)
        marked, cap_by_day = signatures.signatures(kwh)
        features = np.concatenate([changes, marked], axis=1)
        broken = faults(kwh, by_day, marked)
        checks = {"stuck": broken.found & ~broken.silent}
        checks["synthetic"] = synthetic.is_synthetic(features)
        return cls(kwh, by_day, cap_by_day, _compact(features), change_day, broken, checks)

    def with_scans(self, wanted: Flags | None = None) -> Arrays:
        """All of the model's inputs, for every case or for some (at least one)."""
        rows = np.arange(len(self.kwh)) if wanted is None else np.flatnonzero(wanted)
        return concatenate([self._scan(rows[i : i + BATCH]) for i in range(0, len(rows), BATCH)])

    def _scan(self, rows: Ints) -> Arrays:
        found, support = scan_summary.scan_features(self.kwh[rows], self.by_day[rows])
        return {
            "features": np.concatenate([self.features[rows], _compact(found)], axis=1),
            "days": _series(self.by_day[rows][:, :, _DATING], self.cap_by_day[rows], support),
            **take(self.checks, rows),
        }


def _compact(features: Floats) -> Floats:
    """Half precision halves the memory that training takes, so scoring must round alike."""
    return np.clip(np.nan_to_num(features, copy=False), -6e4, 6e4).astype(np.float16)


def _series(by_day: Floats, cap_by_day: Floats, support: Floats) -> Ints:
    """The scanned days, each measured against the meter's first four usable weeks."""
    usable = ~np.isnan(by_day[:, :, :1])
    early = (usable & (usable.cumsum(axis=1) <= 28)).astype(np.float32)
    early[:, DAYS - 7 :] = 0
    early /= early.sum(axis=1, keepdims=True) + 1e-6
    moved = np.where(usable, by_day, 0)
    moved -= (moved * early).sum(axis=1, keepdims=True)
    moved /= np.sqrt((moved * moved * early).sum(axis=1, keepdims=True) + change.MIN_VARIANCE)
    channels = usable[:, FIRST:], np.arcsinh(moved)[:, FIRST:], np.log1p(cap_by_day)[:, FIRST:]
    series = np.concatenate([*channels, support], axis=2) * usable[:, FIRST:]
    return np.clip(np.rint(series * UNIT), -127, 127).astype(np.int8)
