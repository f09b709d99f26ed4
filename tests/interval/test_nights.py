"""Verdicts over many weeks: old and slow theft, recovery, events, peers and inspections."""

import datetime as dt
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

from meterwatch.attacks import carried, rounded
from meterwatch.core.clock import day_of
from meterwatch.data.fleet import MemoryFleet, with_peers
from meterwatch.data.readings import DAY, offsets_of
from meterwatch.data.tables import SCHEMAS, Tables
from meterwatch.detectors.interval.augmentation import MeterGrid
from meterwatch.scoring.common_causes import common_causes
from meterwatch.scoring.scorer import Scorer
from meterwatch.settings import Settings
from meterwatch.simulate import simulate_fleet
from tests.interval.homes import MONDAY, as_readings
from tests.scoring.support import replay_readings, score_readings

DAYS, ONSET = 30 * 7, 90


def day(number):
    return MONDAY + dt.timedelta(number)


@pytest.fixture(scope="module")
def scorer(trained):
    return Scorer({"interval": trained}, Settings())


@pytest.fixture(scope="module")
def homes():
    readings = simulate_fleet(24, 100, seed=7, thieves=0).readings
    return [MeterGrid.of(readings, meter, "UTC", 700).kwh for meter in range(len(readings))]


def scaled(block, first=ONSET, stop=None, share=0.3, days=DAYS):
    block = block[:days].copy()
    block[first:stop] = rounded(block[first:stop] * share, 0.001)
    return block


def logged(*events, inspections=()):
    rows = [
        ("M0", dt.datetime.combine(day(0), dt.time(), dt.UTC) + dt.timedelta(at), code)
        for at, code in events
    ]
    visits = [("M0", None if at is None else day(at), outcome) for at, outcome in inspections]
    return Tables(
        events=pl.DataFrame(rows, SCHEMAS["events"], orient="row"),
        inspections=pl.DataFrame(visits, SCHEMAS["inspections"], orient="row"),
    )


def verdict(scorer, block, tables=None):
    return score_readings(scorer, as_readings(block), tables or Tables())[0]


def test_a_theft_of_four_months_ago_is_still_a_lead_with_its_onset_and_loss(scorer, homes):
    results = score_readings(scorer, as_readings(*map(scaled, homes)), Tables())
    leads = [(r, home) for r, home in zip(results, homes, strict=True) if r.status == "lead"]
    assert len(leads) >= 0.85 * len(homes)
    assert np.median([abs((lead.onset - day(ONSET)).days) for lead, _ in leads]) <= 1
    hidden = [lead.lost_kwh / (0.7 * np.nansum(home[ONSET:DAYS])) for lead, home in leads]
    assert np.median(hidden) == pytest.approx(1, abs=0.2)


def test_a_theft_is_watched_then_listed_once_and_lapses_when_use_recovers(scorer, homes):
    block = scaled(homes[0], stop=140)
    assert verdict(scorer, block[: ONSET + 7]).status == "watch"
    (episode,) = replay_readings(scorer, as_readings(block), Tables())[0].to_dicts()
    assert day(ONSET + 7) <= episode["opened"] <= day(ONSET + 28)
    assert day(140) < episode["closed"] <= day(140 + 56)
    assert verdict(scorer, block).status == "clear"


def test_a_decline_too_slow_for_any_window_is_noticed(scorer, homes):
    share = np.interp(np.arange(700), [200, 640], [1, 0.25])[:, None]
    results = score_readings(
        scorer, as_readings(*(rounded(h * share, 0.001) for h in homes[:8])), Tables()
    )
    assert {result.status for result in results} <= {"lead", "watch"}
    assert sum(result.status == "lead" for result in results) >= 4


@pytest.mark.parametrize("seed", range(3))
def test_a_replay_gives_what_scoring_as_of_each_night_gives(scorer, homes, seed):
    rng, blocks = np.random.default_rng(seed), []
    for home in homes[4 * seed : 4 * seed + 4]:
        block = scaled(home, rng.integers(40, 120), rng.integers(130, 250), rng.uniform(0.1, 0.6))
        for value in (np.nan, 0):
            block[rng.integers(40, DAYS) :][: rng.integers(20)] = value
        blocks.append(block)
    tables = logged((rng.integers(DAYS).item(), "move_in"), inspections=[(150, "honest")])
    fleet = MemoryFleet(as_readings(*blocks), tables)
    episodes = replay_readings(scorer, fleet.readings, tables)[0]
    assert episodes.height
    edges = [date + dt.timedelta(lag) for date in episodes["opened"] for lag in (-1, 0)]
    for date in {*edges, *episodes["closed"].drop_nulls(), day(DAYS - 1)}:
        past = fleet.as_of(date, "UTC")
        results = score_readings(scorer, next(past.partitions()), past.tables)
        listed = {(r.meter_id, r.status) for r in results if r.status in ("lead", "check_meter")}
        held = episodes.filter(pl.col("opened") <= date, (pl.col("closed") > date).fill_null(True))
        assert listed == set(held.select("meter_id", "status").rows()), date


