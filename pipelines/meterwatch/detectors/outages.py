"""Readings that show a cut in supply or a fault of the head-end, and so say nothing of theft."""

import numpy as np

from meterwatch.core.arrays import Flags, Ints
from meterwatch.core.clock import wall_seconds
from meterwatch.data.days import HALF_HOUR, SLOTS
from meterwatch.data.peers import FEEDER, FLEET, Peers
from meterwatch.data.readings import DAY, Readings
from meterwatch.detectors.events import Events
from meterwatch.settings import KnownEvent

LONGEST_DAYS = 28
"""A meter that still reads zero this long after an outage began is taken to be dead."""
SMALLEST_SHARE = 0.1
"""A reading counts as cut if the supply was off for this share of its interval."""
_ENDED_BY: dict[KnownEvent, KnownEvent] = {
    "power_outage": "power_restored",
    "disconnected": "reconnected",
}


def during_outages(
    readings: Readings, events: Events, peers: Peers, groups: Ints, timezone: str
) -> Flags:
    """Per reading, whether an outage explains it. `groups` are the meters' groups of peers."""
    explained = np.zeros(len(readings.kwh), bool)
    for start, end in _ENDED_BY.items():
        _mark_logged(readings, events, events.rows(start, end), start, explained)
    if peers.has_stops and (readings.kwh == 0).any():
        _mark_shared(readings, peers, groups, timezone, explained)
    return explained


def _mark_logged(
    readings: Readings, events: Events, rows: Ints, start: str, explained: Flags
) -> None:
    """From each cut to the event that ends it. Without one, as long as the meter reads zero."""
    for row, following in zip(rows, np.roll(rows, -1), strict=True):
        if events.kinds[row] != start:
            continue
        meter, began = events.meters[row], events.seconds[row]
        own, interval = readings.rows(meter), readings.intervals[meter]
        seconds, kwh, marks = readings.seconds[own], readings.kwh[own], explained[own]
        first = np.searchsorted(seconds, began - interval, "right")
        is_over = following > row and events.meters[following] == meter
        if is_over and events.kinds[following] != start:
            ended = events.seconds[following]
            if ended - began >= SMALLEST_SHARE * interval:
                marks[first : np.searchsorted(seconds, ended)] = True
        else:
            limit = np.inf if start == "disconnected" else began + LONGEST_DAYS * DAY
            later = kwh[first + 1 : np.searchsorted(seconds, limit)]
            if zeros := np.argmax(np.append(later, 1) > 0):
                marks[first : first + zeros + 2] = True


def _mark_shared(
    readings: Readings, peers: Peers, groups: Ints, timezone: str, explained: Flags
) -> None:
    """Runs of zeros that began just as many of the meter's peers fell to zero too."""
    zero = readings.kwh == 0
    continues = zero & np.roll(zero, 1)
    continues[readings.offsets[:-1][readings.counts > 0]] = False
    firsts = np.flatnonzero(zero & ~continues)
    lasts = np.flatnonzero(zero & ~np.append(continues[1:], False))
    meters = np.searchsorted(readings.offsets, firsts, "right") - 1

    # A finer meter's first whole half-hour of zeros may be the next one.
    wall = wall_seconds(readings.seconds[firsts], timezone)
    days, slots = np.divmod(-(-wall // HALF_HOUR), SLOTS)
    stops = peers.stops(groups[meters, FEEDER], days) | peers.stops(groups[meters, FLEET], days)
    shared = (stops >> slots.astype(np.uint64) & np.uint64(1)).astype(bool)
    shared &= readings.intervals[meters] <= DAY
    for meter, first, last in zip(meters[shared], firsts[shared], lasts[shared], strict=True):
        own, interval = readings.rows(meter), readings.intervals[meter]
        last = min(last, first + LONGEST_DAYS * DAY // max(interval, 1))
        # The supply went, and came back, partway through the readings on either side.
        explained[max(first - 1, own.start) : min(last + 2, own.stop)] = True
