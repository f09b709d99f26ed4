"""From the loose rows of whole meters to their channels as they are stored.

Those hold kWh per interval, stamped in UTC at its start, or the readings of a dial.
"""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from meterwatch.core.clock import wall_seconds
from meterwatch.data.plausible import ceilings_of, possible
from meterwatch.data.readings import DAY, HOUR, MONTH, Readings
from meterwatch.data.series.channels import (
    Channel,
    has_channels,
    meters_of,
    relabelled,
    with_export_channels,
)
from meterwatch.data.series.intervals import Values, with_intervals
from meterwatch.data.series.merge import sure_intervals
from meterwatch.data.series.registers import find_registers, use_of_registers
from meterwatch.data.series.rows import (
    STAMPS,
    Tally,
    gather,
    in_order,
    owners,
    within_meter,
    without_empty,
)
from meterwatch.data.series.zones import in_utc, utc_seconds
from meterwatch.errors import MeterwatchError
from meterwatch.readers.options import ReadOptions
from meterwatch.readers.source import Meaning
from meterwatch.settings import Settings


def finish(
    rows: Readings, meaning: Meaning, options: ReadOptions, settings: Settings
) -> tuple[Readings, Tally]:
    rows = _with_positive_exports(rows)
    if meaning.register:
        rows = gather([relabelled(with_export_channels(rows), dial=True, interval=0)])
    tally = Tally(len(rows))
    tally["rows"] += rows.counts
    if meaning.zone:
        rows = in_utc(rows, meaning.zone, tally)
    readings = in_order(without_empty(rows, tally), tally)
    if meaning.resent:
        tally["superseded"] += tally.pop("corrected", 0)
    if meaning.register:
        return _dials(readings, tally, settings), tally
    keys = readings.meter_ids
    declared = np.array([Channel.of(key).interval for key in keys]) if has_channels(keys) else None
    values: Values = "power" if meaning.power else "energy"
    zone = meaning.zone or settings.timezone
    readings = with_intervals(readings, tally, values, meaning.stamped_at_end, declared, zone)
    if options.minutes:
        shown = (readings.counts > 2) | (False if declared is None else declared > 0)
        given = np.where(shown, readings.intervals, 60 * options.minutes)
        readings = replace(readings, intervals=given)
    if meaning.register is None:
        readings = _without_registers(readings, tally)
    readings = _per_interval(readings, meaning, settings.timezone)
    readings = readings.map_levels(lambda level: _possible(level, tally, settings))
    return _with_plain_keys(readings), tally


def _with_positive_exports(rows: Readings) -> Readings:
    """Some files write what flows out as a negative number."""
    if has_channels(rows.meter_ids) and (rows.kwh < 0).any():
        export = np.repeat([Channel.of(key).export for key in rows.meter_ids], rows.counts)
        rows = replace(rows, kwh=np.where(export, np.abs(rows.kwh), rows.kwh))
    if rows.export_kwh is None:
        return rows
    rows = replace(rows, export_kwh=np.abs(np.nan_to_num(rows.export_kwh, posinf=0, neginf=0)))
    # Export in a row without use may have its use in another row, or in another file.
    alone = np.isnan(rows.kwh) & (rows.export_kwh > 0)  # type: ignore[operator]
    return gather([with_export_channels(rows)]) if alone.any() else rows


def _possible(readings: Readings, tally: Tally, settings: Settings) -> Readings:
    kept = possible(readings, settings)
    if kept is not readings:
        negative = readings.where(readings.kwh < 0)
        tally["negative"] += negative.counts
        tally["too_large"] += readings.counts - kept.counts - negative.counts
        # A code for "no data", such as -1, is always the same. Energy that flowed out is not.
        varies = within_meter(negative, np.diff(negative.kwh) != 0)
        tally.count("varying_negative", negative, varies)
    return kept


def _dials(readings: Readings, tally: Tally, settings: Settings) -> Readings:
    """Dial readings are kept as they are, so that the next file can go on from the last one."""
    tally.count("negative", readings, readings.kwh < 0)
    tally.count("too_large", readings, readings.kwh == np.inf)
    usable = readings.where((readings.kwh >= 0) & (readings.kwh < np.inf))
    dials = with_intervals(usable, tally, "dial")
    return dials.map_levels(lambda level: _drop_implausible_rises(level, tally, settings))


def _drop_implausible_rises(dials: Readings, tally: Tally, settings: Settings) -> Readings:
    use = use_of_registers(dials, tally)
    too_large = use.kwh > np.repeat(ceilings_of(use, settings), use.counts)
    if not too_large.any():
        return dials
    tally.count("too_large", use, too_large)
    starts = (owners(use) * STAMPS + use.seconds)[too_large]
    return dials.where(~np.isin(owners(dials) * STAMPS + dials.seconds, starts))


def _with_plain_keys(readings: Readings) -> Readings:
    """A meter's only series is stored plain, to read faster, if its stamps show its interval."""
    if not has_channels(readings.meter_ids):
        return readings
    meters = meters_of(readings.meter_ids)
    series, shown = Counter(meters), sure_intervals(readings).tolist()
    keys = [
        meter if series[meter] == 1 and key == Channel(meter, interval=interval).key else key
        for key, meter, interval in zip(readings.meter_ids, meters, shown, strict=True)
    ]
    return replace(readings, meter_ids=keys)


def _without_registers(readings: Readings, tally: Tally) -> Readings:
    registers = find_registers(readings, tally)
    if not registers.any():
        return readings
    tally["register"] += registers * readings.counts
    return readings.map_levels(lambda level: level.where(np.repeat(~registers, level.counts)))


def _per_interval(readings: Readings, meaning: Meaning, timezone: str) -> Readings:
    if not (meaning.power or meaning.stamped_at_end):
        return readings
    unknown = (readings.intervals == 0) & (readings.counts > 0)
    if unknown.any() and not readings.intervals.any():
        raise MeterwatchError(
            "with one reading a meter, the interval that power or stamps at the end call for is "
            "unknown. Give it with --minutes."
        )
    return readings.map_levels(lambda level: _convert_series(level, meaning, timezone))


def _convert_series(readings: Readings, meaning: Meaning, timezone: str) -> Readings:
    """Return kWh stamped at the interval's start, dropping meters of unknown interval."""
    readings = readings.where(np.repeat(readings.intervals > 0, readings.counts))
    if meaning.power:
        hours = np.repeat(readings.intervals / HOUR, readings.counts)
        export = None if readings.export_kwh is None else readings.export_kwh * hours
        readings = replace(readings, kwh=readings.kwh * hours, export_kwh=export)
    if meaning.stamped_at_end:
        readings = _stamped_at_start(readings, meaning.zone or timezone)
    return readings


def _stamped_at_start(readings: Readings, zone: str) -> Readings:
    """Days and months go back on the calendar, since they are not all equally long."""
    intervals = np.repeat(readings.intervals, readings.counts)
    seconds = readings.seconds - intervals
    if (long := intervals >= DAY).any():
        ends, intervals = wall_seconds(readings.seconds[long], zone), intervals[long]
        starts = ends - intervals
        if (monthly := intervals == MONTH).any():
            # A month that ends on its last day ends with that day.
            stamps = pl.from_epoch(pl.Series(ends[monthly]), "s")
            last = stamps.dt.month_end() == stamps
            before = stamps.dt.month_start().zip_with(last, stamps.dt.offset_by("-1mo"))
            starts[monthly] = before.dt.epoch("s").to_numpy()
        seconds[long] = utc_seconds(starts, zone)
    return replace(readings, seconds=seconds)
