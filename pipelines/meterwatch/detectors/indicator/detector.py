"""Theft seen in three indicators at once: falling use, a feeder's rising loss, and alarms."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from meterwatch.core.arrays import Arrays, take
from meterwatch.data.days import MeterDays
from meterwatch.data.fleet import Fleet
from meterwatch.data.readings import DAY
from meterwatch.data.tables import Tables
from meterwatch.detectors import inspected
from meterwatch.detectors.base import Cases, Examples, Explanation, Request
from meterwatch.detectors.falls import Past, fall_in
from meterwatch.detectors.indicator.cases import daily_evidence
from meterwatch.detectors.indicator.features import WINDOW, highest_loss_rise, indicators
from meterwatch.detectors.snapshots import SnapshotDetector
from meterwatch.ml.model import Model

MIN_DAYS = 21


class IndicatorDetector(SnapshotDetector):
    features_version = 1
    needs = (
        f"{MIN_DAYS} days of daily or finer readings in its last twelve weeks, and {WINDOW} days "
        "of its feeder's supply"
    )
    evidence = ("readings", "meters", "events", "feeders")
    coarsest_interval = DAY

    def obstacle(self, fleet: Fleet) -> str | None:
        if fleet.tables.feeder_days.is_empty():
            return (
                "indicator needs feeder supply on days when all the feeder's meters were read. "
                "Ingest the feeders table, and a meters table with feeder_id."
            )
        if fleet.tables.events.is_empty():
            return "indicator needs meter events. Ingest the events table."
        lack = inspected.shortage(self._visits(fleet), self.settings.indicator.min_inspections)
        return f"indicator needs {lack}. Ingest more inspections." if lack else None

    def examples(self, fleet: Fleet, request: Request) -> Iterator[Examples]:
        return inspected.inspected_examples(
            fleet, self._visits(fleet), request, self.settings, self.build_cases
        )

    @classmethod
    def meant_for(cls, fleet: Fleet) -> pl.DataFrame:
        supplied = fleet.tables.meters.join(fleet.tables.feeder_days, on="feeder_id", how="semi")
        return super().meant_for(fleet).join(supplied, on="meter_id", how="semi")

    def _visits(self, fleet: Fleet) -> pl.DataFrame:
        meters = (
            self.meant_for(fleet)
            .with_columns(ready=pl.col("first") + pl.duration(days=MIN_DAYS - 1))
            .filter(pl.col("ready") <= pl.col("last"))
        )
        return inspected.usable_inspections(fleet, meters, self.settings)

    def build_cases(self, days: MeterDays, tables: Tables) -> Cases:
        arrays = daily_evidence(days, tables, self.settings)
        read = np.count_nonzero(~np.isnan(arrays["kwh"]), axis=1)
        enough = (read >= MIN_DAYS) & ~np.isnan(highest_loss_rise(arrays))
        return Cases(np.flatnonzero(enough), take(arrays, enough))

    def falls(self, cases: Arrays, model: Model) -> list[Explanation]:
        pasts = zip(cases["kwh"], cases["last_day"], strict=True)
        return [fall_in(Past.of(kwh, last_day, "day")) for kwh, last_day in pasts]

    def explain(
        self, cases: Arrays, model: Model, meter_ids: list[str], tables: Tables
    ) -> list[Explanation]:
        out, rises = [], highest_loss_rise(cases)
        falls = self.falls(cases, model)
        for case, (declines, loss_rose, alarms) in enumerate(indicators(cases).astype(int)):
            fall = falls[case]
            reasons = [*fall.reasons] or [f"its trend turned down on {declines} of {WINDOW} days"]
            if alarms:
                plural = "s" if alarms > 1 else ""
                reasons.insert(0, f"it raised {alarms} alarm{plural} within {WINDOW} days")
            if loss_rose:
                reasons.append(f"its feeder's loss rose by {100 * rises[case]:.1f} points")
            out.append(replace(fall, reasons=tuple(reasons)))
        return out
