"""The report of one drift check: the values that monitor.html is rendered from."""

import datetime as dt
from collections.abc import Mapping
from typing import Any

import numpy as np

from meterwatch.core.arrays import Arrays
from meterwatch.monitor.examine import Examination
from meterwatch.monitor.findings import Finding
from meterwatch.monitor.reference import SIZE_QUANTILES, Reference, hourly_profile, size_quantiles
from meterwatch.pages.plots import Line, Mark
from meterwatch.pages.reports import to_json_value
from meterwatch.pages.words import words
from meterwatch.state.reports import Report, format_timestamp_name

_SUMMARIES = {
    "stable": "Recent readings look like those the champions learned from. Nothing needs doing.",
    "drift": "The fleet has changed since the champion learned from it, so a challenger should be "
    "trained and reviewed.",
    "data_fault": "The data looks broken. Nothing is retrained on it: mend the feed, and distrust "
    "the leads scored from it.",
    "too_little_data": "Too few meters have arrived to say anything.",
}


def build_drift_report(
    verdict: str, reasons: list[str], examinations: Mapping[str, Examination], now: dt.datetime
) -> Report:
    """Build the report of the check made at `now`. `examinations` is keyed by detector."""
    detectors = [
        {
            "name": name,
            "verdict": examination.verdict,
            "version": examination.champion.version,
            "model": examination.champion.card.model,
            "reference_meters": examination.reference.meters,
            "usual_kwh": examination.reference.usual_kwh,
            "sections": _build_sections(examination),
        }
        for name, examination in examinations.items()
    ]
    return Report(
        kind="monitor",
        name=format_timestamp_name(now),
        title=f"Monitor: {words(verdict)}",
        verdict=verdict,
        summary=_SUMMARIES[verdict],
        data=to_json_value({"reasons": reasons, "detectors": detectors}),
        created_at=now.astimezone(dt.UTC),
    )


def _build_sections(examination: Examination) -> list[dict[str, Any]]:
    """Return the table rows and plots of each group of meters."""
    sections = []
    for title in dict.fromkeys(finding.group for finding in examination.findings):
        findings = [finding for finding in examination.findings if finding.group == title]
        group = examination.groups.get(title)
        plots = _build_distribution_plots(group, examination.reference) if group else []
        plots += [
            _build_baseline_plot(finding, examination.reference)
            for finding in findings
            if finding.name in examination.reference.baselines
            and (finding.alarming or finding.name == "leads")
        ]
        sections.append({"title": title, "rows": list(map(_build_row, findings)), "plots": plots})
    return sections


def _build_row(finding: Finding) -> dict[str, Any]:
    signal = finding.signal
    return {
        "title": signal.title,
        "meters": finding.meters,
        **{key: signal.text(getattr(finding, key)) for key in ("value", "usual", "low", "high")},
        "alarm": signal.means if finding.alarming else None,
        "marks": [
            Mark(finding.usual, finding.low, finding.high, "other"),
            Mark(finding.value, tone="alarm" if finding.alarming else "main"),
        ],
        "span": (-np.log(5), np.log(5)) if signal.unit == "log_ratio" else (0, 1),
    }


def _build_distribution_plots(group: Arrays, reference: Reference) -> list[dict[str, Any]]:
    plots = []
    if (sizes := size_quantiles(group["daily_kwh"])) and reference.size_quantiles:
        lines = _build_line_pair(SIZE_QUANTILES, reference.size_quantiles, sizes)
        ticks = [(0.1, "small meters"), (0.5, "median"), (0.9, "large meters")]
        plots.append({"title": "kWh a day", "lines": lines, "x_ticks": ticks})
    if (profile := hourly_profile(group["hourly_kw"])) and reference.hourly_kw:
        lines = _build_line_pair(np.arange(24) + 0.5, reference.hourly_kw, profile)
        ticks = [(hour, f"{hour:02}:00") for hour in range(0, 25, 6)]
        plots.append({"title": "Mean kW through the day", "lines": lines, "x_ticks": ticks})
    return plots


def _build_line_pair(x: Any, reference: list[float], current: list[float]) -> list[Line]:
    return [Line("reference", x, reference, "other"), Line("now", x, current)]


def _build_baseline_plot(finding: Finding, reference: Reference) -> dict[str, Any]:
    """Plot the value of `finding` beside its limit and its values in the reference periods."""
    past = reference.baselines[finding.name].by_period
    x, first, now = -np.array(list(past)), -max(past), max(max(past) / 5, 1)
    is_ratio = finding.signal.unit == "log_ratio"
    transform: Any = np.exp if is_ratio else lambda values: np.clip(values, 0, 1)
    limit = finding.low if finding.value < finding.low else finding.high
    return {
        "title": finding.signal.title,
        "lines": [
            Line("reference periods", x, transform(list(past.values())), "other"),
            Line("limit", [first, now], transform([limit, limit]), "alarm"),
            Line("now", [now], transform([finding.value]), dots=True),
        ],
        "x_ticks": [(first, "oldest"), (0, "training"), (now, "now")],
        "y_format": "{:g}×" if is_ratio else "{:.0%}",
    }
