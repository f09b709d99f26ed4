"""Meters, inspections and events: a row per record."""

from collections.abc import Collection, Iterator

import numpy as np
import polars as pl

from meterwatch.core.arrays import Ints
from meterwatch.core.clock import wall_seconds
from meterwatch.data.readings import DAY
from meterwatch.data.series.zones import utc_seconds
from meterwatch.data.tables import DETAILS, INSTANT, OUTCOMES, SCHEMAS, empty
from meterwatch.readers.cells.column import Column
from meterwatch.readers.cells.headers import understand
from meterwatch.readers.cells.numbers import Numbers, looks_numeric
from meterwatch.readers.cells.stamps import NOT_A_STAMP, Stamps
from meterwatch.readers.cells.words import squashed
from meterwatch.readers.formats.sheet import Chunk
from meterwatch.readers.layouts.keys import Keys
from meterwatch.readers.layouts.roles import IGNORED, Roles
from meterwatch.readers.options import ReadOptions
from meterwatch.readers.source import TableSource

LAYOUT = "a row per record"
OUTCOME_WORDS = {
    "theft": "theft fraud tamper tampered tampering bypass bypassed stolen",
    "honest": "honest normal ok clean clear notheft nofraud",
    "fault": "fault faulty meterfault faultymeter defect defective",
    "no_access": "noaccess notaccessible inaccessible nobodyhome",
}
# Only under a header such as FLAG or "theft": a "result" of 1 could as well mean "passed".
FLAG_WORDS = {"theft": "1 true yes y", "honest": "0 false no n"}
FLAG_TIER = 2
DETAIL_HEADERS = {
    "kind": "kind (loss|theft|fraud|irregularity)(kind|type)|(kind|type)of(loss|theft|fraud)",
    "recovered_kwh": "recovered(kwh|energy)|(kwh|energy)recovered",
    "recovered_amount": "recovered(amount|value)|(amount|value)recovered amount",
}


def meters_source(roles: Roles, options: ReadOptions, timezone: str) -> TableSource:
    used = {"meter_id": roles.need("meter_id")}
    used |= roles.found("feeder_id", "category", "price_per_kwh")
    used |= other_columns(roles, used.values(), used)

    def frame() -> pl.DataFrame:
        keys = Keys(roles, {"id": used["meter_id"]}, options, timezone)
        chunk = whole(keys, list(used.values())[1:])
        if chunk is None:
            return empty("meters")
        numbers = Numbers(options.decimal, roles.sheet.commas_likely)
        return pl.DataFrame(
            {name: _attribute(name, chunk.column(at), numbers) for name, at in used.items()}
        )

    return TableSource(roles.describe("meters", LAYOUT, used), frame)


def other_columns(roles: Roles, read: Collection[int], taken: Collection[str]) -> dict[str, int]:
    """The columns that are neither `read` nor ignored, by names that are not `taken`."""
    others: dict[str, int] = {}
    for at, header in enumerate(roles.sheet.header):
        if header and at not in read and roles[at].role != IGNORED:
            name = "_".join(header.casefold().split())
            if name in others or name in taken:
                raise roles.error(f"has two columns for {name!r}", "Rename or remove one")
            others[name] = at
    return others


def _attribute(name: str, column: Column, numbers: Numbers) -> pl.Series:
    if name == "meter_id":
        return column.spellings.gather(column.codes)
    kind = SCHEMAS["meters"].get(name)
    if kind == pl.Float64 or (kind is None and (column.is_number or looks_numeric(column))):
        return numbers_in(column, numbers)
    return column.text()


def numbers_in(column: Column, numbers: Numbers) -> pl.Series:
    values = pl.Series(numbers.read(column))
    return values.set(~values.is_finite(), None)


