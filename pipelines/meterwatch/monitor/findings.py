"""One signal in one group of meters, against the limits learned from the reference."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from meterwatch.core.arrays import Floats
from meterwatch.ml import metrics
from meterwatch.monitor.reference import Baseline
from meterwatch.monitor.signals import SIGNALS, Signal
from meterwatch.settings import Settings
from meterwatch.settings.operation import MonitorSettings


@dataclass(frozen=True)
class Finding:
    name: str
    signal: Signal
    group: str
    meters: int
    value: float
    usual: float
    low: float
    high: float

    @property
    def alarming(self) -> bool:
        return not self.low <= self.value <= self.high

    @property
    def sentence(self) -> str:
        text, limit = self.signal.text, self.low if self.value < self.low else self.high
        return (
            f"among {self.group.lower()} ({self.meters:,} meters), "
            f"{self.signal.sentence.format(text(self.value))}; "
            f"usual is {text(self.usual)}, and the limit is {text(limit)}"
        )


def compare(
    name: str, values: Floats, baseline: Baseline, group: str, settings: MonitorSettings
) -> Finding | None:
    """The limit allows for how far the reference's own periods strayed, and for a small group."""
    signal, values = SIGNALS[name], values[np.isfinite(values)]
    if len(values) < settings.min_meters / 2:
        return None
    lowest, highest = np.quantile(list(baseline.by_period.values()), [0.05, 0.95])
    swing = highest - (baseline.usual if signal.unit == "share" else lowest)
    smallest = signal.smallest * (settings.tolerance if signal.means == "drift" else 1)
    noise = signal.standard_errors * baseline.spread / np.sqrt(len(values))
    reach, usual = float(max(smallest, swing) + noise), baseline.usual
    low = 0.0 if signal.unit == "share" else usual - reach
    value = signal.average(values)
    return Finding(name, signal, group, len(values), value, usual, low, usual + reach)


PRECISION = Signal("Precision", "{} of the leads were theft", "drift", smallest=0.5)


def precision(outcomes: pl.DataFrame, settings: MonitorSettings) -> Finding | None:
    """Inspected leads, against the probabilities that the champion gave them."""
    settled = outcomes.filter(pl.col("outcome").is_in(["theft", "honest"]))
    if settled.height < settings.min_meters:
        return None
    promised = float(settled["probability"].to_numpy().mean())
    least = promised * max(1 - PRECISION.smallest * settings.tolerance, 0)
    noise = PRECISION.standard_errors * np.sqrt(least * (1 - least) / settled.height)
    low = max(least - noise, 0)
    found = metrics.share((settled["outcome"] == "theft").to_numpy())
    return Finding(
        "precision", PRECISION, "Inspected leads", settled.height, found, promised, float(low), 1.0
    )


FALSE_LEADS = Signal(
    "False leads a year",
    "{} of all meters were leads in the last year and proved honest",
    "drift",
    0,
)


def false_leads(outcomes: pl.DataFrame, fleet_size: int, settings: Settings) -> Finding | None:
    """What crews found in the last year, against the yearly budget."""
    if outcomes.is_empty() or fleet_size < settings.monitor.min_meters:
        return None
    opened = pl.col("scored_through")
    honest = outcomes.filter(opened > opened.max() - pl.duration(days=365), outcome="honest").height
    budget = settings.leads.false_alarms
    high = budget * settings.monitor.tolerance + 3 * np.sqrt(budget / fleet_size)
    found = honest / fleet_size
    return Finding(
        "false_leads",
        FALSE_LEADS,
        "Inspected leads",
        outcomes.height,
        found,
        budget,
        0,
        float(high),
    )
