"""What an engineer would write instead of `meterwatch score`: Polars, NumPy and LightGBM.

It reads only the last week, assumes a clean half-hourly file sorted by meter, computes the
paper's 120 features, and explains nothing.

    python -m benchmarks.peer_script READINGS.parquet TREES.txt OUT.csv
"""

import datetime as dt
import sys

import lightgbm
import numpy as np
import polars as pl

BANDS = [slice(0, 48), slice(0, 12), slice(12, 20), slice(20, 34), slice(34, 48)]
CHUNK = 2000  # meters at a time, which keeps the arrays in the cache


def last_week(path: str) -> tuple[pl.Series, np.ndarray, int]:
    scan = pl.scan_parquet(path)
    end = scan.select(pl.col("timestamp").max()).collect().item()
    start = end - dt.timedelta(days=7, minutes=-30)
    slot = (pl.col("timestamp") - start).dt.total_minutes() // 30
    rows = scan.filter(pl.col("timestamp") >= start).select("meter_id", "kwh", slot=slot).collect()
    meter = rows["meter_id"].rle_id().to_numpy()
    week = np.zeros((meter[-1] + 1, 336), np.float32)
    week[meter, rows["slot"].to_numpy()] = rows["kwh"].to_numpy()
    return rows["meter_id"].rle().struct["value"], week, start.weekday()


def features(week: np.ndarray, first_weekday: int) -> np.ndarray:
    days = week.reshape(-1, 7, 48)
    weekend = (np.arange(7) + first_weekday) % 7 >= 5
    statistics, ratios, totals = [], [*(days.mean(2) / days.max(2)).T], []
    for day_set in (days, days[:, ~weekend], days[:, weekend]):
        means = []
        for band in BANDS:
            part = day_set[:, :, band]
            total, high, low = part.sum((1, 2)), part.max((1, 2)), part.min((1, 2))
            means.append(total / part[0].size)
            statistics += [means[-1], high, low, total]
            ratios.append(means[-1] / high)
        ratios += [statistics[-18] / means[0], *(mean / means[1] for mean in means[2:])]
        totals.append((means[0], statistics[-17]))
    ratios += [part[which] / totals[0][which] for part in totals[1:] for which in (0, 1)]
    return np.column_stack([*statistics, *ratios, *distribution(week)])


def distribution(week: np.ndarray) -> list[np.ndarray]:
    centred = week - week.mean(1, keepdims=True)
    squared, back = centred * centred, week[:, ::-1]
    variance, shares = squared.mean(1), week / week.sum(1, keepdims=True)
    return [
        *((week >= kw / 2).mean(1) for kw in (0.25, 0.5, 1, 2)),
        (centred >= 0).mean(1),
        *(week.argmax(1), 335 - back.argmax(1), week.argmin(1), 335 - back.argmin(1)),
        variance,
        *np.sort(week)[:, [84, 168, 252]].T,
        (squared * centred).mean(1) / variance**1.5,
        (squared * squared).mean(1) / variance**2,
        -(shares * np.log(shares + 1e-12)).sum(1),
        *((centred[:, lag:] * centred[:, :-lag]).mean(1) / variance for lag in range(48, 336, 48)),
    ]


def train(readings: str, trees: str) -> None:
    """Trees of an ordinary size, against scaled weeks. Only their cost matters here."""
    _, week, weekday = last_week(readings)
    rng = np.random.default_rng(0)
    stolen = rng.random(len(week)) < 0.5
    week[stolen] *= rng.uniform(0.2, 0.8, (stolen.sum(), 1))
    with np.errstate(all="ignore"):
        rows = lightgbm.Dataset(features(week, weekday), stolen)
    lightgbm.train({"objective": "binary", "verbose": -1}, rows, 400).save_model(trees)


def main(readings: str, trees: str, out: str) -> None:
    meter_ids, week, weekday = last_week(readings)
    with np.errstate(all="ignore"):
        chunks = [features(week[at : at + CHUNK], weekday) for at in range(0, len(week), CHUNK)]
    probability = lightgbm.Booster(model_file=trees).predict(np.vstack(chunks))
    leads = pl.DataFrame({"meter_id": meter_ids, "probability": probability})
    leads.sort("probability", descending=True).write_csv(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
