"""The monitor's verdicts on real homes: a year of ordinary weeks, planted changes, and traffic.

    python -m benchmarks.drift --data DIR [--only replay|planted|traffic]

Everything runs in memory through the monitor's own `examine`. Champions are trained on few
examples with one trial, since their quality is beside the point. The changes are planted.
"""

import argparse
import datetime as dt
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

from meterwatch.attacks import ATTACKS, innocent
from meterwatch.attacks.block import Change, during
from meterwatch.core import clock
from meterwatch.core.arrays import Floats, Ints, Rng
from meterwatch.core.files import write_json
from meterwatch.data.fleet import MemoryFleet
from meterwatch.data.frames import readings_from_frame
from meterwatch.data.readings import DAY, Readings
from meterwatch.data.tables import Tables
from meterwatch.detectors import catalog
from meterwatch.monitor.arrivals import Arrival, ingested
from meterwatch.monitor.examine import VERDICTS, Examination, examine
from meterwatch.monitor.periods import WEEK
from meterwatch.monitor.reference import build_reference
from meterwatch.settings import Settings
from meterwatch.trained import REFERENCE, TrainedModel
from meterwatch.training.local import train_in_memory

SETTINGS = Settings.model_validate(
    {"interval": {"examples": 4000}, "history": {"injected_examples": 6000}}
)
FLEETS = {
    "half-hourly, both": ("interval", "london", "nsw"),
    "half-hourly, London": ("interval", "london"),
    "half-hourly, NSW": ("interval", "nsw"),
    "daily, London": ("history", "london_daily"),
}
START, END = (clock.day_of(day) * DAY for day in (dt.date(2013, 3, 1), dt.date(2014, 2, 21)))
REFERENCES = {"all before March": 0, "8 weeks": START - 8 * WEEK}
NOBODY = Readings.concatenate([])
SCRATCH = tempfile.TemporaryDirectory()
SENT = 30


def night_charging(kwh: Floats, rng: Rng) -> Floats:
    """3.6 kW for two to four hours, from between 22:00 and 02:00, on five nights in seven."""
    hours = rng.uniform(2, 4, (len(kwh), 1)) * (rng.random((len(kwh), 1)) < 5 / 7)
    return kwh + during(kwh, rng.uniform(22, 26), hours) * 3.6 * 24 / kwh.shape[1]


def heating(kwh: Floats, rng: Rng) -> Floats:
    """Adds twice the home's own mean use, following the weather from day to day."""
    cold = rng.uniform(0.6, 1.4, (len(kwh), 1)) * rng.uniform(0.5, 1.5, kwh.shape)
    return kwh + 2 * np.nanmean(kwh) * cold


