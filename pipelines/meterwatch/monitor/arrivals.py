"""The readings that arrived since a champion was trained, each joined with its meter's past."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from meterwatch.core.arrays import Ints
from meterwatch.data.readings import Readings
from meterwatch.data.series.merge import prepend_history
from meterwatch.data.series.rows import span
from meterwatch.monitor.periods import period_seconds
from meterwatch.monitor.reference import is_read_by, sample
from meterwatch.store import Store
from meterwatch.trained import TrainedModel

GONE_AFTER = 4
"""A known meter that is this many periods behind the others has left, and is not just silent."""
_AT_ONCE = 200


@dataclass(frozen=True)
class Arrival:
    """Some meters from one source."""

    source: Literal["traffic", "ingested"]
    readings: Readings  # impossible values included
    ends: Ints  # when each meter's last reading was due
    seen: Readings  # those of the meters that the champion's data had, as it had them


def from_traffic(
    traffic: Readings, store: Store, champion: TrainedModel, limit: int
) -> Iterator[Arrival]:
    """`traffic` has a row with NaN for each gap that was sent."""
    position = {traffic.meter_ids[meter]: meter for meter in _readable(traffic, champion)}
    chosen = sample(position, limit)
    for start in range(0, len(chosen), _AT_ONCE):
        meter_ids = chosen[start : start + _AT_ONCE]
        sent = traffic.select(np.array([position[meter_id] for meter_id in meter_ids]))
        joined = _after(Readings.concatenate(list(store.partitions(meter_ids))), sent)
        readings = joined.where(~np.isnan(joined.kwh))
        yield Arrival("traffic", readings, sent.last_seconds(), _seen(meter_ids, store, champion))


def from_batches(store: Store, champion: TrainedModel, limit: int) -> Iterator[Arrival]:
    """New batches only say which meters to read. One dial reading, or one channel, gives no use
    without the other batches."""
    new = [batch for batch in store.manifest.batches if batch.id not in champion.card.batches]
    indexes = [index.select("meter_id") for batch in new for index in store.index(batch)]
    if not indexes:
        return
    census = store.census().join(pl.concat(indexes), "meter_id", "semi")
    known = census["interval"].to_numpy()
    chosen = sample(census.filter(is_read_by(champion, known) | (known == 0))["meter_id"], limit)

    def readable() -> Iterator[Readings]:
        for each in map(_keep_current, store.partitions(chosen)):
            if len(kept := _readable(each, champion)):
                yield each.select(kept)

    if lasts := [readings.last_seconds() for readings in readable()]:
        newest = int(np.quantile(np.concatenate(lasts), 0.9))  # a few wrong dates don't move it
        for readings in readable():
            yield ingested(readings, _seen(readings.meter_ids, store, champion), newest)


def _readable(readings: Readings, champion: TrainedModel) -> Ints:
    return np.flatnonzero(is_read_by(champion, readings.intervals) & (readings.counts > 0))


def ingested(readings: Readings, seen: Readings, newest: int) -> Arrival:
    """Files hold no row for a gap, so a known meter's readings were due until the others' end."""
    last = readings.last_seconds()
    behind = np.maximum(newest - last, 0)
    silent = np.isin(readings.meter_ids, seen.meter_ids)
    silent &= behind < GONE_AFTER * period_seconds(readings.intervals)
    ends = last + silent * (behind - behind % np.maximum(readings.intervals, 1))
    return Arrival("ingested", readings, ends, seen)


def _seen(meter_ids: list[str], store: Store, champion: TrainedModel) -> Readings:
    batches = [batch for batch in store.batch_ids if batch in champion.card.batches]
    partitions = list(store.partitions(meter_ids, batches)) if batches else []
    return _keep_current(Readings.concatenate(partitions))


def _after(stored: Readings, sent: Readings) -> Readings:
    """Each meter in `sent`, with the stored readings from before its first one put in front."""
    indices, joined = {meter_id: index for index, meter_id in enumerate(stored.meter_ids)}, []
    for meter, meter_id in enumerate(sent.meter_ids):
        own = span(sent, meter, meter + 1)
        if (index := indices.get(meter_id)) is not None:
            own = prepend_history(span(stored, index, index + 1), own, int(own.seconds[0]))
        joined.append(own)
    return _keep_current(Readings.concatenate(joined))


def _keep_current(readings: Readings) -> Readings:
    """Put first the series that each meter sends now, so that an old one is not seen as a gap."""
    return readings.drop_superseded(after_days=0)
