"""The log of decisions about models: who, when and why. Entries are added, and never changed.

The state database keeps it, so nothing that is done in MLflow's pages can alter it.
"""

import datetime as dt
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel, Field

from meterwatch.registry.address import registry_key
from meterwatch.registry.aliases import Version
from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import begin_read, begin_write
from meterwatch.state.decisions import decisions_table, intents_table

Action = Literal["promoted", "restored", "retired", "rejected", "alias_moved", "alias_removed"]
"""The last two were done in MLflow, and are entered when they are noticed."""


class Decision(BaseModel):
    at: dt.datetime = Field(default_factory=lambda: dt.datetime.now(dt.UTC))
    detector: str
    action: Action
    version: Version
    by: str
    reason: str
    verdict: str | None = None
    """The gate's, for a promotion."""
    replaced: Version | None = None
    """The champion until then."""
    registry: str = Field(default_factory=registry_key)

    @property
    def makes_champion(self) -> bool:
        return self.action in ("promoted", "restored", "alias_moved")

    @property
    def turns_down(self) -> Version | None:
        if self.action == "restored":
            return self.replaced
        return self.version if self.action in ("retired", "rejected") else None


def read(workspace: Workspace, detector: str | None = None) -> list[Decision]:
    """Those about the registry in use, oldest first."""
    query = decisions_table.select().filter_by(registry=registry_key()).order_by("id")
    with begin_read(workspace) as connection:
        rows = connection.execute(query.filter_by(detector=detector) if detector else query)
        return list(map(_from_row, rows))


def append(workspace: Workspace, *decisions: Decision) -> None:
    """Log `decisions` in one transaction. The caller holds the registry's lock."""
    if decisions:
        with begin_write(workspace) as connection:
            connection.execute(decisions_table.insert(), list(map(to_row, decisions)))


def record_intent(workspace: Workspace, decision: Decision) -> None:
    """Store `decision` as about to be applied to the registry."""
    with begin_write(workspace) as connection:
        connection.execute(intents_table.insert(), to_row(decision))


def read_intent(workspace: Workspace, detector: str) -> Decision | None:
    """Return the latest unresolved intent for `detector` in the registry in use, or None."""
    query = intents_table.select().where(_is_unresolved(detector))
    with begin_read(workspace) as connection:
        row = connection.execute(query.order_by(intents_table.c.id.desc())).first()
    return _from_row(row) if row else None


def resolve_intents(workspace: Workspace, detector: str) -> None:
    update = intents_table.update().where(_is_unresolved(detector))
    with begin_write(workspace) as connection:
        connection.execute(update.values(resolved_at=dt.datetime.now(dt.UTC)))


def champion(log: list[Decision]) -> Version | None:
    """The champion by one detector's log."""
    moves = [each for each in log if each.action != "rejected"]
    return moves[-1].version if moves and moves[-1].makes_champion else None


def champions_so_far(log: list[Decision]) -> list[Version]:
    """Oldest first, less those that have been turned down since."""
    line: list[Version] = []
    for each in log:
        line = [version for version in line if version != each.turns_down]
        if each.makes_champion:
            line = [*(version for version in line if version != each.version), each.version]
    return line


def turned_down(log: list[Decision], version: Version) -> Decision | None:
    """The decision against this version, unless it has been champion since."""
    for each in reversed(log):
        if each.turns_down == version:
            return each
        if each.makes_champion and each.version == version:
            break
    return None


def to_row(decision: Decision) -> dict[str, Any]:
    """Return `decision` as a row of `decisions_table` or `intents_table`."""
    row = decision.model_dump(exclude={"version", "replaced"})
    row["version_number"], row["version_key"] = decision.version
    row["replaced_number"], row["replaced_key"] = decision.replaced or (None, None)
    return row


def _from_row(row: sa.Row[*tuple[Any, ...]]) -> Decision:
    version = Version(row.version_number, row.version_key)
    replaced = None if row.replaced_key is None else Version(row.replaced_number, row.replaced_key)
    return Decision(**row._asdict(), version=version, replaced=replaced)


def _is_unresolved(detector: str) -> sa.ColumnElement[bool]:
    columns = intents_table.c
    is_current = (columns.registry == registry_key()) & (columns.detector == detector)
    return is_current & columns.resolved_at.is_(None)
