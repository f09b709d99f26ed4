import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meterwatch.attacks import ATTACKS, WIDER, alter, inject, innocent, resolution_of, rounded
from meterwatch.attacks.papers import part_time
from tests.interval.homes import home

TRUE = home(days=14) + 0.001


def reported(name, seed=1):
    return ATTACKS[name](TRUE, np.random.default_rng(seed))


def test_scale_uses_one_share():
    shares = reported("scale") / TRUE
    assert np.ptp(shares) < 1e-12
    assert 0.2 < shares.mean() < 0.8


def test_subtract_takes_one_amount_and_stops_at_zero():
    kwh = reported("subtract", seed=3)
    amount = (TRUE - kwh)[kwh > 0]
    assert np.ptp(amount) < 1e-12
    assert (TRUE[kwh == 0] <= amount[0]).all()


def test_clip_changes_only_readings_above_its_cap():
    kwh = reported("clip")
    assert kwh.max() < TRUE.max()
    np.testing.assert_array_equal(kwh, np.minimum(TRUE, kwh.max()))


@pytest.mark.parametrize(("name", "base"), [("random_scale", TRUE), ("random_mean", TRUE.mean())])
def test_random_attacks_draw_a_share_for_each_reading(name, base):
    shares = reported(name) / base
    assert 0.2 <= shares.min() < 0.21
    assert 0.79 < shares.max() <= 0.8


def test_outage_is_one_span_of_over_four_hours_each_day():
    for day, true in zip(reported("outage"), TRUE, strict=True):
        zeros = np.flatnonzero(day == 0)
        assert len(zeros) >= 8
        assert (np.diff(zeros) == 1).all()
        np.testing.assert_array_equal(day[day > 0], true[day > 0])


def test_part_time_prefers_the_evening():
    kwh = part_time(np.ones((4000, 24)), np.random.default_rng(0), factor=0.5)
    assert set(np.unique(kwh)) == {0.5, 1}
    stolen = (kwh < 1).mean(axis=0)
    # A period covers three quarters of its band on average.
    bands = [stolen[:6].mean(), stolen[6:16].mean(), stolen[16:22].mean(), stolen[22:].mean()]
    assert bands == pytest.approx([0.15, 0.375, 0.6, 0], abs=0.02)


@pytest.mark.parametrize("name", ATTACKS | WIDER)
@settings(max_examples=12)
@given(
    seed=st.integers(0, 999),
    slots=st.sampled_from([24, 48, 96, 288]),
    step=st.sampled_from([0.001, 0.01]),
    days=st.floats(7, 20),
)
def test_an_injection_keeps_the_past_the_gaps_and_the_resolution(name, seed, slots, step, days):
    rng = np.random.default_rng(seed)
    true = rounded(home(seed, 28, slots), step)
    true[rng.random(true.shape) < 0.05] = np.nan
    untouched, start = true.copy(), true.size - int(days * slots)
    theft = inject(true, (ATTACKS | WIDER)[name], start, rng)
    np.testing.assert_array_equal(true, untouched)
    if theft is None:
        return
    np.testing.assert_array_equal(theft.kwh.ravel()[:start], true.ravel()[:start])
    np.testing.assert_array_equal(np.isnan(theft.kwh), np.isnan(true))
    np.testing.assert_array_equal(theft.kwh, rounded(theft.kwh, step))
    assert np.nanmin(theft.kwh) >= 0
    assert theft.hidden_kwh == pytest.approx(np.nansum(true) - np.nansum(theft.kwh))
    assert theft.hidden_share >= 0.05


@pytest.mark.parametrize("name", ATTACKS | WIDER)
def test_every_attack_can_be_injected_and_repeats_with_its_seed(name):
    first, second = (
        inject(TRUE, (ATTACKS | WIDER)[name], 300, np.random.default_rng(5)) for _ in range(2)
    )
    np.testing.assert_array_equal(first.kwh, second.kwh)


def test_nothing_is_injected_where_too_little_can_be_hidden():
    rng = np.random.default_rng(0)
    assert inject(np.zeros((14, 48)), ATTACKS["scale"], 0, rng) is None
    assert inject(np.ones((14, 48)), lambda kwh, rng: kwh * 0.96, 0, rng, 0.001) is None


@pytest.mark.parametrize("step", [0.1, 0.01, 0.005, 0.001])
def test_the_resolution_is_found(step):
    assert resolution_of(rounded(home(), step)) == step


def test_solar_lowers_only_daylight_hours():
    kwh = innocent.solar(TRUE, np.random.default_rng(0))
    np.testing.assert_allclose(kwh[:, :6], TRUE[:, :6])
    assert kwh[:, 22:28].sum() < TRUE[:, 22:28].sum() / 2


def test_a_change_can_end_instead_of_begin():
    kwh = alter(TRUE, innocent.electric_car, slice(500), np.random.default_rng(0), 0.001)
    assert kwh.ravel()[:500].sum() > TRUE.ravel()[:500].sum() + 10
    np.testing.assert_array_equal(kwh.ravel()[500:], TRUE.ravel()[500:])
