"""Accuracy against the share C that a part-time thief reports, after Zheng et al. (2022).

    python -m benchmarks.paper_bi_resnet --data DIR [--budget N] [--model NAME]...
                                         [--smooth] [--share C]...

Real homes, summed to hours, with injected attacks. Each network trains once per C, for one pass
over two honest weeks to each stolen one, and takes its threshold from the validation homes.
`onset` trains once, as the product trains it, and also sees the weeks before. Finished runs are
kept in benchmarks/out/bi_resnet/; delete that folder to start again.
"""

import math
import tempfile
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import polars as pl

from benchmarks import real_weeks
from benchmarks.real_weeks import OUT, UNHURRIED, Week
from benchmarks.year import to_frame
from meterwatch.attacks import inject, papers
from meterwatch.core.arrays import Arrays, Flags, Floats, Rng, concatenate
from meterwatch.core.progress import say
from meterwatch.data import split
from meterwatch.data.fleet import MemoryFleet
from meterwatch.data.frames import readings_from_frame
from meterwatch.data.readings import Readings
from meterwatch.detectors import catalog
from meterwatch.detectors.interval.augmentation import MeterGrid
from meterwatch.detectors.interval.windows import half_hourly, sufficient
from meterwatch.ml import metrics
from meterwatch.ml.model import Dataset, Fitting
from meterwatch.trained import TrainedModel
from meterwatch.training.local import train_in_memory

FACTORS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
MODELS = ("ts-bi-resnet", "bi-resnet", "resnet", "lstm", "onset")
PAPER = {0.2: 0.98, 0.3: 0.98, 0.4: 0.98, 0.5: 0.98, 0.8: 0.908, 0.9: 0.819}
"""TS-Bi-ResNet's accuracy, where the paper's text gives it. Up to 0.5 it says "or more"."""
TRAINING_WEEKS = 9000
VALIDATION_PAIRS = 250
TEST_PAIRS = 500
LSTM_EPOCHS = 8


def case_of(home: MeterGrid, factor: float | None, rng: Rng) -> Arrays:
    """The window in whole hours, tampered with from 7 to 28 days before its end if C is given."""
    kwh = home.kwh.reshape(len(home.kwh), 24, -1).sum(axis=2)
    if factor is not None:
        start = 24 * (len(kwh) - min(rng.integers(7, 29), len(kwh) - 21))
        attack = partial(papers.part_time, factor=factor)
        kwh = inject(kwh, attack, start, rng, home.resolution, min_share=-math.inf).kwh
    return {"kwh": half_hourly(kwh)[None], "last_day": np.array([home.last_day])}


def smooth_homes(homes: int = 100, weeks: int = 40) -> Readings:
    """Like the paper's: a fixed weekly schedule, the weather, and little noise."""
    rng, days = np.random.default_rng(0), np.arange(7 * weeks)[:, None]
    hours, at_home = np.arange(48) / 2, days % 7 >= 5
    weather = np.convolve(rng.normal(0, 1.2, len(days) + 4), np.ones(5), "valid")[:, None]
    outdoors = (
        15 - 10 * np.cos(2 * np.pi * days / 365) + weather - 4 * np.cos((hours - 3) * np.pi / 12)
    )

    def peak(hour: float, width: float) -> Floats:
        return np.exp(-(((hours - rng.normal(hour, 0.5)) / width) ** 2)) * rng.uniform(0.7, 1.3)

    def home() -> Floats:
        schedule = 0.4 + 0.5 * peak(7.5, 1.5) + peak(19, 2.5) + 0.4 * at_home * peak(13, 3)
        climate = rng.uniform(0.01, 0.03) * np.maximum(np.abs(outdoors - 19) - 3, 0)
        return (schedule + climate) * rng.lognormal(-0.7, 0.3) * rng.normal(1, 0.02, outdoors.shape)

    frames = [to_frame(f"M{index}", home().round(3), last_day=20_000) for index in range(homes)]
    return readings_from_frame(pl.concat(frames))


