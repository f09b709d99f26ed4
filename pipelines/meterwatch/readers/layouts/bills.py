"""Bills: a row each, with any further columns kept as evidence."""

import polars as pl

from meterwatch.data.bill_conflicts import find_bill_conflict
from meterwatch.data.tables import empty, evidence_name
from meterwatch.errors import MeterwatchError
from meterwatch.readers.cells.column import Column
from meterwatch.readers.cells.headers import UNITS, unit_in
from meterwatch.readers.cells.numbers import Numbers
from meterwatch.readers.cells.stamps import Stamps
from meterwatch.readers.cells.words import quality_in, squashed, word
from meterwatch.readers.formats.sheet import Chunk
from meterwatch.readers.layouts.keys import Keys
from meterwatch.readers.layouts.records import LAYOUT, dates_in, numbers_in, other_columns, whole
from meterwatch.readers.layouts.roles import CHOSEN, Roles
from meterwatch.readers.options import ReadOptions
from meterwatch.readers.source import TableSource

_PERIOD, _DIAL = "(bill(ing)?)?(period)?", "(meter)?(read(ing)?|index|dial)"
HEADERS = {
    "end": f"{_PERIOD}(end|to|until)(date)? (present|current)?read(ing)?date "
    "(bill(ing)?|invoice)?date|timestamp",
    "start": f"{_PERIOD}(start|from)(date)? (previous|prev|last)read(ing)?date",
    "months": "(billed|billing)?months(number|billed)?|numberofmonths",
    "old_reading": f"(old|previous|prev|prior|opening|start){_DIAL}",
    "new_reading": f"(new|present|current|closing|end){_DIAL} {_DIAL}",
    "multiplier": "(meter|counter)?(multiplier|coefficient|constant)",
}
SERIAL = {"serial": "(meter|counter|device)?serial(no|number)? counter(no|number)"}
STATUS_TIER = 2
"""A bill's "status" may tell of its payment or its meter, and is kept as evidence."""
_NUMBERS = ("months", "old_reading", "new_reading", "multiplier")


def look_like_bills(roles: Roles) -> bool:
    """Only headers that a file of readings would not have."""
    names, stem = {squashed(header.text) for header in roles.headers}, squashed(roles.sheet.stem)
    if "bill" in stem or "invoice" in stem:
        names |= {"months"} if "end" in names else set()
    dated = any(role in roles for role in ("end", "date", "timestamp")) and "meter_id" in roles
    return dated and bool(names & {"months", "newreading", "presentreading"})