def changed(readings: Readings, meters: Ints, since: int, change: Change, rng: Rng) -> Readings:
    kwh = readings.kwh.copy()
    for meter in meters:
        rows = np.arange(*readings.offsets[meter : meter + 2])
        rows, step = rows[readings.seconds[rows] >= since], readings.intervals[meter]
        if len(rows):
            slots, per_day = (readings.seconds[rows] - since) // step, DAY // step
            block = np.full((slots[-1] // per_day + 1, per_day), np.nan)
            block.flat[slots] = kwh[rows]
            kwh[rows] = change(block, rng).flat[slots].round(3)
    return replace(readings, kwh=kwh)


def between(readings: Readings, start: int, end: int) -> Readings:
    """The meters that were read in this time, and their readings in it."""
    kept = readings.where((readings.seconds >= start) & (readings.seconds < end))
    return kept.select(np.flatnonzero(kept.counts))


def among(readings: Readings, meter_ids: list[str]) -> Readings:
    return readings.select(np.flatnonzero(np.isin(readings.meter_ids, meter_ids)))


@cache
def homes(data: Path, fleet: str) -> Readings:
    files = [data / "homes" / f"{name}.parquet" for name in FLEETS[fleet][1:]]
    return readings_from_frame(pl.read_parquet(files))


def champion(fleet: str, readings: Readings) -> TrainedModel:
    detector, folder = FLEETS[fleet][0], Path(tempfile.mkdtemp(dir=SCRATCH.name))
    model, meters = catalog.default_model(detector), MemoryFleet(readings)
    trained = train_in_memory(meters, SETTINGS, detector, model, folder, trials=1)
    write_json(folder / REFERENCE, build_reference(meters, trained, SETTINGS))
    return trained


@cache
def first_champion(data: Path, fleet: str, first: int) -> TrainedModel:
    return champion(fleet, between(homes(data, fleet), first, START))


def check(readings: Readings, model: TrainedModel, trained_at: int, now: int) -> Examination:
    """As `monitor` sees it when everything up to `now` has been ingested."""
    arrived = between(readings, trained_at, now).meter_ids
    known = among(between(readings, 0, now), arrived)
    arrival = ingested(known, between(known, 0, trained_at), now - int(known.intervals[0]))
    return examine([arrival], model, Tables(), SETTINGS)


def replay(data: Path) -> Iterator[tuple[object, ...]]:
    yield "fleet", "reference", "weekly checks", "retrains", "data faults", "nearest to a limit"
    for fleet, (span, first) in product(FLEETS, REFERENCES.items()):
        readings = between(homes(data, fleet), first, END)
        model, trained_at = first_champion(data, fleet, first), START
        verdicts, nearest = Counter[str](), (0.0, "")
        for now in range(START + WEEK, END + 1, WEEK):
            examination = check(readings, model, trained_at, now)
            verdicts[examination.verdict] += 1
            for each in examination.findings:
                used = abs(each.value - each.usual) / (each.high - each.usual)
                nearest = max(nearest, (used, each.signal.title.lower()))
            if examination.verdict == "drift":
                model, trained_at = champion(fleet, between(readings, 0, now)), now
        closest = "{1}, {0:.0%} of the way".format(*nearest)
        yield fleet, span, verdicts.total(), verdicts["drift"], verdicts["data_fault"], closest


def planted(data: Path) -> Iterator[tuple[object, ...]]:
    yield "fleet", "planted", "dates", "drift at the first check", "within two"
    changes = {
        "solar in a third": (innocent.solar, 3),
        "night charging in a third": (night_charging, 3),
        "heating in a third": (heating, 3),
        "heating in all": (heating, 1),
    }
    for fleet in list(FLEETS)[:3]:
        readings, model = homes(data, fleet), first_champion(data, fleet, 0)
        for name, (change, one_in) in changes.items():
            rng, caught = np.random.default_rng(0), []
            for since in range(START, END - 2 * WEEK, 9 * WEEK):
                near = between(readings, min(since, START) - 12 * WEEK, since + 2 * WEEK)
                meters = rng.permutation(len(near))[: len(near) // one_in]
                near = changed(near, meters, since, change, rng)
                checks = (check(near, model, START, since + n * WEEK) for n in (1, 2))
                caught.append(next((n for n, c in enumerate(checks) if c.verdict == "drift"), 2))
            yield fleet, name, len(caught), caught.count(0), len(caught) - caught.count(2)


def _scaled(factor: float, dead: int = 0) -> Callable[[Readings, Rng], Readings]:
    def alter(sent: Readings, rng: Rng) -> Readings:
        alive = np.repeat(rng.permutation(len(sent)) >= dead, sent.counts)
        return replace(sent, kwh=sent.kwh * factor * alive)

    return alter


def _thieves(sent: Readings, rng: Rng) -> Readings:
    since = int(sent.seconds.max()) // DAY * DAY - 3 * WEEK
    for meter in rng.permutation(len(sent))[:4]:
        attack = ATTACKS[rng.choice(list(ATTACKS)) if sent.intervals[0] < DAY else "scale"]
        sent = changed(sent, np.array([meter]), since, attack, rng)
    return sent


TRAFFIC = {
    "as they are": _scaled(1),
    "four thieves": _thieves,
    "3× the level, four dead": _scaled(3, dead=4),
    "Wh as kWh": _scaled(1000),
    "all zeros": _scaled(0),
    "half the readings missing": lambda sent, rng: sent.where(rng.random(len(sent.kwh)) < 0.5),
}


def traffic(data: Path) -> Iterator[tuple[object, ...]]:
    """Twelve weeks from homes that the champion never saw, ending in each fortnight of a year."""
    yield "fleet", "reference", f"{SENT} new meters", *VERDICTS[:3]
    for fleet in ("half-hourly, both", "daily, London"):
        readings = homes(data, fleet)
        seen, unseen = readings.meter_ids[::2], readings.meter_ids[1::2]
        for span, first in REFERENCES.items():
            model = champion(fleet, between(among(readings, seen), first, START))
            rng, verdicts = np.random.default_rng(0), {name: Counter[str]() for name in TRAFFIC}
            for now in range(START + WEEK, END + 1, 2 * WEEK):
                pool = among(between(readings, now - 12 * WEEK, now), unseen)
                sent = pool.select(rng.permutation(len(pool))[:SENT])
                for name, alter in TRAFFIC.items():
                    arrival = Arrival("traffic", alter(sent, rng), sent.last_seconds(), NOBODY)
                    verdicts[name][examine([arrival], model, Tables(), SETTINGS).verdict] += 1
            for name, counts in verdicts.items():
                yield fleet, span, name, *(counts[verdict] for verdict in VERDICTS[:3])


def main() -> None:
    parts = {part.__name__: part for part in (replay, planted, traffic)}
    parser = argparse.ArgumentParser(description=__doc__)
    data = os.environ.get("METERWATCH_DATA")
    parser.add_argument("--data", type=Path, default=data, required=not data)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    for name in [options.only] if options.only else parts:
        for number, row in enumerate(parts[name](options.data)):
            print("|", " | ".join(map(str, row)), "|", flush=True)
            if number == 0:
                print("|---" * len(row) + "|")
        print()


if __name__ == "__main__":
    main()
