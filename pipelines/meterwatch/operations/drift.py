"""One drift check of a workspace: the verdict, its reasons, and what should follow."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from meterwatch.core.files import hash_of
from meterwatch.data.plausible import possible
from meterwatch.data.readings import Readings
from meterwatch.errors import MeterwatchError
from meterwatch.monitor.arrivals import from_batches, from_traffic
from meterwatch.monitor.examine import VERDICTS, Examination, Verdict, distinct, examine
from meterwatch.monitor.feeds import stopped_feeds
from meterwatch.monitor.reference import inspection_counts
from meterwatch.pages.monitor import build_drift_report
from meterwatch.pages.reports import save_report
from meterwatch.settings import Settings
from meterwatch.settings.workspace import Workspace
from meterwatch.state.inspections import load_fleet
from meterwatch.state.lead_events import read_inspected_leads
from meterwatch.state.monitor import read_last_check_time, record_check
from meterwatch.store.snapshot import open_store
from meterwatch.store.traffic import recent_results, recent_traffic
from meterwatch.trained import TrainedModel


@dataclass(frozen=True)
class Check:
    verdict: Verdict
    reasons: list[str]
    drifted: list[str]
    """The detectors to retrain. Empty unless the verdict is `drift`."""
    new_inspections: list[str]
    """The detectors to retrain on inspections that are new to them. Empty on a data fault."""
    logged: Readings
    """On drift, the traffic that is fit to be ingested."""
    suspects: list[str]
    """Those examined that a champion finds suspect or faulty. Retraining leaves them out."""
    data_key: str
    """Names the data that calls for retraining. Ingesting `logged` leaves it as it is."""
    page: Path
    examinations: dict[str, Examination]

    def as_json(self) -> dict[str, Any]:
        """Holds no readings and no meter ids."""
        return {
            "verdict": self.verdict,
            "reasons": self.reasons,
            "drifted": self.drifted,
            "new_inspections": bool(self.new_inspections),
            "page": str(self.page),
            "detectors": {name: _as_json(each) for name, each in self.examinations.items()},
        }


def check(workspace: Workspace, champions: Mapping[str, TrainedModel], now: dt.datetime) -> Check:
    if not champions:
        raise MeterwatchError(
            "No detector has a champion to compare new readings with. "
            "Run `meterwatch train`, then `meterwatch promote DETECTOR`."
        )
    settings, store = workspace.settings, open_store(workspace)
    tables = load_fleet(workspace, store).tables
    traffic = recent_traffic(workspace, now - dt.timedelta(hours=settings.monitor.traffic_hours))
    latest = _sent_since_last_check(workspace)
    outcomes, limit = (
        read_inspected_leads(workspace, tables.inspections),
        settings.monitor.max_meters,
    )
    fleet_size = store.census().height if outcomes.height else 0
    examined = {
        name: examine(
            chain(from_traffic(traffic, store, each, limit), from_batches(store, each, limit)),
            each,
            tables,
            settings,
            outcomes.filter(pl.col("model_version").eq_missing(each.version), detector=name),
            latest,
            fleet_size,
        )
        for name, each in champions.items()
    }
    verdict = min((each.verdict for each in examined.values()), key=VERDICTS.index)
    if stopped := stopped_feeds(workspace, now):
        verdict = "data_fault"
    drifted = [name for name, each in examined.items() if each.verdict == verdict == "drift"]
    inspections = inspection_counts(tables)
    behind = [
        name
        for name, each in examined.items()
        if champions[name].detector_class.prefers_inspections
        and each.reference.inspections != inspections
    ]
    reasons = [*stopped, *_reasons(verdict, examined, settings)]
    page = save_report(workspace, build_drift_report(verdict, reasons, examined, now))
    record_check(workspace, now)
    causes = [examined[name] for name in drifted if examined[name].meters]
    return Check(
        verdict=verdict,
        reasons=reasons,
        drifted=drifted,
        new_inspections=[] if verdict == "data_fault" else behind,
        logged=_fit_to_ingest(traffic, causes, settings),
        suspects=sorted({m for each in causes for m in _ids(each, each.meters["is_suspect"])}),
        data_key=hash_of(inspections, sorted({row for each in causes for row in _contents(each)})),
        page=page,
        examinations=examined,
    )


def _sent_since_last_check(workspace: Workspace) -> set[str]:
    since = read_last_check_time(workspace)
    return {result["meter_id"] for result in recent_results(workspace, since)} if since else set()


def _reasons(verdict: Verdict, examined: dict[str, Examination], settings: Settings) -> list[str]:
    reasons = []
    for name, each in examined.items():
        if each.verdict != verdict:
            continue
        count = f"{each.distinct_meters:,}"
        if verdict == "stable":
            reasons.append(f"{name}: every signal from {count} meters is within its limits")
        elif verdict == "too_little_data":
            reasons.append(
                f"{name}: {count} meters that it can read have arrived, and a check needs a day "
                f"of readings from {settings.monitor.min_meters}"
            )
        alarms = (f for f in each.findings if f.alarming and f.signal.means == verdict)
        reasons += [f"{name}: {finding.sentence}" for finding in alarms]
    return reasons


def _fit_to_ingest(traffic: Readings, causes: list[Examination], settings: Settings) -> Readings:
    """A few meters in the wrong unit are too few for a data fault, but must not be stored."""
    sound, faulty = set(), set()
    for each in causes:
        sent = each.meters["source"] == "traffic"
        sound |= _ids(each, sent)
        wrong = (each.meters["out_of_scale"] == 1) | (each.meters["impossible"] > 0.5)
        faulty |= _ids(each, sent & wrong)
    readings = possible(traffic.where(~np.isnan(traffic.kwh)), settings)
    wanted = np.array([m in sound and m not in faulty for m in readings.meter_ids], bool)
    return readings.select(np.flatnonzero(wanted & (readings.counts > 0)))


def _ids(examination: Examination, rows: Any) -> set[str]:
    return set(examination.meters["meter_id"][rows])


def _contents(examination: Examination) -> list[tuple[str, int, str]]:
    meters = distinct(examination.meters)
    rows = zip(meters["meter_id"], meters["last"], meters["daily_kwh"], strict=True)
    return [(meter_id, int(last), f"{kwh:.4g}") for meter_id, last, kwh in rows if kwh > 0]


def _as_json(examination: Examination) -> dict[str, Any]:
    return {
        "verdict": examination.verdict,
        "champion": examination.champion.version,
        "meters": examination.distinct_meters,
        "signals": [
            {"name": each.name, "group": each.group, "meters": each.meters}
            | {key: round(getattr(each, key), 4) for key in ("value", "usual", "low", "high")}
            | {"alarming": each.alarming}
            for each in examination.findings
        ],
    }
