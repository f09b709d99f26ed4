"""The queue as pages need it, worked out again only when the database or the store has changed."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import polars as pl

from meterwatch.core.files import stamp_of
from meterwatch.operations.directory import Directory
from meterwatch.scoring.ranking import crew_columns
from meterwatch.settings.operation import LeadSettings
from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import read_revision
from meterwatch.state.inspections import read_inspections
from meterwatch.state.lead_events import read_inspected_leads
from meterwatch.state.lead_queue import Filters, filter_queue, read_queue
from meterwatch.state.scorings import ScoringSummary, read_latest_summary
from meterwatch.store.manifest import MANIFEST


@dataclass(frozen=True)
class Worklist:
    workspace: Workspace
    directory: Directory
    settings: LeadSettings
    cache_key: object

    @staticmethod
    def of(workspace: Workspace, directory: Directory) -> Worklist:
        cache_key = read_revision(workspace), stamp_of(workspace.store / MANIFEST)
        return _latest(Worklist(workspace, directory, workspace.settings.leads, cache_key))

    @cached_property
    def scoring(self) -> ScoringSummary | None:
        return read_latest_summary(self.workspace)

    @property
    def unexplained(self) -> list[dict[str, Any]]:
        """The feeders with a loss that no meter explains."""
        return self.scoring.unexplained if self.scoring else []

    @cached_property
    def inspections(self) -> pl.DataFrame:
        return read_inspections(self.workspace)

    @cached_property
    def inspected_leads(self) -> pl.DataFrame:
        return read_inspected_leads(self.workspace, self.inspections)

    @cached_property
    def rows(self) -> pl.DataFrame:
        return read_queue(self.workspace)

    def matching(self, filters: Filters) -> pl.DataFrame:
        """With the columns of `attributes`."""
        return filter_queue(self._described, filters, self.attributes)

    @property
    def attributes(self) -> list[str]:
        """The columns of the meters table that crews need."""
        return self._described.columns[self.rows.width :]

    @cached_property
    def _described(self) -> pl.DataFrame:
        meters = self.directory.store.tables.meters
        names = dict.fromkeys(["meter_id", *crew_columns(meters, self.settings), "feeder_id"])
        return self.rows.join(meters.select(*names), "meter_id", "left", suffix="_of_meter")


@lru_cache(maxsize=1)
def _latest(worklist: Worklist) -> Worklist:
    """An equal one from an earlier request has its tables ready."""
    return worklist
