"""Plots of a feeder's loss."""

import numpy as np
import polars as pl
from markupsafe import Markup

from meterwatch.core.arrays import Floats
from meterwatch.data.readings import DAY, HOUR
from meterwatch.detectors.balance.losses import FeederLoss
from meterwatch.pages.plots import Line, date_ticks, line_plot, wide_plot

GROUPS = 8
SHOWN_STEPS = 5 * 24


def loss_plots(found: FeederLoss | None) -> list[Markup]:
    """A meter that hides a share of its use makes its feeder lose more whenever it reports more."""
    return [_side_by_side(found), _rises(found.meter_changes, found.loss_changes)] if found else []


def _side_by_side(found: FeederLoss) -> Markup:
    window, complete = found.window, np.flatnonzero(found.window.complete)
    shown = slice(max(complete[0], complete[-1] + 1 - SHOWN_STEPS), complete[-1] + 1)
    days = window.wall[shown] / DAY
    lines = [
        Line("its feeder's loss", days, window.loss[shown], "alarm"),
        Line("this meter reports", days, window.metered[shown, 0]),
    ]
    ticks = date_ticks(np.arange(int(days[0]), int(days[-1]) + 1), 3)
    title = "kWh an hour" if window.step == HOUR else "kWh a day"
    return line_plot(title, lines, ticks, size=(440, 150))


def _rises(meter: Floats, loss: Floats) -> Markup:
    """A fall counts as a rise of the same size. The slope is the figure that the reason gives."""
    meter, loss = np.abs(meter), np.sign(meter) * loss
    groups = np.array_split(np.argsort(meter), GROUPS)
    across, up = ([np.median(each[group]) for group in groups] for each in (meter, loss))
    most = float(across[-1])
    lines = [
        Line("if honest", [0, most], [0, 0], "other"),
        Line("other meters aside", across, up, "alarm", dots=True),
    ]
    ticks = {0.0: "0", most / 2: "rise in this meter", most: f"{most:.2g}"}
    return line_plot("Rise in the loss, kWh", lines, ticks, size=(290, 150))


def supply_plot(feeder_days: pl.DataFrame) -> Markup | None:
    """One feeder's rows of that table."""
    if feeder_days.height < 2:
        return None
    rows = feeder_days.sort("date").upsample("date", every="1d")
    days = rows["date"].to_physical().to_numpy()
    supplied, metered = rows["supplied_kwh"].to_numpy(), rows["metered_kwh"].to_numpy()
    lines = [
        Line("supplied", days, supplied, "other"),
        Line("its meters read", days, metered),
        Line("loss", days, supplied - metered, "alarm"),
    ]
    return wide_plot("kWh a day", lines, days)
