"""A model trained on half-hourly simulated homes, and judged on others."""

import datetime as dt

import numpy as np
import pytest

from meterwatch.attacks import ATTACKS, inject, innocent, rounded
from meterwatch.data.tables import Tables
from meterwatch.detectors.interval.augmentation import MeterGrid
from meterwatch.detectors.interval.windows import half_hourly
from meterwatch.scoring.scorer import Scorer
from meterwatch.settings import Settings
from meterwatch.simulate import simulate_fleet
from meterwatch.trained import TrainedModel
from meterwatch.training.local import train_in_memory
from tests.interval.homes import MONDAY, SETTINGS, as_readings
from tests.scoring.support import score_readings

SUSPECT = ("lead", "watch")
ONSET = 70
ONSET_DATE = MONDAY + dt.timedelta(ONSET)


@pytest.fixture(scope="module")
def homes():
    readings = simulate_fleet(60, 12, seed=7, thieves=0, prefix="NEW").readings
    blocks = (MeterGrid.of(readings, meter, "UTC", 84).kwh for meter in range(len(readings)))
    return [block for block in blocks if len(block) == 84 and not np.isnan(block[-14:]).any()]


def score(trained, *blocks, timezone="UTC", **options):
    scorer = Scorer({"interval": trained}, Settings(timezone=timezone))
    return score_readings(scorer, as_readings(*blocks, **options), Tables())


def share_noticed(results):
    assert {result.status for result in results} <= {"lead", "watch", "check_meter", "clear"}
    return np.mean([result.status != "clear" for result in results])


def from_onset(block, later):
    return np.vstack([block[:ONSET], rounded(np.broadcast_to(later, block[ONSET:].shape), 0.001)])


@pytest.mark.parametrize("attack", ["scale", "outage", "random_scale", "subtract"])
def test_tampering_is_found_named_dated_and_sized(trained, homes, attack):
    rng = np.random.default_rng(0)
    thefts = [inject(block, ATTACKS[attack], ONSET * 48 + 20, rng) for block in homes]
    results = score(trained, *(theft.kwh for theft in thefts))
    assert share_noticed(results) > 0.75
    leads = [(r, t) for r, t in zip(results, thefts, strict=True) if r.status in SUSPECT]
    assert np.mean([lead.attack == attack for lead, _ in leads]) > 0.7
    assert np.mean([abs((lead.onset - ONSET_DATE).days) <= 1 for lead, _ in leads]) > 0.8
    assert np.median([abs(lead.lost_kwh / theft.hidden_kwh - 1) for lead, theft in leads]) < 0.2
    for lead, _ in leads:
        assert 1 <= len(lead.reasons) <= 3
        assert "nan" not in " ".join(lead.reasons)


def cut_short(block):
    block = block.copy()
    block[-1, 13:] = np.nan
    return block


@pytest.mark.parametrize(
    "change",
    [
        lambda block: block,
        lambda block: block.reshape(84, 24, 2).sum(axis=2),
        lambda block: np.repeat(block / 2, 2, axis=1).round(3),
        lambda block: block.round(2),
        lambda block: block[-36:],
        lambda block: block * 20,
        cut_short,
        lambda block: from_onset(block, innocent.solar(block[ONSET:], np.random.default_rng(1))),
        lambda block: from_onset(block, innocent.away(block[ONSET:], np.random.default_rng(1))),
    ],
    ids=["as read", "hourly", "15 minutes", "10 Wh", "new", "large", "today", "solar", "away"],
)
def test_honest_meters_of_other_shapes_are_not_accused(trained, homes, change):
    assert share_noticed(score(trained, *map(change, homes))) < 0.08


def test_a_clock_change_accuses_nobody(trained, homes):
    results = score(trained, *homes, timezone="Europe/London", start=dt.date(2026, 1, 19))
    assert share_noticed(results) < 0.08


@pytest.mark.parametrize(("value", "words"), [(0, "read zero"), (0.25, "repeated one value")])
def test_a_dead_or_stuck_meter_goes_to_the_meter_team(trained, homes, value, words):
    (lead,) = score(trained, from_onset(homes[0], value))
    assert (lead.status, lead.attack) == ("check_meter", "unknown")
    assert abs((lead.onset - ONSET_DATE).days) <= 1
    assert words in lead.reasons[0]
    assert "may be a meter fault" in lead.reasons[0]


def test_only_readings_flagged_as_estimated_are_excused(trained, homes):
    block, flags = homes[0].copy(), np.zeros((84, 48), bool)
    block[-8:], flags[-8:] = 0.05, True
    assert score(trained, block, estimated=flags)[0].status == "clear"
    assert score(trained, block)[0].status == "check_meter"


def test_a_meter_does_not_depend_on_its_company(trained, homes):
    blocks = [
        from_onset(block, block[ONSET:] * (0.5, 0.8, 1)[i % 3]) for i, block in enumerate(homes)
    ]
    together = score(trained, *blocks)
    for block, result in list(zip(blocks, together, strict=True))[::4]:
        (alone,) = score(trained, block)
        alone.meter_id = result.meter_id
        assert alone == result


def test_skipping_the_close_look_changes_no_score(trained, homes):
    blocks = homes + [from_onset(block, block[ONSET:] * 0.7) for block in homes]
    cases, model = {"kwh": np.stack([half_hourly(block) for block in blocks])}, trained.model
    np.testing.assert_array_equal(model.judge(cases), model.predict(model.encode(cases)))


def test_degenerate_meters_get_a_finite_answer(trained):
    zeros, spike = np.zeros((84, 48)), np.zeros((84, 48))
    spike[40, 3], late = 1e6, np.vstack([zeros[:80], np.ones((4, 48))])
    results = score(trained, zeros, spike, late, np.full((35, 48), 0.3), zeros + 1e-9)
    assert all(0 <= result.probability <= 1 for result in results)
    assert [results[0].status, results[3].status] == ["clear", "check_meter"]


def test_the_papers_model_finds_theft_and_leaves_it_unnamed(fleet, homes, tmp_path):
    trained = train_in_memory(fleet, SETTINGS, "interval", "lightgbm", tmp_path, trials=1)
    capped = [from_onset(block, np.maximum(block[ONSET:] - 0.15, 0)) for block in homes]
    results = score(TrainedModel.load(trained.folder), *capped)
    assert share_noticed(results) > 0.5
    leads = [result for result in results if result.status in SUSPECT]
    assert {lead.attack for lead in leads} == {"unknown"}
    assert np.mean([lead.onset == ONSET_DATE for lead in leads]) > 0.8
