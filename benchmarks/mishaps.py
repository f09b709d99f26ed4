"""What befalls many meters at once. Each changes a (meters, days, 48) block from a day on."""

from collections.abc import Callable

import numpy as np

from meterwatch.attacks import carried, rounded

Mishap = Callable[[np.ndarray, int], None]


def _nothing(kwh: np.ndarray, day: int) -> None:
    pass


def _load_shedding(kwh: np.ndarray, day: int) -> None:
    """Five hours a day, in four blocks of homes whose turn moves on each day."""
    for later in range(day, kwh.shape[1]):
        for block in range(4):
            start = (9 * block + 5 * later) % 38
            kwh[block::4, later, start : start + 10] *= 0


def _blackout(kwh: np.ndarray, day: int) -> None:
    kwh.reshape(len(kwh), -1)[:, 48 * day + 29 :][:, :96] *= 0


def _zeros_from_the_head_end(kwh: np.ndarray, day: int) -> None:
    """For a third of the meters, for three weeks."""
    kwh[::3, day : day + 21] *= 0


def _meters_that_round_to_100_wh(kwh: np.ndarray, day: int) -> None:
    kwh[:, day:] = rounded(kwh[:, day:], 0.1)


def _meters_that_count_in_100_wh(kwh: np.ndarray, day: int) -> None:
    for meter in kwh:
        meter[day:] = carried(meter[day:], 0.1)


def _all_read_40_percent_low(kwh: np.ndarray, day: int) -> None:
    kwh[:, day:] = rounded(0.6 * kwh[:, day:], 0.001)


MISHAPS: dict[str, Mishap] = {
    mishap.__name__[1:].replace("_", " "): mishap
    for mishap in (
        _nothing,
        _load_shedding,
        _blackout,
        _zeros_from_the_head_end,
        _meters_that_round_to_100_wh,
        _meters_that_count_in_100_wh,
        _all_read_40_percent_low,
    )
}
