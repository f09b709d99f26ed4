"""Each feeder's supply beside the use of its meters, on days when both are known."""

import polars as pl

from meterwatch.core.files import hash_of
from meterwatch.data.days import days_table
from meterwatch.data.frames import readings_from_frame
from meterwatch.data.tables import empty
from meterwatch.settings.workspace import Workspace
from meterwatch.store.folders import put_table
from meterwatch.store.manifest import Manifest
from meterwatch.store.meter_days import DAY_NUMBER, EVER, Span, covering, stale_days
from meterwatch.store.snapshot import Store

INPUTS = ("readings", "feeders", "meters")


def renew_feeder_days(workspace: Workspace, now: Manifest, before: Manifest) -> str | None:
    """Bring the table from the state `before` up to `now`. Gives its folder."""
    if not all(any(table in batch.rows for batch in now.batches) for table in INPUTS):
        return None
    timezone, store = workspace.settings.timezone, Store(workspace.store, now)
    span = stale_days(before, now, INPUTS, timezone)
    if before.feeder_days is None:
        span, known = EVER, empty("feeder_days")
    elif span is None:
        return before.feeder_days
    else:
        known = store.frame(before.feeder_days, "feeder_days").filter(~DAY_NUMBER.is_between(*span))
    days = pl.concat([known, _supplied_and_metered(store, span, timezone)])
    keys = [batch.key for batch in now.batches if batch.rows.keys() & set(INPUTS)]
    name = f"feeder-days-{hash_of(keys)}"
    put_table(workspace, name, "feeder_days", days.sort("feeder_id", "date"))
    return name


def _supplied_and_metered(store: Store, span: Span, timezone: str) -> pl.DataFrame:
    recent = Store(store.folder, Manifest(batches=covering(store.manifest.batches, span, timezone)))
    supply = readings_from_frame(recent.table("feeders").rename({"feeder_id": "meter_id"}))
    # Scaling up a part of a day's supply would err by as much as a thief hides.
    supplied = days_table(supply, timezone, min_coverage=1)
    supplied = supplied.select(feeder_id="meter_id", date="date", supplied_kwh="kwh")
    members = store.table("meters").select("meter_id", "feeder_id").drop_nulls()
    sizes, days = members.group_by("feeder_id").len(), [empty("feeder_days")]
    for rows in store.meter_days(*span):
        metered = (
            rows.join(members, "meter_id")
            .group_by("feeder_id", "date")
            .agg(pl.len(), metered_kwh=pl.sum("net_kwh").round(6))
            .join(sizes, ["feeder_id", "len"], "semi")
        )
        days.append(supplied.join(metered.drop("len"), ["feeder_id", "date"]))
    return pl.concat(days)
