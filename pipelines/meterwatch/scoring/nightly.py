"""Scoring a workspace's own fleet, at a cost that does not grow with its history.

Most meters need only their last few months of readings, beside the notes from earlier nights. One
that needs more is read whole and judged again. The results are those of a run from nothing.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import polars as pl

from meterwatch.core.arrays import Flags
from meterwatch.core.executors import in_threads
from meterwatch.data.billed import without_readings
from meterwatch.data.readings import DAY, Readings
from meterwatch.data.series.rows import hashes_of
from meterwatch.data.series.whole import hash_ranges
from meterwatch.detectors.evidence import Evidence
from meterwatch.detectors.meter_faults import works_before
from meterwatch.scoring.context import ScoringContext
from meterwatch.scoring.notebook import Notebook, Page, circumstances
from meterwatch.scoring.results import RANKED, as_frame
from meterwatch.settings.workspace import Workspace
from meterwatch.store import Store
from meterwatch.store.compaction import compact

RECENT_DAYS = 96
"""Twelve weeks, up to a Sunday that may be over a week ago."""
LEAD_IN_DAYS = 8
"""Read before those, to see that no outage or fault reaches into them."""
READINGS_PER_PAGE = 6_000_000


def score_nightly(
    workspace: Workspace, name: str, store: Store, context: ScoringContext
) -> Iterator[pl.DataFrame]:
    """A `FleetExecutor`, once given the `store` behind `context.fleet` and a cache's `name`."""
    compact(workspace, long_batches=True)
    census = store.census().filter(~pl.col("meter_id").is_in(store.unread_meter_ids))
    census = census.with_columns(hash=hashes_of(census["meter_id"].to_list())).sort("hash")
    a_day = (DAY / census["interval"].replace(0, DAY)).sum()
    # A power of two, since the notes start afresh whenever this number changes.
    pages = 2 ** int(a_day * RECENT_DAYS // READINGS_PER_PAGE).bit_length()
    with workspace.lock("the scoring of the fleet", "notes"):
        notebook = Notebook(workspace.cache / "notes" / name, context.scorer, store, pages)
        night = _Night(context, store, census, notebook, notebook.is_due)
        with notebook.rewriting() if night.writes else nullcontext():
            yield from in_threads(night.score, enumerate(hash_ranges(pages - 1, 1)))
    yield from context.score_partitions(without_readings(store.unread_meter_ids))


@dataclass(frozen=True)
class _Night:
    context: ScoringContext
    store: Store
    census: pl.DataFrame  # in the order of `hash`
    notebook: Notebook
    writes: bool

    def score(self, job: tuple[int, range]) -> pl.DataFrame:
        number, hashes = job
        start, stop = np.searchsorted(self.census["hash"], [hashes.start, hashes.stop]).tolist()
        meters, page = self.census[start:stop], self.notebook.read(number)
        done = [self._judge_recent(hashes, meters, page)] if page.meter_ids else []
        left = set(meters["meter_id"]).difference(*(each["meter_id"] for each, _ in done))
        for readings in self.store.partitions(left) if left else ():
            done.append(self._judge(evidence := self._evidence(readings, page)))
            if evidence.needs_past.any():
                raise RuntimeError("A detector set needs_past on a meter's complete history.")
        if self.writes:
            self.notebook.write(number, Page.concatenate([each for _, each in done]))
        return pl.concat([as_frame([], RANKED), *(results for results, _ in done)])

    def _judge_recent(
        self, hashes: range, meters: pl.DataFrame, page: Page
    ) -> tuple[pl.DataFrame, Page]:
        first_day = (self.store.watermark_day or 0) + 1 - RECENT_DAYS
        since = (first_day - LEAD_IN_DAYS) * DAY
        evidence = self._evidence(self.store.recent(hashes, since), page)
        older = meters.filter(pl.col("first").dt.epoch("s") < since)["meter_id"]
        is_cut = pl.Series(evidence.meter_ids, dtype=pl.String).is_in(older.implode()).to_numpy()
        evidence.whole_from[is_cut] = first_day
        evidence.needs_past |= is_cut & ~_stands_alone(evidence, first_day)
        return self._judge(evidence)

    def _evidence(self, readings: Readings, page: Page) -> Evidence:
        evidence = self.context.prepare_inputs(readings)
        evidence.notes = self.notebook.recall(page, evidence)
        return evidence

    def _judge(self, evidence: Evidence) -> tuple[pl.DataFrame, Page]:
        """Leaves out the meters that need their past."""
        results = as_frame(self.context.score_inputs(evidence), RANKED)
        sound = np.flatnonzero(~evidence.needs_past)
        if not self.writes:
            return results[sound], Page.concatenate([])
        page = Page(evidence.meter_ids, circumstances(evidence), evidence.new_notes())
        return results[sound], page.select(sound)


def _stands_alone(evidence: Evidence, first_day: int) -> Flags:
    """Whether a meter's notes meet its recent readings, and nothing older bears on those."""
    own, days = evidence.readings, np.full(len(evidence), first_day)
    works = works_before(own.offsets, own.intervals, evidence.wall, own.kwh, days)
    return works & (evidence.notes.through >= first_day)
