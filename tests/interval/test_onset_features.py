import numpy as np
import pytest

from meterwatch.attacks.papers import part_time
from meterwatch.detectors.interval.features import change, daily, scan_summary, signatures
from meterwatch.detectors.interval.features.faults import faults
from meterwatch.detectors.interval.losses import lost_kwh, tamperings
from meterwatch.detectors.interval.models.onset_inputs import ScreenFeatures
from tests.interval.homes import as_windows, home

ONSET = 70


def named(names, row):
    return dict(zip(names, row.tolist(), strict=True))


def tampered(change):
    block = home()
    block[ONSET:] = np.round(change(block[ONSET:]), 3)
    return as_windows(block)


def evidence_of(kwh):
    return named(scan_summary.NAMES, scan_summary.scan_features(kwh, daily.day_features(kwh))[0][0])


def faults_of(block):
    kwh = as_windows(block)
    return faults(kwh, daily.day_features(kwh), signatures.signatures(kwh)[0])


def test_a_day_worked_out_by_hand():
    block = np.tile(np.repeat([0, 0.2, 0.4, 1.0, 0.2], [12, 8, 12, 12, 4]), (84, 1))
    block[0, :30] = np.nan
    by_day = daily.day_features(as_windows(block))[0]
    assert np.isnan(by_day[0]).all()
    found = named(daily.NAMES, by_day[1])
    levels = {"p0": 0, "p50": 0.4, "p100": 1, "mean": 0.4, "quietest_3_hours": 0}
    levels |= {"morning_floor": 0.2, "evening_mean": 1, "high_swing": 0.6}
    for name, kwh in levels.items():
        assert found[name] == pytest.approx(np.log(kwh + 0.002), abs=1e-5), name
    assert found["zeros"] == pytest.approx(np.sqrt(12 / 48))
    assert found["zeros_in_dark"] == pytest.approx(np.sqrt(8 / 13))
    assert found["repeats"] == pytest.approx(38 / 48)


def test_halving_moves_every_level_alike():
    features, day = change.change_features(daily.day_features(tampered(lambda kwh: kwh / 2)))
    found = named(change.NAMES, features[0])
    assert day[0] == ONSET
    assert found["change_days_ago"] == 14
    assert found["change_mean_shift"] == pytest.approx(np.log(0.5), abs=0.08)
    assert found["change_unevenness"] < 0.15


def test_the_steady_scan_finds_the_share_and_the_day():
    found = evidence_of(tampered(lambda kwh: kwh * 2 ** (-5 / 12)))
    assert (found["second_steady_shift"], found["second_steady_days_ago"]) == (5, 14)
    assert found["second_steady_total"] > 20
    assert evidence_of(as_windows(home()))["second_steady_total"] < 0


def test_the_timed_scan_finds_spells():
    found = evidence_of(tampered(lambda kwh: part_time(kwh, np.random.default_rng(0), 0.5)))
    assert found["second_timed_shift"] == pytest.approx(12, abs=1)
    assert found["second_timed_total"] > max(15, found["second_steady_total"])


def test_an_empty_home_is_no_evidence_of_scaling():
    found = evidence_of(tampered(lambda kwh: np.tile(kwh[:, :12], 4)))
    assert found["second_steady_total"] < 0


def test_a_cap_is_counted():
    kwh = tampered(lambda kwh: np.minimum(kwh, 0.4))
    found = named(signatures.NAMES, signatures.signatures(kwh)[0][0])
    assert found["days_under_cap"] == found["days_at_cap"] == 14
    assert found["readings_at_cap"] == pytest.approx(np.log1p((home()[ONSET:] >= 0.4).sum()))
    assert found["steps_to_cap"] == pytest.approx(np.log(401))


@pytest.mark.parametrize(("value", "count"), [(0, 7), (0.123, 5)])
def test_a_meter_that_stops_varying_is_a_fault_from_that_day(value, count):
    block = home()
    block[-count:] = value
    assert faults_of(block).flat_from[0] == 84 - count
    assert faults_of(block).silent[0] == (value == 0)
    block[-count] = home()[-count]
    assert not faults_of(block).found[0]


def test_replayed_days_are_a_fault():
    block = home()
    block[-14:] = np.tile(block[-21:-14], (2, 1))
    assert faults_of(block).replayed[0]


@pytest.mark.parametrize(
    ("formula", "found"),
    [
        (lambda kwh: np.minimum(kwh, 0.4), True),
        (lambda kwh: np.random.default_rng(0).uniform(0.05, 0.2, kwh.shape), True),
        (lambda kwh: kwh * (np.abs(np.arange(48) - 25) > 8), False),  # as solar panels do
        (lambda kwh: 0 * kwh + 1.8 * (np.arange(48) < 3), False),  # an empty home's water heater
        (lambda kwh: kwh, False),
    ],
)
def test_a_cap_and_noise_are_synthetic(formula, found):
    assert (
        any(failed[0] for failed in ScreenFeatures.of(tampered(formula)).checks.values()) == found
    )


def test_an_empty_home_and_a_meter_too_coarse_for_its_standby_are_no_fault():
    coarse = home().round(1)
    coarse[-10:] = 0.1
    for block in (np.zeros((84, 48)), np.full((84, 48), 0.004), coarse):
        assert not faults_of(block).found[0]


@pytest.mark.parametrize(
    ("attack", "change"),
    [
        ("scale", lambda kwh: kwh * 0.6),
        ("clip", lambda kwh: np.minimum(kwh, 0.3)),
        ("outage", lambda kwh: kwh * (np.arange(48) < 30)),
        ("subtract", lambda kwh: np.maximum(kwh - 0.3, 0)),
        ("part_time", lambda kwh: part_time(kwh, np.random.default_rng(0), 0.4)),
        ("unknown", lambda kwh: kwh * 0),
    ],
)
def test_the_loss_is_near_what_was_hidden(attack, change):
    kwh = tampered(change)
    (lead,) = tamperings(kwh, np.array([ONSET]))
    assert lost_kwh(attack, lead) == pytest.approx(home().sum() - kwh.sum(), rel=0.2)
