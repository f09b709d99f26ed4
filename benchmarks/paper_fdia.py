"""Precision, recall and F1 per class of false data injection, after Wang and Zhang (2024).

    python -m benchmarks.paper_fdia --data DIR

Sliding weeks of the real homes, about a tenth of them attacked, seven classes. Each of the four
models, and LightGBM on each group of features, runs with its default parameters under three
protocols: with both leaks, with one, and with none. Finished runs are kept in
benchmarks/out/fdia/; delete that folder to start again.
"""

from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import f1_score, precision_recall_fscore_support

from benchmarks import real_weeks
from benchmarks.real_weeks import OUT, UNHURRIED, Week
from meterwatch.attacks import ATTACKS, inject
from meterwatch.core.arrays import Arrays, Flags, Floats, Ints
from meterwatch.core.progress import say
from meterwatch.data import split
from meterwatch.detectors.interval.features.weekly import GROUPS, NAMES, weekly_features
from meterwatch.detectors.interval.models.sequences import Lstm
from meterwatch.detectors.interval.models.svm import WeeklySvm
from meterwatch.detectors.interval.models.weekly_trees import FIXED, WeeklyTrees
from meterwatch.detectors.interval.networks.sequences import WeekCnnTcn, WeekLstm
from meterwatch.ml import metrics
from meterwatch.ml.model import Fitting
from meterwatch.ml.networks.export import export
from meterwatch.ml.networks.loop import train_network
from meterwatch.ml.networks.recipe import Labelled
from meterwatch.ml.trees import Trees

CLASSES = ("honest", "scale", "subtract", "clip", "random_scale", "random_mean", "outage")
NETWORKS = {"lstm": WeekLstm, "cnn-tcn": WeekCnnTcn}
MODELS = (*NETWORKS, "svm", "lightgbm", *GROUPS)
PROBE = "lightgbm + distinct values"
"""None of our 120 features notices extra decimals. This shows what one that did would gain."""
PAPER_F1 = {
    "lstm": (0.50, 0.43, 0.96, 0.87, 0.96, 0.99, 0.66),
    "cnn-tcn": (0.98, 0.99, 0.91, 0.88, 0.89, 0.92, 0.98),
    "svm": (0.99, 0.95, 0.92, 0.95, 0.96, 0.99, 0.68),
    "lightgbm": (1.00, 1.00, 1.00, 1.00, 0.98, 0.98, 0.99),
    "statistics": (0.98, 0.00, 0.85, 0.97, 0.85, 0.96, 0.59),
    "ratios": (0.98, 0.00, 0.89, 0.85, 0.92, 0.94, 0.62),
    "distribution": (1.00, 1.00, 0.99, 1.00, 0.98, 0.98, 0.99),
}
WEEKS = 36_425
"""As many as the paper has."""
ATTACKED = 0.1
THIEVES_PER_ATTACK = 2
UNROUNDED = 1e-9


@dataclass(frozen=True)
class Protocol:
    name: str
    by_meter: bool
    """Otherwise weeks are split at random, and the same homes steal on both sides."""
    rounded: bool
    """Otherwise attacked readings have more decimals than the meter gives."""


PROTOCOLS = (
    Protocol("both leaks", by_meter=False, rounded=False),
    Protocol("split by meter", by_meter=True, rounded=False),
    Protocol("no leak", by_meter=True, rounded=True),
)


@dataclass(frozen=True)
class Experiment:
    cases: Arrays
    classes: Ints
    meter_ids: np.ndarray
    train: Flags
    validation: Flags
    test: Flags


@cache
def sampled_weeks(data: Path) -> list[Week]:
    weeks = real_weeks.whole_weeks(real_weeks.real_readings(data))
    return [weeks[i] for i in np.random.default_rng(0).permutation(len(weeks))[:WEEKS]]


@cache
def experiment(data: Path, protocol: Protocol) -> Experiment:
    weeks, rng = sampled_weeks(data), np.random.default_rng(0)
    meter_ids = np.array([meter_id for meter_id, _ in weeks])
    attacks = np.arange(1, len(CLASSES))
    if protocol.by_meter:
        classes = rng.choice(attacks, len(weeks)) * (rng.random(len(weeks)) < ATTACKED)
        place = split.lottery(meter_ids)
    else:
        homes = rng.permutation(np.unique(meter_ids))
        thieves = dict(zip(homes, attacks.repeat(THIEVES_PER_ATTACK), strict=False))
        classes = np.array([thieves.get(meter_id, 0) for meter_id in meter_ids])
        place = rng.random(len(weeks))

    kwh = np.stack([home.kwh[-7:] for _, home in weeks])
    for row in np.flatnonzero(classes):
        resolution = weeks[row][1].resolution if protocol.rounded else UNROUNDED
        if theft := inject(kwh[row], ATTACKS[CLASSES[classes[row]]], 0, rng, resolution):
            kwh[row] = theft.kwh
        else:
            classes[row] = 0
    cases = {"kwh": kwh.astype(np.float32), "last_day": np.array([w.last_day for _, w in weeks])}
    # 70/30, with a seventh of the 70 set aside to stop training.
    sides = place >= 0.4, (place >= 0.3) & (place < 0.4), place < 0.3
    return Experiment(cases, classes, meter_ids, *sides)