class Experiment:
    """The same weeks and the same periods of theft for every model and every C."""

    def __init__(self, data: Path, budget: float, smooth: bool) -> None:
        self.data, self.budget, self.smooth = data, budget, smooth

    @cached_property
    def fleet(self) -> MemoryFleet:
        return MemoryFleet(smooth_homes() if self.smooth else real_weeks.real_readings(self.data))

    @cached_property
    def sides(self) -> dict[str, list[Week]]:
        sides: dict[str, list[Week]] = {"train": [], "validation": [], "test": []}
        names = {split.TEST: "test", split.VALIDATION: "validation"}
        for meter_id, home in real_weeks.whole_weeks(self.fleet.readings):
            if sufficient(half_hourly(home.kwh)[None])[0]:
                sides[names.get(split.folds([meter_id])[0], "train")].append((meter_id, home))
        say(", ".join(f"{len(dict(weeks))} {side} homes" for side, weeks in sides.items()))
        return sides

    def examples(self, side: str, factor: float, encode: Callable[[Arrays], Arrays]) -> Dataset:
        rng, weeks = np.random.default_rng(0), self.sides[side]
        order = rng.permutation(len(weeks))
        if side == "train":
            drawn = np.resize(order, round(TRAINING_WEEKS * self.budget))
            thefts = np.arange(len(drawn)) % 3 == 0
        else:
            drawn = order[: TEST_PAIRS if side == "test" else VALIDATION_PAIRS].repeat(2)
            thefts = np.arange(len(drawn)) % 2 == 0
        inputs = [
            encode(case_of(weeks[week][1], factor if theft else None, rng))
            for week, theft in zip(drawn, thefts, strict=True)
        ]
        truth = pl.DataFrame({"meter_id": [weeks[week][0] for week in drawn], "theft": thefts})
        return Dataset(concatenate(inputs), truth)

    def accuracy(self, name: str, factor: float) -> metrics.Estimate:
        say(f"{name} at C = {factor}")
        test = self.examples("test", factor, lambda cases: cases)
        if name == "onset":
            flagged = self.onset.judge()(test.inputs) > 0
        else:
            flagged = self._network_flags(name, factor, test.inputs)
        right = flagged == test.labels
        return metrics.by_meter(lambda rows: right[rows].mean(), test.truth["meter_id"].to_list())

    def _network_flags(self, name: str, factor: float, cases: Arrays) -> Flags:
        model_class = catalog.model_class("interval", name)
        params = model_class.defaults | {"epochs": LSTM_EPOCHS if name == "lstm" else 1}
        train = self.examples("train", factor, model_class.encode)
        model = model_class.fit(train, None, params, Fitting(UNHURRIED))
        validation = self.examples("validation", factor, model_class.encode)
        threshold = best_threshold(model.predict(validation.inputs), validation.labels)
        return model.judge(cases) > threshold

    @cached_property
    def onset(self) -> TrainedModel:
        with tempfile.TemporaryDirectory() as folder:
            return train_in_memory(self.fleet, UNHURRIED, "interval", "onset", Path(folder), 1)


def best_threshold(scores: Floats, labels: Flags) -> float:
    accuracies = ((scores > scores[:, None]) == labels).mean(axis=1)
    return float(np.median(scores[accuracies == accuracies.max()]))


def plot(results: dict[str, list[metrics.Estimate]], path: Path) -> None:
    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    for name, estimates in results.items():
        value, low, high = 100 * np.array(estimates).T
        axes.plot(FACTORS, value, marker="o", markersize=4, label=name)
        axes.fill_between(FACTORS, low, high, alpha=0.08)
    reported = [100 * accuracy for accuracy in PAPER.values()]
    axes.plot(list(PAPER), reported, "kx", label="the paper's TS-Bi-ResNet, simulated homes")
    axes.axhline(50, color="grey", linestyle=":", label="flagging nobody")
    axes.set(xlabel="C: the share reported during a theft", ylabel="accuracy, %")
    axes.set_title("Injected part-time theft on real test homes, with 95% intervals", fontsize=11)
    axes.legend(fontsize=8, frameon=False, loc="lower left", bbox_to_anchor=(0, 0.06))
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = real_weeks.parser_with_data(__doc__)
    parser.add_argument("--budget", type=float, default=1, help="multiplies the training weeks")
    parser.add_argument("--model", action="append", choices=MODELS)
    parser.add_argument("--smooth", action="store_true", help="simulated homes, not real ones")
    parser.add_argument("--share", action="append", type=float, choices=FACTORS)
    options = parser.parse_args()
    experiment = Experiment(options.data, options.budget, options.smooth)
    factors, homes = options.share or FACTORS, "smooth_" if options.smooth else ""

    def result(name: str, factor: float) -> metrics.Estimate:
        path = OUT / "bi_resnet" / f"{homes}{name}_{factor}_budget_{options.budget:g}.json"
        run = partial(experiment.accuracy, name, factor)
        return metrics.Estimate(*real_weeks.remembered(path, run))

    results = {name: [result(name, c) for c in factors] for name in options.model or MODELS}
    print("Accuracy in % on balanced test weeks (flagging nobody: 50), with 95% intervals.\n")
    rows = [
        [name, *(f"{100 * e.value:.1f} ({100 * e.low:.0f}–{100 * e.high:.0f})" for e in estimates)]
        for name, estimates in results.items()
    ]
    real_weeks.print_table(["C", *map(str, factors)], rows)
    if not (options.smooth or options.share):
        plot(results, OUT / "paper_bi_resnet.png")


if __name__ == "__main__":
    main()