def bills_source(roles: Roles, options: ReadOptions, timezone: str) -> TableSource:
    options.refuse(roles.sheet.name, "holds bills", "values", "stamps")
    roles.claim(HEADERS)
    trial = roles.without([])
    trial.claim(SERIAL)
    roles = trial if "meter_id" in trial else roles  # alone, the serial names the meter
    used = {"meter_id": roles.need("meter_id"), "end": roles.need("end")}
    used |= roles.found("start", "serial", *_NUMBERS)
    if any(roles[at].tier < STATUS_TIER for at in roles.having("estimated")):
        used["estimated"] = roles.need("estimated")
    if "new_reading" in used or len(roles.having("kwh")) > 1:
        # Beside the dials or the energy, a column headed "Register" names one and holds no kWh.
        for index in roles.having("kwh"):
            if squashed(roles[index].text) == "register" and roles[index].tier != CHOSEN:
                roles.assign([index], "channel", tier=0)
    energy = roles.values("kwh")
    if not energy and "new_reading" not in used:
        fix = "Name one with --column kwh=HEADER or --column new_reading=HEADER"
        raise roles.error("has no column for kwh or for dial readings", fix)
    channels = [index for index in roles.having("channel") if roles[index].tier == CHOSEN]
    read_columns = [*used.values(), *energy, *channels]
    evidence = other_columns(roles, read_columns, [*used, *["kwh"] * bool(energy)])
    evidence = {evidence_name(name): at for name, at in evidence.items()}

    def frame() -> pl.DataFrame:
        keys = Keys(roles, {"id": used["meter_id"]}, options, timezone)
        chunk = whole(keys, [*read_columns[1:], *evidence.values()])
        if chunk is None:
            return empty("bills")
        numbers = Numbers(options.decimal, roles.sheet.commas_likely)

        def kwh(at: int) -> pl.Series:
            return numbers_in(chunk.column(at), numbers) * _kwh_in(roles, at)

        columns = _keys(chunk, used, options, timezone)
        for name in (name for name in _NUMBERS if name in used):
            columns[name] = numbers_in(chunk.column(used[name]), numbers)
        if energy:
            parts = pl.DataFrame({str(at): kwh(at) for at in energy})
            told = pl.any_horizontal(pl.all().is_not_null())
            columns["kwh"] = parts.select(pl.when(told).then(pl.sum_horizontal(pl.all())))[:, 0]
        if "estimated" in used:
            at = used["estimated"]
            columns["estimated"] = _estimated(chunk.column(at), roles[at].yes_or_no, options)
        if "serial" in used:
            columns["serial"] = chunk.column(used["serial"]).text()
        if channels:  # each channel is a dial of its own, and dials with equal ends are summed
            labels = [chunk.column(index).text().fill_null("") for index in channels]
            labels = [columns["serial"].fill_null(""), *labels] if "serial" in used else labels
            columns["serial"] = pl.select(pl.concat_str(labels, separator="/")).to_series()
        # As text, since one file's codes may all be digits where the next one's are not.
        columns |= {name: chunk.column(at).text() for name, at in evidence.items()}
        rows = pl.concat([empty("bills"), pl.DataFrame(columns)], how="diagonal_relaxed")
        scale = _kwh_in(roles, used["new_reading"]) if "new_reading" in used else 1
        if (scale := scale * (options.multiplier or 1)) != 1:
            rows = rows.with_columns(pl.col("multiplier").fill_null(1) * scale)
        if not options.corrections:
            _reject_conflicts(rows, roles, evidence)
        return rows

    if "new_reading" not in used:
        options.refuse(roles.sheet.name, "holds bills without dial readings", "multiplier")
    described = used | ({"kwh": energy} if energy else {}) | evidence
    described |= {"channel": channels} if channels else {}
    return TableSource(roles.describe("bills", LAYOUT, described), frame)


def _reject_conflicts(bills: pl.DataFrame, roles: Roles, evidence: dict[str, int]) -> None:
    """Raise if `bills` replace one another in bulk. `evidence` maps columns to header indexes."""
    if not (conflict := find_bill_conflict(bills)):
        return
    fix = "no column labels them. If they add up, export one row per bill with their sum"
    if conflict.label_column:
        header = roles[evidence[conflict.label_column]].text
        fix = (
            f"{header!r} tells them apart. If they add up, as rates, registers and adjustments "
            f"do, give --column 'channel={header}'"
        )
    roles.options.doubt(
        MeterwatchError(
            f"{roles.sheet.name}: {conflict}, and {fix}. Only if later rows correct earlier "
            "ones, give --corrections."
        )
    )


def _keys(
    chunk: Chunk, used: dict[str, int], options: ReadOptions, timezone: str
) -> dict[str, pl.Series]:
    ids, ends = chunk.column(used["meter_id"]), chunk.column(used["end"])
    ends.refuse_any(ends.rows_with(ends.blank), "is no date. Give the bill its last day.")
    stamps = Stamps(options, tuple)
    columns = {"meter_id": ids.spellings.gather(ids.codes), "end": dates_in(ends, stamps, timezone)}
    if "start" in used:
        columns["start"] = dates_in(starts := chunk.column(used["start"]), stamps, timezone)
        late = (columns["start"] > columns["end"]).fill_null(False).to_numpy()
        starts.refuse_any(late, "starts after the bill's end. Check --dates, or correct the row.")
    return columns


def _kwh_in(roles: Roles, at: int) -> float:
    unit = roles.options.unit or unit_in(roles[at].text) or "kWh"
    if not unit.endswith("h"):
        raise roles.error(f"has power in {roles[at].text!r}", "Give --column kwh=HEADER for energy")
    return UNITS[unit]


def _estimated(column: Column, yes_or_no: bool, options: ReadOptions) -> pl.Series:
    own = {word(text): quality for text, quality in options.qualities.items()}
    qualities = [own.get(word(text)) or quality_in(text, yes_or_no) for text in column.spellings]
    meant = pl.Series(qualities, dtype=pl.String)
    column.refuse_any(
        column.rows_with(meant.is_null().to_numpy() & ~column.blank),
        "is not a known type of reading. Map it with --quality WORD=actual or WORD=estimated.",
    )
    return (meant != "actual").gather(column.codes)
