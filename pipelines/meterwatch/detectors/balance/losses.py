"""A feeder's loss beside one of its meters, step by step: the evidence for a balance lead."""

from dataclasses import dataclass

import numpy as np

from meterwatch.core.arrays import Floats
from meterwatch.data.fleet import Fleet
from meterwatch.data.frames import readings_from_frame
from meterwatch.data.readings import DAY, HOUR, Readings, fits_hours
from meterwatch.detectors.balance.feeder import well_read
from meterwatch.detectors.balance.regression import Window, fit_changes
from meterwatch.detectors.balance.windows import LENGTH, series_of, wall_clock


@dataclass(frozen=True)
class FeederLoss:
    window: Window
    """Its first meter is the one in question."""
    meter_changes: Floats
    """From each step to the next, in kWh."""
    loss_changes: Floats
    """The same for the loss, beyond what the wires and the other meters account for."""


def feeder_loss(fleet: Fleet, meter_id: str, timezone: str) -> FeederLoss | None:
    """None if too little was read of the meter, its neighbours or its feeder's supply."""
    meters = fleet.tables.meters
    on_feeder = {"feeder_id": meters.filter(meter_id=meter_id)["feeder_id"].first() or ""}
    rows = fleet.tables.feeders.filter(**on_feeder)
    if rows.height < 2:
        return None
    supply = readings_from_frame(rows.rename({"feeder_id": "meter_id"}))
    members = meters.filter(**on_feeder)["meter_id"].to_list()
    readings = Readings.concatenate(list(fleet.partitions(members)))
    interval = readings.intervals[readings.meter_ids.index(meter_id)]
    step = HOUR if fits_hours(np.append(supply.intervals, interval)).all() else DAY
    series = dict(series_of(readings, step, timezone, whole=False))
    supplies = [each for _, each in series_of(supply, step, timezone, whole=False)]
    if not (supplies and meter_id in series):
        return None
    end = min(supplies[0].end, series[meter_id].end)
    supplied, reported = supplies[0].ending(end), series.pop(meter_id).ending(end)
    others = np.reshape([each.ending(end) for each in series.values()], (-1, len(supplied)))
    metered = np.vstack([reported, others[well_read(others, supplied)]])
    window = Window(
        metered.T, supplied - metered.sum(axis=0), wall_clock(step, end, timezone), step
    )
    # As in the balance, a theft that began of late shows best in the window's last third.
    views = map(fit_changes, (window, window.last(LENGTH[step] // 3)))
    fits = [(fit, changes[:, 0]) for fit, changes in views if fit]
    if not fits:
        return None
    fit, own = max(fits, key=lambda view: view[0].sigmas[0])
    return FeederLoss(window, own, fit.residual + fit.weights[0] * own)
