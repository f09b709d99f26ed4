"""Replaying the nights: when each meter would have been listed, and for how long."""

from typing import Any

import numpy as np
import polars as pl

from meterwatch.core.clock import date_of
from meterwatch.data.readings import offsets_of
from meterwatch.data.series.rows import owners
from meterwatch.data.timeline import LATEST, NO_DAY, Timeline
from meterwatch.detectors.base import Nights
from meterwatch.detectors.evidence import Evidence
from meterwatch.scoring.reasons import explanations
from meterwatch.scoring.rule import STATUSES, Finding, Verdicts, assign_statuses
from meterwatch.scoring.sources import Source

EPISODES: dict[str, Any] = {
    "meter_id": pl.String,
    "status": pl.String,
    "opened": pl.Date,
    "closed": pl.Date,  # the first night on which it no longer had that status
    "attack": pl.String,  # this and the rest: as they stood on its last night
    "onset": pl.Date,
    "lost_kwh": pl.Float64,
}
LISTED = ("lead", "check_meter")
"""The statuses that send someone out."""
_LISTED_AS = np.array([STATUSES[each] if STATUSES[each] in LISTED else "" for each in Finding])


def build_episodes(
    sources: list[Source], evidence: Evidence, nights: Nights, watermark_day: int | None
) -> tuple[pl.DataFrame, float]:
    """Return a row of `EPISODES` per run of listed `nights`, and the meter-years scored."""
    if not len(nights):
        return pl.DataFrame(schema=EPISODES), 0.0
    verdicts = assign_statuses(sources, evidence, nights, watermark_day)
    status = _LISTED_AS[verdicts.finding]
    new_meter = np.diff(nights.meters, prepend=-1, append=-1) != 0
    edges = np.flatnonzero(new_meter | np.pad(status[1:] != status[:-1], 1))
    listed = status[edges[:-1]] != ""
    firsts, stops = edges[:-1][listed], edges[1:][listed]

    final = Verdicts(*(column[stops - 1] for column in vars(verdicts).values()))
    last_nights = Nights(nights.meters[firsts], nights.days[stops - 1])
    explained = explanations(sources, evidence, last_nights, final, watermark_day)
    rows = [
        (
            evidence.meter_ids[nights.meters[first]],
            str(status[first]),
            date_of(nights.days[first]),
            None if new_meter[stop] else date_of(nights.days[stop]),
            explained[row].attack,
            explained[row].onset,
            explained[row].lost_kwh,
        )
        for row, (first, stop) in enumerate(zip(firsts, stops, strict=True))
    ]
    judged = ~np.isnan(verdicts.score) & (verdicts.finding != Finding.SILENT)
    return pl.DataFrame(rows, EPISODES, orient="row"), float(judged.sum() / 365)


def list_nights(evidence: Evidence, watermark_day: int | None = None) -> Nights:
    """Return each meter's nights, from its first reading to its last or to `watermark_day`."""
    heard, days = evidence.heard, evidence.days
    meters, firsts = np.unique(heard.meters, return_index=True)
    ever = meters, np.full(len(meters), LATEST)
    billed = Timeline(owners(days), days.days).latest_day(*ever)
    last = np.maximum(np.maximum(heard.latest_day(*ever), billed), watermark_day or NO_DAY)
    counts = last + 1 - heard.days[firsts]
    starts = np.repeat(heard.days[firsts] - offsets_of(counts)[:-1], counts)
    return Nights(np.repeat(meters, counts), starts + np.arange(counts.sum()), leads_only=True)
