"""Theft seen in daily totals or in bills, and in what else is known of the meter."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from meterwatch.core.arrays import Arrays, take
from meterwatch.data import split
from meterwatch.data.days import MeterDays
from meterwatch.data.fleet import Fleet, FleetWith
from meterwatch.data.readings import DAY
from meterwatch.data.tables import INSTANT, Tables
from meterwatch.detectors import inspected
from meterwatch.detectors.base import Cases, Examples, Explanation, Request
from meterwatch.detectors.falls import fall_in
from meterwatch.detectors.history.attributes import attributes_of
from meterwatch.detectors.history.features import (
    MIN_DAYS,
    MIN_MONTHS,
    histories,
    sufficient,
)
from meterwatch.detectors.history.injected import injected_examples
from meterwatch.detectors.history.models.base import HistoryModel
from meterwatch.detectors.history.notes import notes_of
from meterwatch.detectors.history.reasons import explanations, pasts
from meterwatch.detectors.pool import honest_pool
from meterwatch.detectors.snapshots import SnapshotDetector
from meterwatch.ml.model import Model

MIN_METERS = 10
SHORT_SHARE = 0.02
"""If fewer of the inspected meters than this have only a few bills, so many are cut to a few.
The model must learn to judge new accounts too."""


class HistoryDetector(SnapshotDetector):
    features_version = 1
    needs = (
        f"{MIN_DAYS} days of readings, or bills or monthly readings, no coarser and "
        "not much fewer than those it was trained on"
    )
    evidence = ("readings", "meters", "bills", "events")
    memory_days = 365
    prefers_inspections = True

    def obstacle(self, fleet: Fleet) -> str | None:
        meters, options = _with_readiness(fleet), self.settings.history
        if (ready := len(_ready(meters))) < MIN_METERS:
            return (
                f"history needs {MIN_METERS} meters with {MIN_DAYS} days of readings or "
                f"with bills, and there are {ready}. Ingest more."
            )
        if options.labels == "injected":
            return None
        labels = inspected.labels(fleet, meters, self.settings)
        if labels.height >= 2 * options.min_inspections and (waste := inspected.wastage(labels)):
            return (
                f"history would discard {waste}. Ingest what came before them, withdraw them, or "
                "set history.labels to injected to do without."
            )
        lack = inspected.shortage(labels.filter(pl.col("cause").is_null()), options.min_inspections)
        if lack and options.labels == "inspected":
            return f"history needs {lack}. Ingest more, or set history.labels to auto."
        return None

    def examples(self, fleet: Fleet, request: Request) -> Iterator[Examples]:
        meters, settings = _with_readiness(fleet), self.settings
        visits = inspected.usable_inspections(fleet, meters, settings)
        too_few = inspected.shortage(visits, settings.history.min_inspections)
        if too_few or settings.history.labels == "injected":
            pool = honest_pool(_ready(meters), fleet.tables, settings)
            return injected_examples(fleet, pool, request, settings)
        if request.purpose == "train":
            fleet = _with_new_accounts(fleet, visits)
        return inspected.inspected_examples(fleet, visits, request, settings, self.build_cases)

    def build_cases(self, days: MeterDays, tables: Tables) -> Cases:
        ids, ignored = days.meter_ids, self.settings.history.ignored_attributes
        arrays = histories(days) | attributes_of(ids, tables.meters, ignored)
        arrays |= notes_of(days, tables, self.settings.timezone, ignored)
        enough = sufficient(arrays)
        return Cases(np.flatnonzero(enough), arrays if enough.all() else take(arrays, enough))

    def falls(self, cases: Arrays, model: Model) -> list[Explanation]:
        assert isinstance(model, HistoryModel)
        return list(map(fall_in, pasts(model.memory.scope.cropped(cases))))

    def explain(
        self, cases: Arrays, model: Model, meter_ids: list[str], tables: Tables
    ) -> list[Explanation]:
        assert isinstance(model, HistoryModel)
        return explanations(cases, model, meter_ids, tables, self.settings)


def _with_readiness(fleet: Fleet) -> pl.DataFrame:
    """The census, with `ready`: when each meter's readings or bills first sufficed."""
    step = pl.col("interval")
    days = pl.when(step > DAY).then(0).when(step > 0).then(MIN_DAYS - 1)
    billed = fleet.tables.bills.group_by("meter_id").agg(pl.min("end").cast(INSTANT))
    ready = pl.min_horizontal(pl.col("first") + pl.duration(days=days), "end")
    census = fleet.census().join(billed, "meter_id", "left", maintain_order="left")
    return census.with_columns(ready=ready).drop("end")


def _ready(meters: pl.DataFrame) -> list[str]:
    return meters.filter(pl.col("ready") <= pl.col("last"))["meter_id"].to_list()


def _with_new_accounts(fleet: Fleet, visits: pl.DataFrame) -> Fleet:
    """Some meters lose all but their last few bills before their first visit."""
    first_visits = visits.group_by("meter_id").agg(pl.min("cutoff").fill_null(dt.date.max))
    bills = fleet.tables.bills.select("meter_id", "end").join(first_visits, "meter_id")
    before = bills.filter(pl.col("end") <= pl.col("cutoff")).group_by("meter_id")
    meters = before.agg(bills=pl.len(), kept=pl.col("end").top_k(MIN_MONTHS).min())
    if meters.is_empty() or (meters["bills"] <= MIN_MONTHS).sum() >= SHORT_SHARE * meters.height:
        return fleet
    share = max(SHORT_SHARE, MIN_METERS * 2 / meters.height)
    cut = meters.filter(split.lottery(meters["meter_id"], "new account") < share)
    kept = pl.col("meter_id").replace_strict(cut["meter_id"], cut["kept"], default=None)
    shorter = fleet.tables.bills.filter((pl.col("end") >= kept).fill_null(True))
    return FleetWith(fleet, replace(fleet.tables, bills=shorter))
