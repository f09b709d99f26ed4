"""The 120 weekly features against tsfresh on the ones that it shares, on one core.

python -m benchmarks.features
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from tsfresh import extract_features

from meterwatch.detectors.interval.features.weekly import NAMES, weekly_features

WEEKS, PEER_WEEKS = 50_000, 1_000

# Our name for each feature, with tsfresh's calculator and its parameters.
SHARED: dict[str, tuple[str, dict[str, Any] | None]] = {
    "week_all_day_mean": ("mean", None),
    "week_all_day_max": ("maximum", None),
    "week_all_day_min": ("minimum", None),
    "week_all_day_sum": ("sum_values", None),
    **{f"share_from_{kw}_kw": ("count_above", {"t": kw / 2}) for kw in (0.25, 0.5, 1.0, 2.0)},
    "share_from_mean": ("count_above_mean", None),
    "first_max_position": ("first_location_of_maximum", None),
    "last_max_position": ("last_location_of_maximum", None),
    "first_min_position": ("first_location_of_minimum", None),
    "last_min_position": ("last_location_of_minimum", None),
    "variance": ("variance", None),
    "quartile_1": ("quantile", {"q": 0.25}),
    "median": ("median", None),
    "quartile_3": ("quantile", {"q": 0.75}),
    "skewness": ("skewness", None),
    "kurtosis": ("kurtosis", None),
    "entropy": ("binned_entropy", {"max_bins": 10}),
    **{f"autocorrelation_{n}_days": ("autocorrelation", {"lag": 48 * n}) for n in range(1, 7)},
}


def peer_features(weeks: np.ndarray) -> Callable[[], pd.DataFrame]:
    calculators: dict[str, Any] = {}
    for name, parameters in SHARED.values():
        calculators[name] = parameters and [*calculators.get(name, []), parameters]
    ids = np.repeat(np.arange(len(weeks)), weeks[0].size)
    frame = pd.DataFrame({"id": ids, "kwh": weeks.ravel().astype(np.float64)})
    return lambda: extract_features(
        frame, calculators, column_id="id", n_jobs=0, disable_progressbar=True
    )


def per_second(count: int, work: Callable[[], object]) -> float:
    """By processor time, at the best of three runs."""
    times = []
    for _ in range(3):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return count / min(times)


def main() -> None:
    weeks = np.random.default_rng(0).gamma(1.5, 0.15, (WEEKS, 7, 48)).round(3).astype(np.float32)
    cases = {"kwh": weeks, "last_day": np.arange(WEEKS)}
    peer = peer_features(weeks[:PEER_WEEKS])
    ours, theirs = weekly_features(cases)[:PEER_WEEKS], peer()
    for name, column in (
        ("variance", "variance"),
        ("autocorrelation_1_days", "autocorrelation__lag_48"),
    ):
        np.testing.assert_allclose(ours[:, NAMES.index(name)], theirs[f"kwh__{column}"], atol=1e-5)

    speed, peer_speed = (
        per_second(WEEKS, lambda: weekly_features(cases)),
        per_second(PEER_WEEKS, peer),
    )
    print("| | features | weeks a second | against tsfresh |\n|---|---|---|---|")
    print(f"| Meterwatch | {len(NAMES)} | {speed:,.0f} | {speed / peer_speed:.0f}× |")
    print(f"| tsfresh | {theirs.shape[1]} | {peer_speed:,.0f} | 1× |")


if __name__ == "__main__":
    main()
