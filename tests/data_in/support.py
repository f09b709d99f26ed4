import datetime as dt
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from meterwatch.data.frames import readings_to_frame
from meterwatch.data.readings import Readings
from meterwatch.readers import ReadOptions
from meterwatch.readers.fleet import open_fleet
from meterwatch.readers.source import Scattered
from meterwatch.settings import Settings
from meterwatch.store.validation.check import check

START = dt.datetime(2024, 3, 12)
EXPORTS = Path(__file__).with_name("exports")


def fleet_frame(meters=("007", "B2"), slots=96, minutes=30, start=START, seed=0):
    stamps = [start + dt.timedelta(minutes=minutes * slot) for slot in range(slots)]
    kwh = np.random.default_rng(seed).uniform(0.05, 2, len(meters) * slots).round(3)
    ids = [meter for meter in meters for _ in stamps]
    return pl.DataFrame({"meter_id": ids, "timestamp": stamps * len(meters), "kwh": kwh})


def frame_of(partitions):
    frame = readings_to_frame(Readings.concatenate(list(partitions)))
    naive = pl.col("timestamp").dt.replace_time_zone(None)
    return frame.with_columns(naive).sort("meter_id", "timestamp")


def read(*paths, settings=None, **options):
    """As `ingest` reads the files. The shortcut that `score` tries must give up or agree."""
    with open_fleet(paths, ReadOptions(**options), settings) as fleet:
        frame = frame_of(fleet.partitions())
    with open_fleet(paths, ReadOptions(**options), settings) as fleet, suppress(Scattered):
        assert_frame_equal(frame_of(fleet.partitions(grouped=True)), frame)
    return frame


def tables_in(path, settings=None, **options):
    with open_fleet([path], ReadOptions(**options), settings) as fleet:
        return fleet.tables


def checked(path, **options):
    return check([path], ReadOptions(**options), Settings())


def findings(found):
    return {finding.name: finding.count for finding in found.findings}


def stamps(frame):
    return frame["timestamp"].dt.strftime("%m-%d %H:%M").to_list()


def rows_of(values, header="meter_id,timestamp,kwh", minutes=30, start=START):
    """One meter's CSV."""
    lines = [f"A,{start + dt.timedelta(minutes=minutes * at)},{v}" for at, v in enumerate(values)]
    return "\n".join([header, *lines]) + "\n"
