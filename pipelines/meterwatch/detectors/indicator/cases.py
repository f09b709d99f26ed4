"""Readings, feeder losses, alarms and holidays on one grid of days per meter."""

from functools import lru_cache

import numpy as np
import polars as pl

from meterwatch.core import clock
from meterwatch.core.arrays import Arrays, Flags, Floats, Ints
from meterwatch.data.days import MeterDays
from meterwatch.data.readings import DAY
from meterwatch.data.tables import Tables, narrowed
from meterwatch.detectors.indicator.features import DAYS
from meterwatch.errors import MeterwatchError
from meterwatch.settings import Settings
from meterwatch.settings.detection import IndicatorSettings

KEY_STRIDE = 2**24
"""More than any day's number, so that a feeder and a day make one sortable key."""


def daily_evidence(summed: MeterDays, tables: Tables, settings: Settings) -> Arrays:
    """(meters, DAYS) arrays that end with each meter's `last_day`: nothing later is seen."""
    last_day = summed.last_seconds() // DAY
    days = last_day[:, None] + np.arange(1 - DAYS, 1)
    owner = np.repeat(np.arange(len(summed)), summed.counts)
    column = summed.seconds // DAY - days[owner, 0]
    shown = (column >= 0) & (summed.lengths == 1)
    kwh = np.full(days.shape, np.nan)
    kwh[owner[shown], column[shown]] = summed.kwh[shown]
    return {
        "kwh": kwh,
        "loss": _line_loss(summed.meter_ids, days, tables),
        "alarms": _alarms(summed.meter_ids, days, tables.events, settings),
        "holiday": holidays_among(days, settings.indicator.country),
        "last_day": last_day,
    }


def _line_loss(meter_ids: list[str], days: Ints, tables: Tables) -> Floats:
    """The share of each day's supply that the meter's feeder did not meter."""
    members = narrowed(tables.meters, "meter_id", meter_ids)
    feeder_of = dict(
        zip(members["meter_id"].to_list(), members["feeder_id"].to_list(), strict=True)
    )
    names = {name for name in feeder_of.values() if name is not None}
    table = narrowed(tables.feeder_days, "feeder_id", names)
    if table.is_empty():
        return np.full(days.shape, np.nan)
    start = {name: number * KEY_STRIDE for number, name in enumerate(names, 1)}
    keys = np.array([start.get(name, -KEY_STRIDE) for name in table["feeder_id"].to_list()])
    keys += table["date"].to_physical().to_numpy()
    supplied = table["supplied_kwh"].to_numpy()
    loss = 1 - table["metered_kwh"].to_numpy() / np.where(supplied > 0, supplied, np.nan)
    wanted = np.array([start.get(feeder_of.get(meter), 0) for meter in meter_ids])[:, None] + days
    order = np.argsort(keys)
    found = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
    return np.where(keys[found] == wanted, loss[found], np.nan)


def _alarms(meter_ids: list[str], days: Ints, events: pl.DataFrame, settings: Settings) -> Ints:
    events = narrowed(events, "meter_id", meter_ids)
    place = {meter_id: row for row, meter_id in enumerate(meter_ids)}
    owner = np.array([place.get(meter_id, -1) for meter_id in events["meter_id"].to_list()], int)
    codes = events["code"].to_list()
    alarming = {code for code in set(codes) if _is_alarm(code, settings.indicator)}
    counted = (owner >= 0) & np.array([code in alarming for code in codes], bool)
    owner, seconds = owner[counted], events["timestamp"].to_physical().to_numpy()[counted] // 10**6
    column = clock.wall_seconds(seconds, settings.timezone) // DAY - days[owner, 0]
    shown, counts = (column >= 0) & (column < DAYS), np.zeros(days.shape, np.int32)
    np.add.at(counts, (owner[shown], column[shown]), 1)
    return counts


def _is_alarm(code: str, settings: IndicatorSettings) -> bool:
    def among(codes: tuple[str, ...]) -> bool:
        return code.strip().lower() in map(str.lower, codes)

    chosen = not settings.alarm_codes or among(settings.alarm_codes)
    return chosen and not among(settings.routine_codes)


def holidays_among(days: Ints, country: str | None) -> Flags:
    if country is None or not days.size:
        return np.zeros(days.shape, bool)
    ends = days[:, [0, -1]].astype("M8[D]").astype("M8[Y]").astype(int) + 1970
    return np.isin(days, [day for year in np.unique(ends) for day in _holidays(country, int(year))])


@lru_cache(maxsize=256)
def _holidays(country: str, year: int) -> list[int]:
    import holidays

    code, _, region = country.upper().partition("-")
    try:
        dates = holidays.country_holidays(code, subdiv=region or None, years=year)
    except NotImplementedError:
        raise MeterwatchError(
            f"No holidays are known for {country!r}. Set indicator.country to an ISO 3166 code, "
            "such as CN or AU-NSW."
        ) from None
    return [clock.day_of(date) for date in dates]
