"""Detection on real homes with injected attacks, graded by an outside exam script.

    python -m benchmarks.exam --exam exam.py [--data DIR] [exam] [unseen] [left-out] [other-fleet]

exam         `onset` against `lightgbm`, with default settings, for each seed
unseen       the same models, on the kinds of tampering in unseen.py
left-out     recall on each attack by an `onset` that never saw it or a variant of it
other-fleet  both models on seven weeks of 15-minute readings, in 10 Wh steps, with heating

Workspaces and grades are kept in --out, so an interrupted run goes on. Empty it after a change.
"""

import argparse
import importlib.util
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import polars as pl

from benchmarks.commands import BenchmarkWorkspace
from benchmarks.real_weeks import OUT, UNHURRIED, parser_with_data, remembered
from benchmarks.unseen import UNSEEN
from meterwatch.attacks import ATTACKS

MODELS = ("onset", "lightgbm")
LEFT_OUT_EXAMPLES = 40_000
"""With one trial, this keeps seven trainings short. The default number does better."""
Grade = dict[str, float]


class Exam:
    def __init__(self, script: Path, data: Path, out: Path) -> None:
        self.out = out
        spec = importlib.util.spec_from_file_location("exam", script)
        assert spec and spec.loader
        self.script: Any = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.script)
        self.homes = pl.read_parquet([data / "homes" / f"{n}.parquet" for n in ("london", "nsw")])

    def paper(self, seed: int, part: str) -> tuple[pl.DataFrame, ...]:
        """Readings to train on, readings to score and the truth, as the script's `make` gives."""
        rng = np.random.default_rng(seed)
        other_fleet = part == "other-fleet"
        homes = heated_quarter_hours(self.homes) if other_fleet else self.homes
        ids = homes["meter_id"].unique().sort().to_list()
        held_out = rng.choice(ids, len(ids) * 3 // 10, replace=False).tolist()
        train, tested = (
            homes.filter(pl.col("meter_id").is_in(held_out) == side) for side in (False, True)
        )
        if part == "unseen":
            return train, *self.script.make_cases(tested, rng, attacks=UNSEEN)
        if not other_fleet:
            return train, *self.script.make_cases(tested, rng)
        start = pl.col("timestamp").median().over("meter_id").dt.truncate("1d")
        seven_weeks = pl.col("timestamp").is_between(start, start + pl.duration(weeks=7), "left")
        return train.filter(seven_weeks), *self.script.make_cases(tested, rng, weeks=7)

    def sit(self, model: str, seed: int, part: str, leave_out: str = "") -> Grade:
        train, cases, truth = self.paper(seed, part)
        other_fleet = part == "other-fleet"
        homes = "other-fleet" if other_fleet else "homes"
        workspace = BenchmarkWorkspace.train_champion(
            self.out / f"{model}-{seed}-{leave_out or homes}",
            {"train.parquet": train},
            "interval",
            model,
            trials=1 if leave_out else None,
            networks={"seconds": UNHURRIED.networks.seconds},
            interval={"leave_out": [leave_out], "examples": LEFT_OUT_EXAMPLES} if leave_out else {},
        )
        leads = workspace.score_files({"cases.parquet": cases})
        return self.script.grade(truth, leads, 0.05 if other_fleet else 0.01)


def heated_quarter_hours(homes: pl.DataFrame) -> pl.DataFrame:
    """The same homes with a thermostat's heater, each half-hour split unevenly in two."""
    rng = np.random.default_rng(0)
    homes = homes.drop_nulls().unique(["meter_id", "timestamp"]).sort("meter_id", "timestamp")
    return pl.concat(_heated(home, rng) for home in homes.partition_by("meter_id"))


def _heated(home: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    seconds = (home["timestamp"].dt.epoch("s").to_numpy()[:, None] + [0, 900]).ravel()
    first = rng.beta(6, 6, len(home))
    use = (home["kwh"].to_numpy()[:, None] * np.stack([first, 1 - first], axis=1)).ravel()
    day, hour = (seconds - seconds[0]) // 86400, seconds % 86400 / 3600
    weather = np.convolve(rng.normal(0, 1.5, day[-1] + 5), np.ones(5), "valid")[day]
    outdoors = 9 + 7 * np.cos(2 * np.pi * (day / 365 + rng.random())) + weather
    setting = np.where((hour > rng.uniform(5, 8)) & (hour < rng.uniform(21, 24)), 19, 14)
    duty = np.clip((setting - outdoors + 3 * np.cos(2 * np.pi * (hour - 4) / 24)) / 25, 0, 1)
    running = np.diff(np.floor(np.cumsum(duty)), prepend=0)
    kwh = (use + running * rng.uniform(1.5, 4) / 4 * rng.normal(1, 0.02, len(use))).round(2)
    stamps = (seconds * 1000).astype("datetime64[ms]")
    return pl.DataFrame({"meter_id": home["meter_id"][0], "timestamp": stamps, "kwh": kwh})


def comparison(grades: dict[str, list[Grade]]) -> Iterator[str]:
    yield f"| mean (each seed) | {' | '.join(grades)} |\n|---|---|---|"
    for figure in grades["onset"][0]:
        by_model = ([grade[figure] for grade in seeds] for seeds in grades.values())
        cells = (f"{mean(each):.3f} ({', '.join(map(str, each))})" for each in by_model)
        yield f"| {figure} | {' | '.join(cells)} |"
    ours, theirs = (1 - mean(grade["recall"] for grade in grades[model]) for model in MODELS)
    yield f"| misses, against lightgbm's | {ours / theirs:.3f} | 1 |"


def report(part: str, options: argparse.Namespace) -> Iterator[str]:
    exam = cache(partial(Exam, options.exam, options.data, options.out))

    def grade(model: str, seed: int, leave_out: str = "") -> Grade:
        return remembered(
            options.out / f"{part}-{leave_out or model}-{seed}.json",
            lambda: exam().sit(model, seed, part, leave_out),
        )

    if part != "left-out":
        yield from comparison({m: [grade(m, seed) for seed in options.seeds] for m in MODELS})
        return
    # One training per attack, with the seeds taken in turn.
    recalls = {
        attack: grade("onset", options.seeds[i % len(options.seeds)], attack)[f"recall_{attack}"]
        for i, attack in enumerate(ATTACKS)
    }
    yield "| attack left out | its recall |\n|---|---|"
    for attack, recall in (recalls | {"mean": mean(recalls.values())}).items():
        yield f"| {attack} | {recall:.3f} |"


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("parts", nargs="*", default=["exam"])
    parser.add_argument("--exam", type=Path, required=True, help="the exam script")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=OUT / "exam")
    options = parser.parse_args()
    if odd := set(options.parts) - {"exam", "unseen", "left-out", "other-fleet"}:
        parser.error(f"unknown part {odd.pop()!r}")
    for part in options.parts:
        print(f"\n{part}: real homes, injected attacks\n", *report(part, options), sep="\n")


if __name__ == "__main__":
    main()
