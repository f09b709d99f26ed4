"""Readings that arrive as JSON lines."""

import datetime as dt
import json
import os
import select
import sys
from collections.abc import Iterator
from typing import NamedTuple

from meterwatch.errors import MeterwatchError
from meterwatch_serving.limits import FIRST_YEAR, LAST_YEAR, MAX_TEXT

MAX_LINE_BYTES = 65_536


class Reading(NamedTuple):
    meter_id: str
    second: int  # since 1970: in UTC if `zoned`, or else by the wall clock
    zoned: bool
    kwh: float | None
    estimated: bool = False


def batches(descriptor: int, patience: float) -> Iterator[list[bytes]]:
    """The lines that have arrived so far, or no lines after `patience` seconds of silence."""
    unfinished = b""
    while True:
        if not select.select([descriptor], [], [], patience)[0]:
            yield []
        elif chunk := os.read(descriptor, MAX_LINE_BYTES):
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            unfinished = unfinished[: MAX_LINE_BYTES + 1]  # enough for `parse` to refuse it
            yield lines
        else:
            yield [unfinished]
            return


def parse(line: bytes) -> Reading:
    if len(line) > MAX_LINE_BYTES:
        raise MeterwatchError(f"it is longer than {MAX_LINE_BYTES:,} bytes")
    try:
        fields = json.loads(line)
        meter_id, stamp, kwh = fields["meter_id"], fields["timestamp"], fields["kwh"]
    except ValueError, TypeError, KeyError, RecursionError:
        raise MeterwatchError("it must be a JSON object with meter_id, timestamp and kwh") from None
    estimated = fields.get("estimated", False)
    if not (isinstance(meter_id, str) and meter_id.isprintable() and 0 < len(meter_id) <= MAX_TEXT):
        raise MeterwatchError(f"meter_id must be text of 1 to {MAX_TEXT} characters")
    if kwh is not None and not (type(kwh) in (int, float) and abs(kwh) <= sys.float_info.max):
        raise MeterwatchError("kwh must be a finite number or null")
    if not isinstance(estimated, bool):
        raise MeterwatchError("estimated must be true or false")
    return Reading(meter_id, *_second(stamp), None if kwh is None else float(kwh), estimated)


def _second(stamp: str) -> tuple[int, bool]:
    try:
        moment = dt.datetime.fromisoformat(stamp)
    except ValueError, TypeError:
        raise MeterwatchError("timestamp must look like 2026-01-05T00:30:00") from None
    if not FIRST_YEAR <= moment.year <= LAST_YEAR:
        raise MeterwatchError(f"timestamp must lie in the years {FIRST_YEAR} to {LAST_YEAR}")
    zoned = moment.tzinfo is not None
    second = (moment if zoned else moment.replace(tzinfo=dt.UTC)).timestamp()
    return 60 * round(second / 60), zoned  # meters' clocks jitter
