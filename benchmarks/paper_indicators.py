"""Huang et al.'s comparisons: three models on the expert sample and as simulated data grows, and
what the edge screen saves."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import edge_screen
from benchmarks.real_weeks import OUT, UNHURRIED, parser_with_data, print_table
from meterwatch.core.arrays import Flags, Floats
from meterwatch.detectors import catalog
from meterwatch.detectors.base import Request
from meterwatch.detectors.indicator.features import NAMES, indicators
from meterwatch.ml import metrics
from meterwatch.ml.model import Dataset, Fitting
from meterwatch.simulate import simulate_fleet

MODELS = tuple(catalog.MODELS["indicator"])
FOLDS = 5
SIZES = (50, 150, 500, 1500)
DRAWS = 3


def dataset(features: Floats, thefts: Flags) -> Dataset:
    return Dataset({"features": features.astype(np.float32)}, pl.DataFrame({"theft": thefts}))


def scores_of(model: str, train: Dataset, test: Dataset) -> Floats:
    kind = catalog.model_class("indicator", model)
    return kind.fit(train, None, kind.defaults, Fitting(UNHURRIED)).predict(test.inputs)


def on_expert_sample(data: Path) -> None:
    """Its rows repeat, so a random split tests mostly on rows that were also trained on."""
    table = pl.read_csv(data / "expert" / "indicators.csv")
    sample = dataset(table.select(NAMES).to_numpy(), table["theft"].to_numpy() == 1)
    rng, thefts = np.random.default_rng(0), sample.labels
    _, alike = np.unique(sample.inputs["features"], axis=0, return_inverse=True)
    splits = {
        "at random": rng.permutation(len(sample)) % FOLDS,
        "equal rows together": rng.permutation(alike.max() + 1)[alike] % FOLDS,
    }
    rows = []
    for name, fold in splits.items():
        for model in MODELS:
            scores = np.zeros(len(sample))
            for held in (fold == each for each in range(FOLDS)):
                scores[held] = scores_of(model, sample.where(~held), sample.where(held))
            rows.append([f"`{model}`", name, *_cells(scores, thefts)])
    rows.append(["flagging nobody", "", *_cells(np.zeros(len(sample)), thefts)])
    print(f"The expert sample: {len(sample)} rows, {thefts.sum()} thefts, {FOLDS} folds.\n")
    print_table(["model", "split", "PR-AUC", "accuracy", "false alarms", "missed"], rows)


def _cells(scores: Floats, thefts: Flags) -> list[str]:
    called = scores > 0
    shares = (called == thefts, called[~thefts], ~called[thefts])
    return [f"{metrics.pr_auc(scores, thefts):.3f}", *(f"{each.mean():.1%}" for each in shares)]


def simulated_inspections(prefix: str, fleets: int) -> Dataset:
    detector, chunks = catalog.detector("indicator", UNHURRIED), []
    for seed in range(fleets):
        fleet = simulate_fleet(1000, 12, seed, prefix=prefix, thieves=0.1)
        chunks += detector.examples(fleet, Request())
    features = np.concatenate([indicators(chunk.arrays) for chunk in chunks])
    return dataset(features, np.concatenate([chunk.truth["theft"] for chunk in chunks]))


def as_data_grows() -> None:
    pool, test = simulated_inspections("TRAIN", 5), simulated_inspections("TEST", 4)
    rng = np.random.default_rng(0)
    orders = [rng.permutation(len(pool)) for _ in range(DRAWS)]
    curves = {}
    for model in MODELS:
        runs = [[scores_of(model, pool.where(o < n), test) for o in orders] for n in SIZES]
        curves[model] = [np.mean([metrics.pr_auc(s, test.labels) for s in run]) for run in runs]
    print(
        f"Simulated fleets: PR-AUC on {len(test):,} inspections, {test.labels.mean():.0%} of them "
        f"thefts; the mean of {DRAWS} training sets.\n"
    )
    rows = [[f"`{name}`", *(f"{each:.3f}" for each in curve)] for name, curve in curves.items()]
    print_table(["inspections trained on", *(f"{size:,}" for size in SIZES)], rows)
    plot(curves)


def plot(curves: dict[str, list[float]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6, 3.5), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.plot(SIZES, curve, "o-", label=name)
    axes.set(xscale="log", xlabel="inspections trained on", ylabel="PR-AUC")
    axes.set(title="Indicator models on simulated fleets")
    axes.set_xticks(SIZES, [f"{size:,}" for size in SIZES])
    axes.legend(frameon=False)
    OUT.mkdir(exist_ok=True)
    figure.savefig(OUT / "paper_indicators.png", dpi=100)


def main() -> None:
    on_expert_sample(parser_with_data(__doc__).parse_args().data)
    as_data_grows()
    edge_screen.main()


if __name__ == "__main__":
    main()
