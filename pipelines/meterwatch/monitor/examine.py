"""One champion's check: measure the meters that arrived, and compare them with its reference."""

from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from meterwatch.core.arrays import Arrays, Ints, concatenate, take
from meterwatch.data.readings import Readings
from meterwatch.data.tables import Tables
from meterwatch.monitor.arrivals import Arrival
from meterwatch.monitor.findings import Finding, compare, false_leads, precision
from meterwatch.monitor.periods import measure_periods
from meterwatch.monitor.reference import Reference, findings_by_period, latest_scores, suspected
from meterwatch.monitor.rescaling import growth, rescaled
from meterwatch.monitor.signals import OWN_PAST, SIGNALS, input_signals, own_past, score_signals
from meterwatch.scoring import rule
from meterwatch.settings import Settings
from meterwatch.trained import TrainedModel

Verdict = Literal["data_fault", "drift", "stable", "too_little_data"]
VERDICTS: tuple[Verdict, ...] = ("data_fault", "drift", "stable", "too_little_data")
"""Where several hold, the first counts."""


@dataclass(frozen=True)
class Examination:
    champion: TrainedModel
    reference: Reference
    meters: Arrays
    """A row per meter and source: its signals, and what `_Measurer.measure` adds to them."""
    groups: dict[str, Arrays]
    findings: list[Finding]

    @property
    def distinct_meters(self) -> int:
        return len(set(self.meters.get("meter_id", ())))

    @property
    def verdict(self) -> Verdict:
        raised = {finding.signal.means for finding in self.findings if finding.alarming}
        if raised:
            return "data_fault" if "data_fault" in raised else "drift"
        compared = any(finding.name == "level" for finding in self.findings)
        return "stable" if compared else "too_little_data"


def examine(
    arrivals: Iterable[Arrival],
    champion: TrainedModel,
    tables: Tables,
    settings: Settings,
    outcomes: pl.DataFrame | None = None,
    latest: Set[str] = frozenset(),
    fleet_size: int = 0,
) -> Examination:
    """`outcomes` are this champion's inspected leads; `latest`, the meters sent since a check."""
    reference = Reference.of(champion)
    measurer = _Measurer(champion, reference, tables, settings)
    parts = [measurer.measure(arrival) for arrival in arrivals]
    meters = concatenate(parts) if parts else {}
    groups = _groups(meters, latest, settings.monitor.min_meters) if parts else {}
    findings = [
        compare(name, group[name], baseline, title, settings.monitor)
        for title, group in groups.items()
        for name, baseline in reference.baselines.items()
    ]
    at_least = settings.monitor.min_meters
    findings += [rescaled(group, title, at_least) for title, group in groups.items()]
    if outcomes is not None:
        findings.append(precision(outcomes, settings.monitor))
        findings.append(false_leads(outcomes, fleet_size, settings))
    return Examination(champion, reference, meters, groups, [each for each in findings if each])


def distinct(meters: Arrays) -> Arrays:
    """Each meter once, from the source that came first."""
    return take(meters, np.unique(meters["meter_id"], return_index=True)[1])


def _groups(meters: Arrays, latest: Set[str], at_least: int) -> dict[str, Arrays]:
    """Each source is judged apart, and so are newcomers, whom a calm majority would hide."""
    sent = meters["source"] == "traffic"
    sources = {"Endpoint traffic": sent, "Ingested readings": ~sent}
    if any(0 < rows.sum() < at_least for rows in sources.values()):
        sources["All arrivals"] = sent | ~sent
    newcomers = {
        "New meters": meters["is_new"],
        "Traffic since the last check": sent & [each in latest for each in meters["meter_id"]],
    }
    groups: dict[str, Arrays] = {}
    for title, rows in (sources | newcomers).items():
        group = distinct(take(meters, rows))
        ids = group["meter_id"]
        repeats = any(np.array_equal(ids, other["meter_id"]) for other in groups.values())
        if len(ids) >= at_least and not (repeats and title in newcomers):
            groups[title] = group
    return groups


@dataclass(frozen=True)
class _Measurer:
    champion: TrainedModel
    reference: Reference
    tables: Tables
    settings: Settings

    def measure(self, arrival: Arrival) -> Arrays:
        readings, seen = arrival.readings, arrival.seen
        now = self._newest(readings, arrival.ends)
        is_new = np.ones(len(readings), bool)
        now["growth_on_training"] = np.full_like(now["growth_on_own_past"], np.nan)
        if len(seen):
            position = {meter_id: meter for meter, meter_id in enumerate(readings.meter_ids)}
            known = np.array([position[meter_id] for meter_id in seen.meter_ids])
            is_new[known] = False
            then = self._newest(seen, seen.last_seconds())
            now["growth_on_training"][known] = growth(take(now, known), then)
            self._excuse(now, known, then)
        return now | {
            "meter_id": np.array(readings.meter_ids, object),
            "source": np.full(len(readings), arrival.source),
            "last": readings.last_seconds(),
            "is_new": is_new,
        }

    def _newest(self, readings: Readings, ends: Ints) -> Arrays:
        periods = measure_periods(readings, ends, 1 + OWN_PAST, self.settings)
        columns = input_signals(periods, self.reference.usual_kwh)
        columns |= {"daily_kwh": periods.daily_kwh, "hourly_kw": periods.hourly_kw}
        scores = latest_scores(readings, self.champion, self.tables, self.settings)
        found = findings_by_period(readings, [0], self.champion, self.tables, self.settings)[:, 0]
        ranks = score_signals(scores, np.array(self.reference.score_quantiles), suspected(found))
        ranks["is_suspect"] = (found >= rule.Finding.CONFIRMED) & (found != rule.Finding.EXEMPT)
        now = {name: values[:, 0].copy() for name, values in columns.items()}
        past = {name: own_past(columns[name])[:, 0] for name in ("daily_kwh", "hourly_kw")}
        return now | ranks | {"growth_on_own_past": growth(now, past)}

    def _excuse(self, now: Arrays, known: Ints, then: Arrays) -> None:
        """Hold a meter that the champion learned from only to what has changed since."""
        for name, baseline in self.reference.baselines.items():
            signal = SIGNALS[name]
            if signal.unit != "share":
                now[name][known] -= np.nan_to_num(then[name] - baseline.usual)
            elif signal.excuses_known:
                now[name][known] *= then[name] != 1
