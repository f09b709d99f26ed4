import datetime as dt
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from meterwatch.data.readings import MONTH
from meterwatch.data.tables import Tables, empty
from meterwatch.detectors import catalog
from meterwatch.detectors.base import Request
from meterwatch.detectors.indicator import features as indicators
from meterwatch.detectors.indicator.detector import IndicatorDetector
from meterwatch.errors import MeterwatchError
from meterwatch.ml import metrics
from meterwatch.ml.model import Dataset, Fitting
from meterwatch.scoring.scorer import Scorer
from meterwatch.settings import Settings
from meterwatch.simulate import simulate_fleet, true_thieves
from meterwatch.training.local import train_in_memory
from tests.history.meters import readings_of, table
from tests.scoring.support import score_readings

DECEMBER = dt.date(2025, 12, 1)
DAYS = 40


def one_meter(kwh=(10,) * DAYS, metered=(97,) * DAYS, events=(), timezone="UTC", **options):
    """The indicators of a meter from 1 December on, whose feeder supplies 100 kWh a day."""
    dates = [DECEMBER + dt.timedelta(day) for day in range(len(metered))]
    tables = Tables(
        meters=table("meters", meter_id=["M0"], feeder_id=["F"]),
        events=table(
            "events",
            meter_id=["M0"] * len(events),
            timestamp=[dt.datetime.fromisoformat(f"{when}Z") for when, _ in events],
            code=[code for _, code in events],
        ),
        feeder_days=table(
            "feeder_days",
            feeder_id=["F"] * len(dates),
            date=dates,
            supplied_kwh=[100] * len(dates),
            metered_kwh=list(metered),
        ),
    )
    detector = IndicatorDetector(Settings(timezone=timezone, indicator=options))
    cases = detector.cases(readings_of(kwh, start=DECEMBER), tables)
    return dict(zip(indicators.NAMES, indicators.indicators(cases.arrays)[0], strict=True))


def test_a_slope_is_the_least_squares_line_through_five_days():
    # (−2·4 − 7 + 0·1 + 3 + 2·9) / 10, then (−2·7 − 1 + 0·3 + 9 + 2·0) / 10
    assert indicators.slopes(np.array([[4, 7, 1, 3, 9, 0]]))[0] == pytest.approx([0.6, -0.6])


def test_trend_decline_counts_the_days_on_which_the_slope_fell():
    step = [10] * 8 + [0] * 8  # its slopes run 0 0 0 0 −2 −3 −3 −2 0 0 0 0
    arch, line = -(np.arange(16.0) ** 2), 0.1 * np.arange(16)[::-1]
    assert indicators.trend_decline(np.array([step, arch, line])).tolist() == [[2], [11], [0]]


def test_the_loss_of_five_days_after_is_set_against_five_before():
    loss = np.array([[1, 2, 3, 4, 5, 99, 6, 6, np.nan, 9, 7], [1, *[np.nan] * 3, *[1] * 7]])
    np.testing.assert_equal(indicators.loss_rise(loss), [[7 - 3], [np.nan]])


@pytest.mark.parametrize(("later", "expected"), [(96, 0), (95.9, 1), (99, 0)])
def test_line_loss_is_one_when_it_rose_by_over_a_point(later, expected):
    assert one_meter(metered=[97] * 20 + [later] * 20)["line_loss"] == expected


def test_alarms_are_the_most_relevant_events_in_eleven_days():
    events = [
        ("2025-12-02T10:00", "cover_open"),
        ("2025-12-12T23:30", "MAGNET"),
        ("2025-12-13T00:10", "magnet"),
        ("2025-12-07T12:00", "Power_Outage"),
        ("2025-12-07T13:00", "magnet"),
    ]
    assert one_meter(events=events[:3])["alarms"] == 2
    assert one_meter(events=events[:2], timezone="Europe/Paris")["alarms"] == 1
    assert one_meter(events=events)["alarms"] == 3
    assert one_meter(events=events, alarm_codes=["Cover_Open"])["alarms"] == 1


def test_nothing_after_the_last_reading_counts():
    later = one_meter(metered=[97] * DAYS + [50] * 9, events=[("2026-01-10T00:00", "magnet")])
    assert later == {"trend_decline": 0, "line_loss": 0, "alarms": 0}


def test_holidays_are_left_out():
    kwh, metered = np.full(DAYS, 10), np.full(DAYS, 97)
    kwh[[24, 25, 31]], metered[[24, 25, 31]] = 1, 80  # Christmas, Boxing Day and New Year
    assert min(one_meter(kwh, metered)[name] for name in ("trend_decline", "line_loss")) > 0
    assert not any(one_meter(kwh, metered, country="GB-ENG").values())
    with pytest.raises(MeterwatchError, match=r"indicator\.country"):
        one_meter(country="Atlantis")


def test_it_refuses_meters_without_a_feeder_or_daily_readings(fleet):
    detector = IndicatorDetector(Settings())
    assert len(detector.cases(fleet.readings, fleet.tables).meters) == 150
    assert not len(detector.cases(fleet.readings, Tables()).meters)
    monthly = replace(readings_of(np.ones(30), MONTH), meter_ids=["SIM-000001"])
    assert not len(detector.cases(monthly, fleet.tables).meters)


@pytest.mark.parametrize(
    ("name", "word"), [("feeder_days", "feeders"), ("events", "events"), ("inspections", "thefts")]
)
def test_an_obstacle_names_the_missing_table(fleet, name, word):
    tables = replace(fleet.tables, **{name: getattr(fleet.tables, name).clear()})
    assert word in IndicatorDetector(Settings()).obstacle(replace(fleet, tables=tables))


def test_exempt_meters_are_no_examples(fleet):
    (examples,) = IndicatorDetector(Settings(exempt_categories=["commercial"])).examples(
        fleet, Request()
    )
    categories = fleet.tables.meters.join(examples.truth, on="meter_id")["category"]
    assert "residential" in categories
    assert "commercial" not in categories


@pytest.fixture(scope="module")
def unseen():
    fleet = simulate_fleet(150, 12, prefix="NEW")
    thieves = true_thieves(150, 12, prefix="NEW")["meter_id"].to_list()
    return fleet, pl.Series(fleet.readings.meter_ids).is_in(thieves).to_numpy()


@pytest.mark.parametrize("name", catalog.MODELS["indicator"])
def test_each_model_learns_and_scores_alike_once_loaded(name, fleet, unseen, tmp_path):
    detector, kind = IndicatorDetector(Settings()), catalog.model_class("indicator", name)
    (examples,) = detector.examples(fleet, Request())
    train = Dataset(kind.encode(examples.arrays), examples.truth)
    model = kind.fit(train, None, kind.defaults, Fitting(Settings()))
    cases = detector.cases(unseen[0].readings, unseen[0].tables).arrays
    assert metrics.roc_auc(model.judge(cases), unseen[1]) > 0.85
    model.save(tmp_path)
    assert np.array_equal(kind.load(tmp_path).judge(cases), model.judge(cases))


def test_suspects_are_mostly_thieves_and_have_reasons(fleet, unseen, tmp_path):
    trained = train_in_memory(fleet, Settings(), "indicator", "svm", tmp_path, 1)
    blind = replace(unseen[0].tables, inspections=empty("inspections"))
    results = score_readings(Scorer({"indicator": trained}, Settings()), unseen[0].readings, blind)
    leads = np.flatnonzero([result.status in ("lead", "watch") for result in results])
    assert len(leads) >= 10
    assert unseen[1][leads].mean() > 0.8
    assert all("alarm" in results[lead].reasons[0] for lead in leads)
