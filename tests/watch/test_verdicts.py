import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from meterwatch.data.days import meter_days
from meterwatch.data.fleet import MemoryFleet
from meterwatch.data.frames import readings_from_frame, readings_to_frame
from meterwatch.data.readings import DAY, Readings
from meterwatch.data.tables import Tables
from meterwatch.monitor.arrivals import Arrival, ingested
from meterwatch.monitor.examine import examine
from meterwatch.simulate import simulate_fleet
from meterwatch.trained import REFERENCE
from tests.watch.support import METERS, SETTINGS, WEEKS, altered, newcomers, times, trained_on

NOBODY = Readings.concatenate([])


def sent(champion, readings, seen=NOBODY, **options):
    arrival = Arrival("traffic", readings, readings.last_seconds(), seen)
    return examine([arrival], champion, Tables(), SETTINGS, **options)


def alarms(examination):
    return {finding.name for finding in examination.findings if finding.alarming}


def with_gaps(readings):
    return readings.where(np.random.default_rng(0).random(len(readings.kwh)) < 0.5)


@pytest.mark.parametrize("after_weeks", [0, 13, 26, 39])
def test_other_homes_are_stable_in_every_season(champion, after_weeks):
    assert sent(champion, newcomers(after_weeks=after_weeks)).verdict == "stable"


def test_a_few_thieves_are_not_drift(champion):
    assert sent(champion, newcomers(thieves=0.15)).verdict == "stable"


def test_a_handful_of_meters_is_too_little_however_odd(champion):
    assert sent(champion, times(newcomers(8), 1000)).verdict == "too_little_data"


@pytest.mark.parametrize(
    ("spoil", "signal"),
    [
        (lambda readings: times(readings, 1000), "out_of_scale"),
        (lambda readings: times(readings, 0.001), "out_of_scale"),
        (lambda readings: times(readings, -1), "impossible"),
        (lambda readings: times(readings, 0), "dead"),
        (lambda readings: replace(readings, kwh=np.full_like(readings.kwh, 0.2)), "dead"),
        (with_gaps, "missing"),
    ],
)
def test_a_broken_feed_is_a_fault(champion, spoil, signal):
    examination = sent(champion, spoil(newcomers()))
    assert examination.verdict == "data_fault"
    assert signal in alarms(examination)


def test_larger_meters_are_drift_even_with_a_few_dead(champion):
    assert sent(champion, times(newcomers(), [0] * 5 + [3] * 31)).verdict == "drift"


def test_large_meters_that_the_champion_knows_are_not(champion):
    large = times(newcomers(), 3)
    assert sent(champion, large, seen=large).verdict == "stable"


@pytest.mark.parametrize(
    ("signal", "change"),
    [
        ("midday_dip", lambda kwh, hour: np.where((hour >= 9) & (hour < 15), 0, kwh)),
        ("night_load", lambda kwh, hour: kwh + 1.8 * (hour < 3)),
        ("doubled", lambda kwh, hour: 3 * kwh),
    ],
)
def test_a_change_in_a_third_of_the_homes_is_drift(fleet, champion, signal, change):
    later = simulate_fleet(METERS, WEEKS + 1, thieves=0).readings
    rows = later.seconds > fleet.readings.seconds.max()
    rows &= np.repeat(np.arange(METERS) % 3 == 0, later.counts)
    kwh = np.where(rows, change(later.kwh, later.seconds % DAY // 3600), later.kwh)
    examination = sent(champion, replace(later, kwh=kwh), seen=fleet.readings)
    assert examination.verdict == "drift"
    assert signal in alarms(examination)


def test_scores_can_drift_while_the_inputs_hold(champion):
    eager = altered(champion, lambda scores: scores + 100)
    assert alarms(sent(eager, newcomers())) == {"score", "leads"}


def test_a_calm_majority_does_not_hide_new_meters(fleet, champion):
    both = Readings.concatenate([fleet.readings, times(newcomers(24), 3)])
    examination = sent(champion, both, seen=fleet.readings)
    assert {each.group for each in examination.findings if each.alarming} == {"New meters"}


def test_known_meters_that_stop_short_of_the_others_are_a_fault(fleet, champion):
    later = simulate_fleet(METERS, WEEKS + 2, thieves=0).readings
    newest = later.seconds.max()
    stopped = np.repeat(np.arange(METERS) % 2 == 0, later.counts)
    later = later.where(~stopped | (later.seconds < newest - 9 * DAY))
    examination = examine([ingested(later, fleet.readings, newest)], champion, Tables(), SETTINGS)
    assert examination.verdict == "data_fault"


@pytest.mark.parametrize(
    ("thefts", "honest", "verdict"), [(20, 20, "stable"), (2, 38, "drift"), (0, 5, "stable")]
)
def test_precision_is_held_to_the_probabilities_given(champion, thefts, honest, verdict):
    found = ["theft"] * thefts + ["honest"] * honest + ["fault"] * 30
    outcomes = pl.DataFrame({"outcome": found, "probability": 0.7})
    assert sent(champion, newcomers(), outcomes=outcomes).verdict == verdict


def daily(readings):
    return meter_days(readings, "UTC")


def monthly(readings):
    month = pl.col("timestamp").dt.truncate("1mo")
    sums = readings_to_frame(readings).group_by("meter_id", month).agg(pl.col("kwh").sum())
    return readings_from_frame(sums.sort("meter_id", "timestamp"))


@pytest.mark.parametrize(("summed", "weeks"), [(daily, 16), (monthly, 60)])
def test_history_is_watched_on_coarse_readings(tmp_path, summed, weeks):
    known = MemoryFleet(summed(newcomers(60, weeks, prefix="OLD")))
    history, others = trained_on(known, "history", "boosted", tmp_path), newcomers(weeks=weeks)
    readings = summed(others)
    verdicts = [sent(history, times(readings, factor)).verdict for factor in (1, 3, 1000, 0)]
    assert verdicts == ["stable", "drift", "data_fault", "data_fault"]
    assert sent(history, with_gaps(readings)).verdict == "data_fault"


def test_the_reference_is_small_and_names_nobody(champion):
    text = (champion.folder / REFERENCE).read_text()
    assert json.loads(text)["meters"] == METERS
    assert "SIM-" not in text
    assert "NaN" not in text
    assert len(text) < 20_000