def inspections_source(
    roles: Roles, options: ReadOptions, timezone: str, beside_readings: bool = False
) -> TableSource:
    """Beside readings, as in SGCC's file, outcomes have no date, and a meter may have none."""
    used = {"meter_id": roles.need("meter_id"), "outcome": roles.need("outcome")}
    dates = [] if beside_readings else [roles.find(role) for role in ("date", "timestamp", "time")]
    if (date := next((at for at in dates if at is not None), None)) is not None:
        used["date"] = date
    if not beside_readings:
        roles.claim(DETAIL_HEADERS)
        used |= roles.found(*DETAILS)
    unclear = [roles[at].text for at in roles.having(None) if "date" in squashed(roles[at].text)]
    if date is None and unclear and not beside_readings:
        raise roles.error(
            f"may have its dates in {unclear[0]!r}", "Say so with --column date=HEADER"
        )

    def frame() -> pl.DataFrame:
        keys = Keys(roles, {"id": used["meter_id"]}, options, timezone)
        chunk = whole(keys, list(used.values())[1:])
        if chunk is None:
            return empty("inspections")
        outcomes = chunk.column(used["outcome"])
        # A row with an id and nothing else is a note, or a meter that awaits its inspection.
        chunk = chunk.without(outcomes.rows_with(outcomes.blank))
        ids = chunk.column(used["meter_id"])
        stamps = Stamps(options, tuple)
        is_flag = understand(roles[used["outcome"]].text).tier == FLAG_TIER
        columns = {
            "meter_id": ids.spellings.gather(ids.codes),
            "date": None if date is None else dates_in(chunk.column(date), stamps, timezone),
            "outcome": _outcomes(chunk.column(used["outcome"]), options, is_flag),
        }
        numbers = Numbers(options.decimal, roles.sheet.commas_likely)
        for name in (name for name in DETAILS if name in used):
            cells = chunk.column(used[name])
            columns[name] = cells.text() if name == "kind" else numbers_in(cells, numbers)
        return pl.DataFrame(columns).cast(SCHEMAS["inspections"])  # type: ignore[arg-type]

    description = roles.describe("inspections", LAYOUT, used)
    if beside_readings:
        description.ignored = []
    return TableSource(description, frame)


def dates_in(column: Column, stamps: Stamps, timezone: str) -> pl.Series:
    seconds = stamps.read(column)
    missing = seconds < 0
    if missing.any():
        column.refuse_any(missing & ~column.rows_with(column.blank), NOT_A_STAMP)
    seconds = np.where(missing, 0, seconds)
    local = wall_seconds(seconds, timezone) if stamps.in_utc else seconds
    return pl.Series(local // DAY).set(pl.Series(missing), None).cast(pl.Date)


def _outcomes(column: Column, options: ReadOptions, is_flag: bool) -> pl.Series:
    usual = [*OUTCOME_WORDS.items(), *(FLAG_WORDS.items() if is_flag else ())]
    words = {word: outcome for outcome, spellings in usual for word in spellings.split()}
    words |= {_word(word): outcome for word, outcome in options.outcomes.items()}
    outcomes = pl.Series([words.get(_word(text)) for text in column.spellings], dtype=pl.String)
    column.refuse_any(
        column.rows_with(outcomes.is_null().to_numpy()),
        "is not a known outcome. Map it with --outcome WORD=OUTCOME to one of "
        f"{', '.join(OUTCOMES)}.",
    )
    return outcomes.gather(column.codes)


def _word(text: str) -> str:
    """Numbers keep their sign and point, so that -1 is not 1."""
    return squashed(text) if any(map(str.isalpha, text)) else text.removesuffix(".0")


def events_source(roles: Roles, options: ReadOptions, timezone: str) -> TableSource:
    stamp = roles.stamp() or {"timestamp": roles.need("timestamp")}
    meter, code = roles.need("meter_id"), roles.need("code")

    def frames() -> Iterator[pl.DataFrame]:
        keys = Keys(roles, {"id": meter, **stamp}, options, timezone)
        for chunk, seconds in keys.chunks([code]):
            ids, codes = chunk.column(meter), chunk.column(code)
            codes.refuse_any(codes.rows_with(codes.blank), "is no event code. Give the row one.")
            description.zone = keys.zone or "UTC"
            yield pl.DataFrame(
                {
                    "meter_id": ids.spellings.gather(ids.codes),
                    "timestamp": _instants(seconds, keys.zone),
                    "code": codes.text(),
                }
            )

    description = roles.describe("events", LAYOUT, {"meter_id": meter, **stamp, "code": code})
    return TableSource(description, lambda: pl.concat([empty("events"), *frames()]))


def _instants(seconds: Ints, zone: str | None) -> pl.Series:
    return pl.Series((utc_seconds(seconds, zone) if zone else seconds) * 10**6).cast(INSTANT)


def whole(keys: Keys, others: list[int]) -> Chunk | None:
    """All rows at once, so that every cell has a say in what its column is."""
    chunks = [chunk for chunk, _ in keys.chunks(others)]
    return Chunk.joined(chunks) if chunks else None
