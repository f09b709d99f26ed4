"""The plots that go with a training run."""

import numpy as np
from matplotlib.figure import Figure

from meterwatch.training.report import ModelReport


def plots(contender: ModelReport) -> dict[str, Figure]:
    if not contender.recall_curve:
        return {}
    title = f"{contender.model}: {contender.meters['test']} test meters, {contender.source} labels"
    return {
        "recall_by_attack": _recall_by_attack(contender, title),
        "recall_against_false_alarms": _recall_curve(contender, title),
    }


def _recall_by_attack(contender: ModelReport, title: str) -> Figure:
    recalls = {name: each for name, each in contender.test.items() if name.startswith("recall")}
    names = [name.partition("_")[2] or "all" for name in recalls]
    value, low, high = np.array(list(recalls.values())).T
    figure = Figure(figsize=(6.4, 1.5 + 0.25 * len(names)), layout="constrained")
    axes = figure.subplots()
    axes.hlines(names, low, high)
    axes.plot(value, names, "o")
    axes.invert_yaxis()
    axes.set(title=title, xlabel="recall at 1% false alarms, with 95% interval", xlim=(0, 1.02))
    return figure


def _recall_curve(contender: ModelReport, title: str) -> Figure:
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    axes.semilogx(*np.array(contender.recall_curve).T)
    axes.set(title=title, xlabel="false alarms", ylabel="recall", ylim=(0, 1.02))
    return figure
