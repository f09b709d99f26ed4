"""`meterwatch score`: the inspection list."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from meterwatch.core.files import write_text
from meterwatch.core.progress import say
from meterwatch.data.fleet import Fleet
from meterwatch.data.readings import Readings
from meterwatch.detectors.balance.detector import UNEXPLAINED
from meterwatch.operations.contexts import load_context, make_no_data_error, run_on_fleet
from meterwatch.pages.exports import check_destination, write_table
from meterwatch.readers import ReadOptions
from meterwatch.scoring.cluster import score_on_cluster
from meterwatch.scoring.common_causes import common_causes
from meterwatch.scoring.context import FleetExecutor, ScoringContext
from meterwatch.scoring.nightly import score_nightly
from meterwatch.scoring.ranking import best, for_crews, ranked
from meterwatch.settings import Settings
from meterwatch.settings.workspace import Workspace
from meterwatch.state.lead_actions import apply_dismissals, read_actions
from meterwatch.state.scorings import count_statuses, publish_scoring, start_scoring
from meterwatch.store.snapshot import open_store


@dataclass(frozen=True)
class Listing:
    leads: pl.DataFrame
    """One row per meter, best first."""
    counts: dict[str, int]
    """Meters by status, before any cut to the top rows."""
    unexplained: pl.DataFrame
    """Feeders with a loss that no meter explains."""
    common_causes: pl.DataFrame
    """Groups of the workspace's meters that failed or fell together of late."""
    fleet: Fleet
    settings: Settings
    left_out: int
    """Leads that the cut to the top rows removed."""
    is_published: bool
    """Whether it became the list in force."""

    def write(self, path: Path | str) -> None:
        path = Path(path)
        check_destination(path)
        if path.suffix.lower() == ".html":
            write_text(path, self._page())
        else:
            write_table(self.leads, path)

    def _page(self) -> str:
        from meterwatch.pages.leads import MAX_PLOTS, leads_page

        plotted = self.leads.filter(status="lead")["meter_id"].head(MAX_PLOTS).to_list()
        readings = Readings.concatenate(list(self.fleet.partitions(plotted)))
        found = self.unexplained, self.common_causes, self.fleet.tables
        return leads_page(
            self.leads, readings, self.settings.timezone, *found, self.settings.leads, self.fleet
        )


def list_leads(
    workspace: Workspace,
    files: Sequence[Path] = (),
    detector: str | None = None,
    as_of: dt.date | None = None,
    top: int | None = None,
    options: ReadOptions | None = None,
) -> Listing:
    """Only a plain scoring of the workspace's own fleet opens and closes leads."""
    settings, is_nightly = workspace.settings, not (files or as_of or detector)
    scoring_id = start_scoring(workspace) if is_nightly else None
    store = open_store(workspace)
    executor: FleetExecutor | None = None
    if settings.cluster.scheduler and not files:
        executor = partial(score_on_cluster, store, as_of)
    elif is_nightly:
        executor = partial(score_nightly, workspace, "champions", store)

    def score(fleet: Fleet) -> tuple[ScoringContext, pl.DataFrame]:
        context = load_context(workspace, fleet, as_of, detector)
        return context, context.score_fleet(executor)

    context, results = run_on_fleet(score, workspace, store, files, options)
    if results.is_empty():
        raise make_no_data_error(files)
    tables = context.fleet.tables
    leads = ranked(results, tables.meters, settings.leads)
    unexplained = (
        context.balance.unexplained if context.balance else pl.DataFrame(schema=UNEXPLAINED)
    )
    causes = common_causes(tables.peers).head(0 if files else 100)
    if scoring_id is None:
        leads, is_published = leads.with_columns(lead_id=pl.lit(None, pl.String)), False
    else:
        leads, is_published = publish_scoring(
            workspace,
            scoring_id,
            leads,
            tables.inspections,
            store.batch_ids[-1],
            unexplained,
            causes,
        )
        leads = apply_dismissals(leads, read_actions(workspace))
        if not is_published:
            say("A scoring that started later has finished first, so its list stays in force.")
    leads, counts = for_crews(leads, tables, settings.leads), count_statuses(leads)
    kept = best(leads, top)
    left_out = counts.get("lead", 0) - kept.filter(status="lead").height
    return Listing(
        kept, counts, unexplained, causes, context.fleet, settings, left_out, is_published
    )


def export_nightly_list(workspace: Workspace) -> Listing:
    """Score the workspace's fleet into reports/leads.csv and reports/leads.html."""
    # Without the lock, an earlier scoring could write its files after a later one's.
    with workspace.lock("the nightly scoring", "nightly"):
        listing = list_leads(workspace)
        if listing.is_published:
            for name in ("leads.csv", "leads.html"):
                listing.write(workspace.reports / name)
    return listing
