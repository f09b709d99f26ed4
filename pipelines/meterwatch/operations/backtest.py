"""`meterwatch backtest`: the lists that nightly scoring would have given."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from meterwatch.core.clock import date_of
from meterwatch.core.executors import in_threads
from meterwatch.core.files import write_text
from meterwatch.core.progress import track
from meterwatch.data.fleet import Fleet
from meterwatch.data.readings import DAY, Readings
from meterwatch.errors import MeterwatchError
from meterwatch.evaluation.yields import Yield, fleet_rate, yield_of
from meterwatch.ml.metrics import Estimate
from meterwatch.operations.contexts import load_context, make_no_data_error, run_on_fleet
from meterwatch.pages.backtest import build_backtest_report
from meterwatch.pages.exports import check_destination, write_table
from meterwatch.pages.reports import render_report_page, save_report
from meterwatch.readers import ReadOptions
from meterwatch.readers.lists import read_list
from meterwatch.scoring.context import ScoringContext
from meterwatch.settings.workspace import Workspace
from meterwatch.state.reports import Report
from meterwatch.state.scorings import read_sample_draws
from meterwatch.store.snapshot import Store, open_store

OURS, SAMPLE, ALL = "Meterwatch", "the random sample", "all visits"


@dataclass(frozen=True)
class Backtest:
    episodes: pl.DataFrame
    """A row for each time a meter became a `lead` or `check_meter`."""
    meters: int
    caveats: list[str]
    """One sentence for each champion that learned from the period replayed."""
    yields: list[Yield]
    """What later visits found: for our leads, another list, the random sample and all visits."""
    theft_rate: Estimate | None
    """Per hundred meters of the fleet, where a random sample was inspected."""

    def build_report(self) -> Report:
        return build_backtest_report(
            self.episodes, self.meters, self.caveats, self.yields, self.theft_rate
        )

    def write(self, path: Path | str) -> None:
        path = Path(path)
        check_destination(path)
        if path.suffix.lower() == ".html":
            write_text(path, render_report_page(self.build_report()))
        else:
            write_table(self.episodes, path)


def backtest(
    workspace: Workspace,
    files: Sequence[Path] = (),
    first: dt.date | None = None,
    last: dt.date | None = None,
    options: ReadOptions | None = None,
    against: Path | None = None,
) -> Backtest:
    """Keeps what was on the list on any night from `first` to `last`. Records no lead."""
    if first and last and first > last:
        raise MeterwatchError(f"--from {first} is after --to {last}.")
    other = read_list(against, workspace.settings) if against else None

    store = open_store(workspace)

    def replayed(fleet: Fleet) -> Backtest:
        context = load_context(workspace, fleet, last, every_week=True)
        replays = in_threads(partial(_replay, context), context.fleet.partitions())
        parts = list(track(replays, "Replaying"))
        spans = [span for _, _, span in parts if span]
        if not spans:
            raise make_no_data_error(files)
        episodes = pl.concat(each for each, _, _ in parts).sort("opened", "meter_id")
        start, end = min(each[0] for each in spans), max(each[1] for each in spans)
        if first:
            episodes = episodes.filter((pl.col("closed") > first).fill_null(True))
        start, meters = max(start, first or start), sum(meters for _, meters, _ in parts)
        lists = {OURS: episodes.filter(status="lead").with_columns(pl.col("opened").clip(start))}
        if against and other is not None:
            lists[against.name] = _within(other, start, last)
        if not files and (drawn := _within(read_sample_draws(workspace), start, last)).height:
            lists[SAMPLE] = drawn
        # Visits after the last night still tell how its leads came out.
        tables = fleet.tables
        visits = tables.inspections.select("meter_id", opened="date").drop_nulls()
        lists[ALL] = _within(visits, start, last)
        yields = {
            name: yield_of(name, rows, tables, workspace.settings) for name, rows in lists.items()
        }
        still_open = lists[OURS]["closed"].null_count()
        rate = (
            fleet_rate(yields[SAMPLE], yields[OURS], still_open, meters)
            if SAMPLE in yields
            else None
        )
        return Backtest(
            episodes, meters, _caveats(context, store, start, end), list(yields.values()), rate
        )

    done = run_on_fleet(replayed, workspace, store, files, options)
    if not files:  # for the console
        save_report(workspace, done.build_report())
    return done


def _within(listed: pl.DataFrame, first: dt.date, last: dt.date | None) -> pl.DataFrame:
    """A meter that was listed without a date is on the list throughout."""
    opened = pl.col("opened")
    rows = listed.filter(opened.is_between(first, last or dt.date.max).fill_null(True))
    return rows.with_columns(
        opened=opened.fill_null(first), closed=opened.fill_null(pl.lit(last, pl.Date))
    )


def _replay(
    context: ScoringContext, readings: Readings
) -> tuple[pl.DataFrame, int, tuple[dt.date, dt.date] | None]:
    """A partition's episodes, how many meters it has, and the span of their readings."""
    billed = (
        context.fleet.get_tables(readings.meter_ids).bills["end"].cast(pl.Int64).to_numpy() * DAY
    )
    seconds = readings.flatten().seconds
    seconds = np.append(seconds, billed) if len(billed) else seconds
    span = None
    if len(seconds):
        span = date_of(int(seconds.min()) // DAY), date_of(int(seconds.max()) // DAY)
    return context.run_backtest(readings)[0], len(readings), span


def _caveats(context: ScoringContext, store: Store, first: dt.date, last: dt.date) -> list[str]:
    caveats = []
    for name, trained in context.scorer.models.items():
        batches = [b for b in store.manifest.batches if b.id in trained.card.batches]
        stamps = [stamp for each in batches for stamp in (each.first, each.last) if stamp]
        dates = [date_of(stamp // DAY) for stamp in stamps]
        for batch in (each for each in batches if "bills" in each.rows):
            dates += store.frame(batch.key, "bills")["end"].sort()[[0, -1]].to_list()
        if not dates:
            continue
        start, end = min(dates), min(max(dates), trained.card.as_of or dt.date.max)
        if start <= last and first < end:
            caveats.append(
                f"The {name} champion learned from readings of {start} to {end}, which overlap "
                "the period replayed, so these results may flatter it. Train one with --as-of."
            )
    return caveats
