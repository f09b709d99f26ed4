"""Noticing that a feed has stopped, from when its deliveries came and not from their stamps."""

import datetime as dt
from collections import Counter
from collections.abc import Mapping
from itertools import pairwise

from meterwatch.data.readings import DAY
from meterwatch.settings.operation import MonitorSettings
from meterwatch.settings.workspace import Workspace
from meterwatch.state.ingest_attempts import read_ingest_times
from meterwatch.store import Store
from meterwatch.store.traffic import meters_by_day

LEAST_DAYS = 3
"""Deliveries on fewer days show no rhythm: they may be a first load, or a trial."""
RECENT_DAYS = 14


def stopped_feeds(workspace: Workspace, now: dt.datetime) -> list[str]:
    """A sentence for each."""
    ingested, ingest_times = Counter[int](), read_ingest_times(workspace)
    for batch in Store(workspace.store).manifest.batches:
        if batch.parts and not batch.logged and batch.id in ingest_times:
            ingested[int(ingest_times[batch.id].timestamp() // DAY)] += batch.meters
    feeds = {"ingested readings": ingested, "endpoint traffic": meters_by_day(workspace)}
    today, settings = int(now.timestamp() // DAY), workspace.settings.monitor
    return [
        f"the feed of {name} has stopped: {silence}"
        for name, meters in feeds.items()
        if (silence := _silence(meters, today, settings))
    ]


def _silence(meters: Mapping[int, int], today: int, settings: MonitorSettings) -> str | None:
    """`meters` says how many came on each UTC day. A trickle is no delivery."""
    days = sorted(day for day, count in meters.items() if count >= settings.min_meters)
    if len(days) < (1 if settings.silent_days else LEAST_DAYS):
        return None
    pauses = [later - earlier for earlier, later in pairwise(days[-RECENT_DAYS:])]
    limit, silent = settings.silent_days or 2 * max(pauses), today - days[-1]
    if silent <= limit:
        return None
    return f"its last delivery was {silent} days ago, and the limit is {limit:g}"
