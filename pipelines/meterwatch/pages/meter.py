"""One meter's report: its verdicts, its whole history beside its peers, and what happened to it."""

import datetime as dt
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from markupsafe import Markup

from meterwatch.core.arrays import Floats, Ints
from meterwatch.core.clock import day_of, week_end
from meterwatch.core.files import write_text
from meterwatch.data.peers import USE
from meterwatch.detectors.balance.losses import FeederLoss
from meterwatch.detectors.evidence import Evidence
from meterwatch.errors import MeterwatchError
from meterwatch.pages.feeder import loss_plots
from meterwatch.pages.layout import render
from meterwatch.pages.leads import evidence_plots
from meterwatch.pages.plots import Line, wide_plot
from meterwatch.scoring.results import Result
from meterwatch.scoring.sources import BalanceSource

_PEERS = ("its feeder", "its category", "the fleet")


@dataclass(frozen=True)
class MeterReport:
    verdict: Result
    by_source: dict[str, Result]
    """What each source would say by itself. The balance appears only if it names the meter."""
    evidence: Evidence
    episodes: pl.DataFrame | None
    """When today's champions would have listed it, if its nights were replayed."""
    attributes: pl.DataFrame
    events: pl.DataFrame
    inspections: pl.DataFrame
    leads: pl.DataFrame
    """Its rows of the journal of leads."""
    acts: pl.DataFrame
    feeder_loss: FeederLoss | None
    """If the balance names it."""

    def timeline(self) -> list[tuple[dt.date | None, str]]:
        """Its events, inspections, recorded leads and people's acts, oldest first."""
        local = pl.col("timestamp").dt.convert_time_zone(self.evidence.settings.timezone).dt.date()
        happened = [
            (day, f"event: {code}") for day, code in self.events.select(local, "code").rows()
        ]
        for day, outcome in self.inspections.select("date", "outcome").rows():
            happened.append((day, f"inspection: {outcome}"))
        for lead in self.leads.to_dicts():
            why = f": {lead['why']}" if lead["why"] else ""
            happened.append((lead["at"].date(), f"lead {lead['lead_id']} {lead['event']}{why}"))
        for at, by, act, text in self.acts.select("at", "by", "act", "text").rows():
            local_at = at.astimezone(ZoneInfo(self.evidence.settings.timezone))
            what = f"{act} by {by} at {local_at:%H:%M}{': ' * bool(text)}{text}"
            happened.append((local_at.date(), what))
        return sorted(happened, key=lambda each: each[0] or dt.date.max)

    def write(self, path: Path | str) -> None:
        if Path(path).suffix.lower() != ".html":
            raise MeterwatchError(f"Cannot write {path}: end its name with .html.")
        write_text(Path(path), meter_page(self))


def meter_page(report: MeterReport) -> str:
    return render("meter.html", **meter_values(report))


def meter_values(report: MeterReport) -> dict[str, Any]:
    """What `meter_report.html` shows. The plots beside the reasons are the deciding source's."""
    evidence, verdict = report.evidence, report.verdict
    losses, timezone = loss_plots(report.feeder_loss), evidence.settings.timezone
    if verdict.detector == BalanceSource.name:
        plots, losses = losses, []
    else:
        plots = evidence_plots(evidence.readings, evidence.days, 0, verdict.onset, timezone)
    has_days = len(evidence.days.measured().kwh) > 1
    return {
        "report": report,
        "attributes": {k: v for row in report.attributes.to_dicts() for k, v in row.items() if v},
        "plots": plots,
        "losses": losses,
        "history": _history(evidence, verdict.onset) if has_days else None,
    }


def _history(evidence: Evidence, onset: dt.date | None) -> Markup:
    """Its use by the week or by the bill, and its nearest peers' course, scaled to meet it."""
    days, use = _by_week(evidence)
    lines = [Line("this meter", days, use, dots=len(days) < 40)]
    before = np.isfinite(use) & (days < (days[-1] + 1 if onset is None else day_of(onset)))
    for name, group in zip(_PEERS, evidence.groups[0], strict=True):
        levels = np.exp(evidence.tables.peers.levels(np.array(group), days)[:, USE])
        if np.ptp(levels) and before.any():
            scaled = levels * use[before].mean() / levels[before].mean()
            lines.insert(0, Line(f"{name}, scaled to this meter", days, scaled, "other"))
            break
    if (usual := evidence.days.measured().usual_kwh) is not None and np.isfinite(usual).any():
        lines.insert(0, Line("peers billed for the same months", days, usual, "other"))
    marker = (day_of(onset), "onset") if onset else None
    return wide_plot("kWh a day", lines, days, marker)


def _by_week(evidence: Evidence) -> tuple[Ints, Floats]:
    own = evidence.days.measured()
    if own.spans is not None:
        return own.days, own.daily_kwh
    week = (week_end(own.days + 6) - week_end(own.days[0] + 6)) // 7
    read = np.bincount(week)
    days = week_end(own.days[0] + 6) + 7 * np.arange(len(read))
    return days, np.bincount(week, own.kwh) / np.where(read, read, np.nan)
