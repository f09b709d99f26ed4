"""The stored table of what groups of meters did, renewed where their days have changed."""

import polars as pl

from meterwatch.core.files import hash_of
from meterwatch.data.peer_days import LEAD_IN, peer_days
from meterwatch.data.peers import Peers
from meterwatch.settings.workspace import Workspace
from meterwatch.store.folders import put_table
from meterwatch.store.manifest import BLOCK_DAYS, Manifest
from meterwatch.store.meter_days import DAY_NUMBER, EVER, stale_days
from meterwatch.store.snapshot import Store

INPUTS = ("readings", "meters")


def renew_peer_days(workspace: Workspace, now: Manifest, before: Manifest) -> str | None:
    """Bring the table from the state `before` up to `now`. Gives its folder."""
    if not now.meter_days:
        return None
    store = Store(workspace.store, now)
    span = stale_days(before, now, INPUTS, workspace.settings.timezone)
    if before.peer_days is None:
        span, known = EVER, Peers().table
    elif span is None:
        return before.peer_days
    else:
        span = span[0], span[1] + LEAD_IN
        known = store.frame(before.peer_days, "peer_days").filter(~DAY_NUMBER.is_between(*span))
    parts, meters = [known], store.table("meters")
    for block in now.meter_days:
        first, last = max(span[0], block * BLOCK_DAYS), min(span[1], (block + 1) * BLOCK_DAYS - 1)
        if first <= last:
            days = pl.concat(store.meter_days(first - LEAD_IN, last))
            parts.append(peer_days(days, meters).filter(first <= DAY_NUMBER))
    keys = [batch.key for batch in now.batches if batch.rows.keys() & set(INPUTS)]
    name = f"peer-days-{hash_of(keys)}"
    put_table(workspace, name, "peer_days", pl.concat(parts).sort("group", "date"))
    return name
