"""Lü et al.'s comparison on SGCC's January: class-balanced against plain loss, and four models.

The paper's 70/30 split, with the product's own validation and test meters inside the 70.
"""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import real_inspections as real
from benchmarks.real_weeks import OUT, UNHURRIED, parser_with_data, print_table
from meterwatch.core.arrays import Flags, Floats
from meterwatch.data import split
from meterwatch.data.fleet import MemoryFleet
from meterwatch.data.frames import readings_from_frame
from meterwatch.data.plausible import possible
from meterwatch.data.tables import Tables
from meterwatch.ml import metrics
from meterwatch.settings.detection import HistorySettings
from meterwatch.training.local import train_in_memory

TRAIN_SHARE = 0.7
RUNS = [
    (model, loss) for model in ("cb-lstm", "rnn", "mlp") for loss in ("class-balanced", "plain")
]


def build_fleet(customers: pl.DataFrame) -> MemoryFleet:
    """Convert rows of `read_sgcc` to readings and undated inspections."""
    rows = (
        customers.drop("FLAG")
        .unpivot(index="CONS_NO")
        .select(
            meter_id="CONS_NO",
            timestamp=pl.col("variable").str.to_datetime("%m/%d/%Y"),
            kwh=pl.col("value").cast(pl.Float64),
        )
    )
    tables = Tables(inspections=real.get_sgcc_inspections(customers))
    return MemoryFleet(possible(readings_from_frame(rows), UNHURRIED), tables)


def log_odds(train: MemoryFleet, test: MemoryFleet, model: str, loss: str) -> Floats:
    """The network's own output, before calibration, as the paper cuts it at one half."""
    settings = UNHURRIED.model_copy(update={"history": HistorySettings(loss=loss)})
    with tempfile.TemporaryDirectory() as directory:
        trained = train_in_memory(train, settings, "history", model, Path(directory), trials=1)
    cases = trained.detector(settings).cases(test.readings, Tables())
    scores = np.full(len(test.readings), -np.inf)
    scores[cases.meters] = trained.model.judge(cases.arrays)
    return scores


def at_one_half(scores: Floats, thefts: Flags) -> list[str]:
    called = scores > 0
    shares = (called == thefts, called[thefts], called[~thefts])
    return [f"{metrics.share(each):.1%}" for each in shares]


def plot(runs: dict[str, Floats], thefts: Flags) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for number, (name, scores) in enumerate(runs.items()):
        found = np.cumsum(thefts[np.argsort(-scores, kind="stable")])
        visits = np.arange(1, len(found) + 1)
        style = {"color": f"C{number // 2}", "linestyle": "--" if number % 2 else "-"}
        axes.plot(visits[19:], 100 * (found / visits)[19:], label=name, **style)
    axes.axhline(100 * thefts.mean(), color="grey", linestyle=":", label="at random")
    axes.set(xscale="log", xlabel="meters inspected, best first", ylabel="found stealing (%)")
    axes.set(title="SGCC, January 2014: real inspections", ylim=(0, 100))
    axes.legend(frameon=False)
    OUT.mkdir(exist_ok=True)
    figure.savefig(OUT / "paper_class_balanced.png", dpi=100)


def main() -> None:
    customers = real.read_sgcc(parser_with_data(__doc__).parse_args().data)
    is_train = split.lottery(customers["CONS_NO"], "benchmark") < TRAIN_SHARE
    train, test = build_fleet(customers.filter(is_train)), build_fleet(customers.filter(~is_train))
    meter_ids = test.readings.meter_ids
    thefts = np.isin(meter_ids, customers.filter(FLAG="1")["CONS_NO"].to_list())
    runs = {f"{model}, {loss}": log_odds(train, test, model, loss) for model, loss in RUNS}
    runs["boosted"] = log_odds(train, test, "boosted", "plain")
    rows = [
        [name, *real.format_metrics(scores, thefts, meter_ids)[:3], *at_one_half(scores, thefts)]
        for name, scores in runs.items()
    ]
    nobody = np.zeros(len(thefts))
    chance = ["0.500", f"{thefts.mean():.3f}", "0"]
    rows.append(["flagging nobody", *chance, *at_one_half(nobody, thefts)])
    print(f"{len(thefts):,} meters held out, {thefts.sum()} of them found stealing.\n")
    print_table(
        ["model, loss", *list(real.FIGURES)[:3], "accuracy", "caught", "false alarms"], rows
    )
    plot(runs, thefts)


if __name__ == "__main__":
    main()