@pytest.mark.parametrize(
    ("tables", "status"),
    [
        (logged(), "lead"),
        (logged((ONSET + 5, "Move-Out")), "clear"),
        (logged((ONSET, "meter_swap")), "check_meter"),
        (logged((ONSET - 30, "meter_swap")), "lead"),
        (logged(inspections=[(130, "honest")]), "clear"),
        (logged(inspections=[(130, "theft")]), "confirmed"),
        (logged(inspections=[(None, "theft")]), "confirmed"),
        (logged(inspections=[(130, "no_access")]), "lead"),
        (logged(inspections=[(60, "honest")]), "lead"),
        (logged(inspections=[(60, "theft")]), "lead"),
    ],
)
def test_events_and_inspections_bear_on_a_change(scorer, homes, tables, status):
    assert verdict(scorer, scaled(homes[0]), tables).status == status


def test_a_confirmed_thief_is_never_clear(scorer, homes):
    tables = logged(inspections=[(20, "theft")])
    assert verdict(scorer, homes[0][:DAYS], tables).status == "confirmed"


def test_a_utilitys_own_outage_codes_explain_its_zeros(trained, scorer, homes):
    block, days = homes[0][:DAYS].copy(), range(ONSET, DAYS)
    block[ONSET:, 30:42] = 0
    cuts = [(at + hour / 24, code) for at in days for hour, code in ((15, "3.26"), (21, "3.216"))]
    settings = Settings(event_codes={"3.26": "power_outage", "3.216": "power_restored"})
    assert verdict(scorer, block, logged(*cuts)).status == "lead"
    assert verdict(Scorer({"interval": trained}, settings), block, logged(*cuts)).status == "clear"


def shed(block):
    block[ONSET:, 30:40] *= 0


def blacked_out(block):
    block[DAYS - 20 : DAYS - 8] *= 0


def swapped(block):
    block[ONSET:] = carried(block[ONSET:], 0.1)


def halved(block):
    block[ONSET:] = rounded(block[ONSET:] / 2, 0.001)


def replay_fleet(scorer, thief, homes, apply_event):
    """Return the episodes and peers of `thief` as M0 and `homes[1:]`, after `apply_event`."""
    blocks = [thief, *(home[:DAYS].copy() for home in homes[1:])]
    for block in blocks:
        apply_event(block)
    fleet = with_peers(MemoryFleet(as_readings(*blocks)), "UTC")
    episodes = replay_readings(scorer, fleet.readings, fleet.tables)[0]
    return episodes.select("meter_id", "status"), fleet.tables.peers


@pytest.fixture(scope="module")
def replay_event(scorer, homes):
    """Return `replay_fleet` with a scaled thief, as a cached function of the event."""
    return cache(lambda event: replay_fleet(scorer, scaled(homes[0], ONSET + 40), homes, event))


@pytest.mark.parametrize("event", [shed, blacked_out, swapped, halved])
def test_fleet_wide_event_adds_no_false_positive(replay_event, event):
    episodes, peers = replay_event(event)
    assert set(episodes["meter_id"]) <= {"M0"}
    assert common_causes(peers).height == (event in (shed, blacked_out))


@pytest.mark.parametrize("event", [shed, blacked_out, swapped, halved])
def test_fleet_wide_event_keeps_timed_bypass(trained, homes, event):
    scorer = Scorer({"interval": trained}, Settings(leads={"false_alarms": 0.03}))
    thief = homes[1][:DAYS].copy()
    thief[ONSET + 40 :, 28:46] *= 0
    assert ("M0", "lead") in replay_fleet(scorer, thief, homes, event)[0].rows()


NEEDS_STANDBY_LOAD = pytest.mark.xfail(
    strict=True,
    raises=AssertionError,
    reason="the onset model detects scaling by the standby load, which 100 Wh steps hide",
)


@pytest.mark.parametrize(
    "event", [shed, blacked_out, pytest.param(swapped, marks=NEEDS_STANDBY_LOAD), halved]
)
def test_fleet_wide_event_keeps_scaled_thief(replay_event, event):
    assert replay_event(event)[0].rows() == [("M0", "lead")]


def test_a_meter_that_the_fleet_has_left_behind_goes_to_the_meter_team(trained, homes):
    def status(days_later, *events):
        scorer = Scorer({"interval": trained}, Settings())
        readings, watermark_day = as_readings(scaled(homes[0])), day_of(day(DAYS + days_later))
        return score_readings(scorer, readings, logged(*events), watermark_day)[0].status

    assert [status(5), status(1500)] == ["lead", "check_meter"]
    assert status(1500, (DAYS, "move_out")) == "clear"


def test_one_reading_from_the_future_changes_nothing(scorer, homes):
    readings = as_readings(scaled(homes[0]))
    stray = replace(
        readings,
        offsets=offsets_of(readings.counts + 1),
        seconds=np.append(readings.seconds, readings.seconds[-1] + 900 * DAY),
        kwh=np.append(readings.kwh, 0.2),
    )
    assert score_readings(scorer, stray, Tables()) == score_readings(scorer, readings, Tables())
