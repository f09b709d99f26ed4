"""Reading a file to its end, to see what it holds and what is wrong with it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from meterwatch.core.progress import track
from meterwatch.data.tables import BY_METER, combine, empty
from meterwatch.errors import MeterwatchError
from meterwatch.readers.fleet import FileFleet, supply_frame
from meterwatch.readers.rules import Rule, record_rules, series_rules
from meterwatch.readers.summary import Partition, summarise
from meterwatch.store.validation.findings import Finding, findings_in_records, findings_in_series

Keep = Callable[[Partition, pl.DataFrame], None]


@dataclass
class Profile:
    """By table: `figures` has a row per meter or record, on which its `rules` are checked."""

    figures: dict[str, pl.DataFrame] = field(default_factory=dict)
    rules: dict[str, list[Rule]] = field(default_factory=dict)
    side_tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    @property
    def rows(self) -> dict[str, int]:
        counts = {table: len(frame) for table, frame in self.side_tables.items()}
        if "readings" in self.figures:
            return {"readings": int(self.figures["readings"]["readings"].sum()), **counts}
        return counts

    @property
    def meters(self) -> int:
        """Those with readings, or else those in the other tables."""
        tables = ["readings"] if "readings" in self.figures else list(self.figures)
        return pl.concat(self.figures[table]["meter_id"] for table in tables).n_unique()

    @property
    def series(self) -> pl.DataFrame | None:
        return self.figures.get("readings", self.figures.get("feeders"))

    def span(self, stored: bool = False) -> tuple[int, int] | None:
        """The first and last stamp of readings and feeder supply, or of their stored channels."""
        tables = [self.figures[name] for name in ("readings", "feeders") if name in self.figures]
        first, last = ("stored_first", "stored_last") if stored else ("first", "last")
        stamps = [each.filter(pl.col("stored") > 0).select(first, last) for each in tables]
        if not any(map(len, stamps)):
            return None
        return pl.concat(stamps).select(pl.min(first), pl.max(last)).row(0)

    def broken_rules(self) -> list[Rule]:
        checks = ((rule, self.figures[table]) for table in self.rules for rule in self.rules[table])
        return [rule for rule, figures in checks if not rule.holds(figures)]


def profile_of(fleet: FileFleet, keep: Keep | None = None) -> Profile:
    """`keep` is given each partition of readings, in the order of the meters' hashes."""
    found = Profile()
    for table in ("readings", "feeders"):
        summaries, supply = [], []
        partitions = fleet.read(table) if fleet.holds(table) else []
        for partition in track(partitions, f"Reading {table}"):
            summaries.append(summarise(partition))
            if table == "feeders":
                supply.append(supply_frame(partition.readings))
            elif keep:
                keep(partition, summaries[-1])
        if supply:
            found.side_tables[table] = pl.concat(supply)
        if summaries:
            found.figures[table] = pl.concat(summaries)
            found.rules[table] = series_rules(fleet.options)
            found.findings += findings_in_series(found.figures[table], table == "readings")
    for table in BY_METER:
        frames = fleet.frames(table)
        if any(map(len, frames)):
            rows = pl.concat([empty(table), *frames], how="diagonal_relaxed")
            given = [name for name in rows.columns if any(name in each.columns for each in frames)]
            found.side_tables[table] = combine(table, frames).select(given)
            found.figures[table], found.rules[table] = rows, record_rules(table)
            found.findings += findings_in_records(table, rows, found.side_tables[table])
    if reset := sum(source.description.reset_clocks for source in fleet.sources):
        text = "rows have a stamp such as 1970-01-01, and are set aside"
        found.findings.append(Finding("reset_clock", reset, text))
    if not found.figures:
        raise MeterwatchError(f"{fleet.name} has a header but no rows of data.")
    return found