def network_scores(name: str, made: Experiment) -> Floats:
    weeks = Labelled(Lstm.encode(made.cases), made.classes)
    train, validation, test = (
        weeks.take(np.flatnonzero(side)) for side in (made.train, made.validation, made.test)
    )
    fitting = Fitting(UNHURRIED)
    build = partial(NETWORKS[name], train.inputs["week"], Lstm.defaults["width"], len(CLASSES))
    fitted = train_network(build, train, validation, Lstm.recipe(Lstm.defaults, fitting), fitting)
    return export(fitted.network, train.inputs).run(test.inputs)


def tree_scores(name: str, made: Experiment) -> Floats:
    columns = [NAMES.index(feature) for feature in GROUPS.get(name, NAMES)]
    features = weekly_features(made.cases)[:, columns]
    if name == PROBE:
        features = np.column_stack([features, [len(np.unique(kwh)) for kwh in made.cases["kwh"]]])
    train, validation = ((features[s], made.classes[s]) for s in (made.train, made.validation))
    params = FIXED | WeeklyTrees.defaults | {"objective": "multiclass", "num_class": len(CLASSES)}
    return Trees.fit(train, validation, params).predict(features[made.test])


def predictions(name: str, made: Experiment) -> Ints:
    if name == "svm":
        features = WeeklySvm.encode(made.cases)["features"]
        svm = WeeklySvm.build(WeeklySvm.defaults, seed=0)
        return svm.fit(features[made.train], made.classes[made.train]).predict(features[made.test])
    if name in NETWORKS:
        return network_scores(name, made).argmax(axis=1)
    return tree_scores(name, made).argmax(axis=1)


def measure(data: Path, protocol: Protocol, name: str) -> dict[str, list]:
    say(f"{name}, {protocol.name}")
    made = experiment(data, protocol)
    truth, named = made.classes[made.test], predictions(name, made)
    macro = metrics.by_meter(
        lambda rows: f1_score(truth[rows], named[rows], average="macro"),
        made.meter_ids[made.test].tolist(),
    )
    per_class = precision_recall_fscore_support(truth, named, zero_division=0)[:3]
    return {"macro_f1": list(macro), "per_class": np.transpose(per_class).tolist()}


def plot(results: dict[Protocol, dict[str, dict]], path: Path) -> None:
    bars = {"the paper": [np.mean(PAPER_F1[name]) for name in MODELS]} | {
        f"ours, {protocol.name}": [figures[name]["macro_f1"][0] for name in MODELS]
        for protocol, figures in results.items()
    }
    figure, axes = plt.subplots(figsize=(8, 3.6), layout="constrained")
    colours = ("0.7", "#f2b880", "#7fb2d6", "#1f4e79")
    for offset, (label, heights) in enumerate(bars.items()):
        places = np.arange(len(MODELS)) + 0.2 * (offset - 1.5)
        axes.bar(places, heights, 0.2, label=label, color=colours[offset])
    labels = [f"lightgbm,\n{name}" if name in GROUPS else name for name in MODELS]
    axes.set_xticks(range(len(MODELS)), labels)
    axes.set(ylabel="macro-F1 over seven classes", ylim=(0, 1))
    axes.set_title("Naming injected attacks on real homes", fontsize=11)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    data = real_weeks.parser_with_data(__doc__).parse_args().data

    def result(protocol: Protocol, name: str) -> dict:
        path = OUT / "fdia" / f"{name}_{protocol.name}.json".replace(" ", "_")
        return real_weeks.remembered(path, partial(measure, data, protocol, name))

    results = {each: {name: result(each, name) for name in (*MODELS, PROBE)} for each in PROTOCOLS}
    for protocol, figures in results.items():
        print(f"{protocol.name.capitalize()}: precision / recall / F1 on injected attacks.\n")
        rows = [
            [
                name,
                *("{:.2f} / {:.2f} / {:.2f}".format(*each) for each in figures[name]["per_class"]),
                "{:.2f} ({:.2f}–{:.2f})".format(*figures[name]["macro_f1"]),
                f"{np.mean(PAPER_F1[name]):.2f}" if name in PAPER_F1 else "",
            ]
            for name in figures
        ]
        real_weeks.print_table(["model", *CLASSES, "macro-F1", "the paper's"], rows)
    plot(results, OUT / "paper_fdia.png")


if __name__ == "__main__":
    main()
