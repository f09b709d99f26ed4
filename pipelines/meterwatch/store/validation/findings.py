"""What is ordinary in meter data: reported by name and count, and no reason to refuse a batch."""

from dataclasses import dataclass

import polars as pl

from meterwatch.data.bills import with_use
from meterwatch.data.readings import HOUR
from meterwatch.readers.summary import SPIKE

LARGE_KW = 50

OF_SERIES = {
    "empty": "cells have no value",
    "gaps": "readings are missing between a meter's first and last",
    "zeros": "readings are zero",
    "spikes": f"readings are over {SPIKE} times their meter's mean, and are kept",
    "estimated": "readings are marked as estimated",
    "duplicates": "rows repeat an earlier row, and count once",
    "corrected": "rows were replaced by a later row with the same stamp",
    "superseded": "readings give way to a newer version in the same file",
    "incomplete": "intervals lack one of their meter's channels, and are missing until it comes",
    "negative": "negative values are set aside",
    "too_large": "values above reading.max_kw are set aside",
    "off_grid": "readings between their meter's intervals are set aside",
    "skipped_hour": "empty or zero rows in the hour that clocks skip are set aside",
    "interval_changed": "meters change their interval; each day uses the finest data",
    "register": "values that only count up are set aside; ingest them with --values register",
    "register_gaps": "rises of a register span a gap, and are left missing",
    "register_resets": "steps of a register show a reset or a swapped meter, and are left missing",
}


@dataclass(frozen=True)
class Finding:
    name: str
    count: int
    description: str

    def __str__(self) -> str:
        return f"{self.name}: {self.count:,} {self.description}"


def findings_in_series(summary: pl.DataFrame, of_meters: bool) -> list[Finding]:
    found = [Finding(name, int(summary[name].sum()), text) for name, text in OF_SERIES.items()]
    found.append(
        Finding("no_readings", int((summary["stored"] == 0).sum()), "meters have no value")
    )
    waiting = int(((summary["readings"] == 0) & (summary["stored"] > 0)).sum())
    text = "meters have only export, some channels or one dial reading, and need other batches"
    found.append(Finding("partial_meters", waiting, text))
    timed = summary.filter(pl.col("interval") > 0)
    large = timed["mean_kwh"] * HOUR / timed["interval"] > LARGE_KW
    if of_meters and large.sum() > len(timed) / 2:
        advice = f"meters draw over {LARGE_KW} kW on average; if the values are Wh, give --unit Wh"
        found.append(Finding("large_values", int(large.sum()), advice))
    return [finding for finding in found if finding.count]


def findings_in_records(table: str, rows: pl.DataFrame, kept: pl.DataFrame) -> list[Finding]:
    found = [
        Finding("duplicates", len(rows) - len(kept), f"rows of {table} give way to a later row")
    ]
    if table == "inspections":
        found.append(Finding("undated", kept["date"].null_count(), "inspections have no date"))
    if table == "bills":
        used = with_use(kept)
        counts = {
            "credits": ((used["use"] < 0).sum(), "bills are credits, or their dial went back"),
            "dial_gaps": ((used["dial_gap"] != 0).sum(), "bills do not start at the dial before"),
            "disagreeing": ((used["disagreement"] != 0).sum(), "bills differ from their dials"),
        }
        found += [Finding(name, int(count), text) for name, (count, text) in counts.items()]
    return [finding for finding in found if finding.count]
