import numpy as np
import polars as pl
import pytest

from meterwatch.attacks import ATTACKS, WIDER
from meterwatch.core.clock import day_of
from meterwatch.data import split
from meterwatch.data.fleet import MemoryFleet, with_peers
from meterwatch.detectors.base import Request
from meterwatch.detectors.interval.detector import IntervalDetector
from meterwatch.errors import MeterwatchError
from meterwatch.settings import Settings
from tests.interval.homes import MONDAY, as_readings, home

BLOCKS = [home(seed, days=120) for seed in range(14)]
FLEET = MemoryFleet(as_readings(*BLOCKS))


def examples(fleet=FLEET, purpose="train", **options):
    detector = IntervalDetector(Settings(interval={"examples": 1200} | options))
    chunks = list(detector.examples(fleet, Request(purpose)))
    truth = pl.concat(chunk.truth for chunk in chunks)
    kwh = np.concatenate([chunk.arrays["kwh"] for chunk in chunks])
    return kwh, truth.with_columns(test=split.is_test(truth["meter_id"]))


def test_examples_repeat_and_hold_every_attack():
    (kwh, truth), (again, _) = examples(), examples()
    np.testing.assert_array_equal(kwh, again)
    assert 1000 < len(kwh) < 1300
    assert set(truth.filter("theft")["kind"]) == set(ATTACKS | WIDER)
    assert truth.filter("theft")["hidden_share"].min() >= 0.05


def test_a_review_sees_test_meters_as_they_were_read():
    kwh, truth = examples(purpose="review")
    assert truth["test"].all()
    for row in np.flatnonzero(truth["group"] == "honest"):
        case = truth.row(row, named=True)
        last = BLOCKS[int(case["meter_id"][1:])][day_of(case["through"]) - day_of(MONDAY)]
        np.testing.assert_array_equal(kwh[row, -1], last.astype(np.float32))


def test_test_examples_are_those_of_the_test_meters_in_training():
    (kwh, truth), (actual, _) = examples(), examples(purpose="test")
    np.testing.assert_array_equal(actual, kwh[truth["test"].to_numpy()])


def test_examples_exclude_a_shared_outage():
    blocks = [block.copy() for block in BLOCKS]
    for block in blocks:
        block[60:, 30:40] = 0
    kwh, truth = examples(with_peers(MemoryFleet(as_readings(*blocks)), "UTC"), "review")
    assert np.isnan(kwh[:, -7:, 30:40]).all()
    assert np.nanmin(kwh[(truth["group"] == "honest").to_numpy()]) > 0


def test_the_latest_weeks_are_not_learned_as_honest():
    changed = [np.vstack([block[:-28], (block[-28:] / 2).round(3)]) for block in BLOCKS]
    (kwh, truth), (other, _) = examples(), examples(MemoryFleet(as_readings(*changed)))
    learned = np.flatnonzero(~truth["test"].to_numpy())
    np.testing.assert_array_equal(kwh[learned], other[learned])


def test_an_attack_is_left_out_of_training_with_its_variants():
    _, truth = examples(leave_out=["part_time"])
    assert not {"part_time", "timer", "some_days", "combined"} & set(
        truth.filter(test=False)["kind"]
    )
    assert "part_time" in truth.filter(test=True)["kind"]
    with pytest.raises(MeterwatchError, match="Did you mean 'scale'"):
        examples(leave_out=["scael"])


def test_too_few_meters_are_an_obstacle():
    detector = IntervalDetector(Settings())
    assert "There are 3" in detector.obstacle(MemoryFleet(as_readings(*BLOCKS[:3])))
    assert detector.obstacle(FLEET) is None
