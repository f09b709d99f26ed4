"""Small fleets whose truth a test knows."""

import datetime as dt

import numpy as np
import polars as pl

from meterwatch.core.clock import day_of
from meterwatch.data.fleet import MemoryFleet
from meterwatch.data.readings import DAY, MONTH, Readings, offsets_of
from meterwatch.data.tables import SCHEMAS, Tables, empty

START = dt.date(2025, 1, 1)


def readings_of(rows, interval=DAY, start=START):
    """One meter per row of kWh, NaN where missing. Meters are named M0, M1 and so on."""
    kwh = np.atleast_2d(np.asarray(rows, float))
    steps = np.arange(kwh.shape[1])
    if interval == MONTH:
        seconds = (np.datetime64(start, "M") + steps).astype("M8[s]").astype(np.int64)
    else:
        seconds = day_of(start) * DAY + steps * interval
    read = ~np.isnan(kwh)
    return Readings(
        [f"M{number}" for number in range(len(kwh))],
        np.full(len(kwh), interval),
        offsets_of(read.sum(1)),
        np.broadcast_to(seconds, kwh.shape)[read],
        kwh[read],
    )


def table(name, **columns):
    given = pl.DataFrame(columns, {column: SCHEMAS[name].get(column) for column in columns})
    return pl.concat([empty(name), given], how="diagonal")


def homes(count, steps, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.lognormal(2, 0.4, (count, 1)) * rng.lognormal(0, 0.15, (count, steps))).round(2)


def inspected_fleet(kwh, thefts, interval=DAY, date=None, **attributes):
    readings = readings_of(kwh, interval)
    ids = readings.meter_ids
    outcomes = np.where(thefts, "theft", "honest")
    visits = table("inspections", meter_id=ids, date=[date] * len(ids), outcome=outcomes)
    return MemoryFleet(readings, Tables(table("meters", meter_id=ids, **attributes), visits))


def planted(count=400, steps=26, interval=DAY, seed=0):
    """A quarter of the meters are thieves, whose use falls to a third near the end."""
    kwh, thefts = homes(count, steps, seed), np.arange(count) % 4 == 0
    kwh[thefts, -steps // 3 :] /= 3
    return inspected_fleet(kwh.round(2), thefts, interval), thefts
