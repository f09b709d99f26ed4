"""Telling from a sheet's header what it holds."""

import re

from meterwatch.readers.cells.headers import BY_UNIT_ALONE, understand
from meterwatch.readers.cells.stamps import has_date
from meterwatch.readers.cells.words import flow_in, squashed, word
from meterwatch.readers.formats.sheet import Sheet
from meterwatch.readers.layouts.base import ID_ROLES
from meterwatch.readers.layouts.bills import bills_source, look_like_bills
from meterwatch.readers.layouts.keys import TOTAL
from meterwatch.readers.layouts.labels import ROLES
from meterwatch.readers.layouts.long import LongLayout
from meterwatch.readers.layouts.records import (
    DETAIL_HEADERS,
    FLAG_TIER,
    events_source,
    inspections_source,
    meters_source,
)
from meterwatch.readers.layouts.roles import IGNORED, Roles
from meterwatch.readers.layouts.wide import (
    BRACKETS,
    DateColumns,
    MeterColumns,
    SlotColumns,
    slot_columns,
)
from meterwatch.readers.options import ReadOptions
from meterwatch.readers.source import Source

RECORDS = {"meters": meters_source, "inspections": inspections_source, "events": events_source}
MANY_COLUMNS = 12
# Columns that name a row's channel in some files, and only describe the meter in others.
MAY_NAME_CHANNELS = re.compile(
    r"(tariff|rate|register|phase|tou|obis)(type|code|name|id)?|(read(ing)?)?type"
)
FACILITY = "Electricity:Facility"
# EnergyPlus, which made OpenEI's homes, simulates a year without a number that starts on a Sunday.
ENERGY_PLUS = {"year": 2017, "dates": "month-first", "stamps": "end"}


def sources_in(sheet: Sheet, options: ReadOptions, timezone: str) -> list[Source]:
    options = options.with_format(sheet.format)
    roles = Roles(sheet, options)
    if _from_energy_plus(sheet):
        unsaid = {key: value for key, value in ENERGY_PLUS.items() if not getattr(options, key)}
        # Its other columns are parts of the facility's total.
        parts = (at for at, text in enumerate(sheet.header) if not text.startswith(FACILITY))
        roles.assign([at for at in parts if ":" in roles[at].text and roles[at].tier >= 0], IGNORED)
        options = options.model_copy(update=unsaid)
    table = options.table or _table(roles, options)
    if table == "bills":
        return [bills_source(roles, options, timezone)]
    if table in RECORDS:
        options.refuse(sheet.name, f"holds {table}", "unit", "values", "stamps", "multiplier")
        return [RECORDS[table](roles, options, timezone)]
    _find_channel_columns(roles)
    meter = None if options.meter_columns else roles.find(ID_ROLES[table])
    keys = ({} if meter is None else {"id": meter}) | roles.stamp()
    common = roles, table, options, timezone
    if "timestamp" not in keys and (dates := _date_columns(roles, options)):
        roles.outcomes_are_read = table == "readings"
        source = DateColumns(*common, {"id": _only_id(roles, table, dates)}, dates).source()
        if "outcome" in roles and table == "readings":
            source.description.ignored.remove(roles[roles.need("outcome")].text)
            return [source, inspections_source(roles, options, timezone, beside_readings=True)]
        return [source]
    keys |= _unnamed_stamp(roles, keys)
    slots = list(slot_columns(roles)[0])
    if (
        slots
        and not options.meter_columns
        and (meter is not None or ":" in roles[slots[0]].text or _is_date(roles, keys))
    ):
        _refuse_if_ids_may_hide(roles, table, options, keys, slots)
        return [SlotColumns(*common, keys, slots).source()]
    if meter is None and (meters := _meter_columns(roles, keys, options)):
        return [MeterColumns(*common, keys, meters).source()]
    values = [*roles.values("kwh"), *roles.values("export_kwh")] or [roles.need("kwh")]
    _refuse_if_ids_may_hide(roles, table, options, keys, values)
    _refuse_export_as_use(roles, [at for at in values if roles[at].role == "kwh"], options)
    return [LongLayout(*common, keys, values).source()]


def _find_channel_columns(roles: Roles) -> None:
    """A column such as "Tariff" names channels if its cells are words such as T1 or Peak."""
    columns = [
        at
        for at, header in enumerate(roles.headers)
        if header.tier >= 0 and MAY_NAME_CHANNELS.fullmatch(squashed(header.text))
    ]
    if not columns or "channel" in roles or not (chunk := roles.sheet.first_chunk(columns)):
        return
    for at in columns:
        column = chunk.column(at)
        cells = [text for text in column.spellings.head(100) if text not in ("", roles[at].text)]
        flows = [flow_in(text) for text in cells]
        telling = any(flow and (flow.part or flow.direction != "import") for flow in flows)
        if all(flows) and (telling or any(understand(text).unit for text in cells)):
            roles.assign([at], "channel")


def _refuse_export_as_use(roles: Roles, columns: list[int], options: ReadOptions) -> None:
    """Unless the user maps its header to import: some sources count from the grid's side."""
    imports = {word(text) for text, meant in options.directions.items() if meant == "import"}
    for text in (roles[at].text for at in columns):
        flow = flow_in(text)
        export = understand(text).role == "export_kwh" or (flow and flow.direction == "export")
        if export and word(text) not in imports:
            fault = f"has energy fed into the grid in {text!r}, which is not use"
            options.doubt(roles.error(fault, f"Give --column 'export_kwh={text}'"))


def _table(roles: Roles, options: ReadOptions) -> str:
    if look_like_bills(roles) and not ("outcome" in roles or "time" in roles):
        return "bills"
    if "outcome" in roles:  # its recovered kWh are no readings
        roles.claim({"recovered_kwh": DETAIL_HEADERS["recovered_kwh"]})
    stamped = any(role in roles for role in ("timestamp", "date", "time", "end"))
    named = squashed(roles.sheet.stem)
    numbered = [at for at in roles.having(None) if any(map(str.isdigit, roles[at].text))]
    wide = _date_columns(roles, options) or slot_columns(roles)[0]
    many_values = wide or len(numbered) >= MANY_COLUMNS
    valued = "kwh" in roles or "export_kwh" in roles
    measured = stamped and valued and "inspection" not in named
    described = any(role in roles for role in ("feeder_id", "category", "price_per_kwh"))
    of_meters = re.search("meters|customers|attributes", named) and "kwh" not in roles
    outcome = min(roles.having("outcome"), key=lambda at: roles[at].tier, default=None)
    # Among a meter's attributes, a "flag" may mark anything.
    doubtful = outcome is not None and roles[outcome].tier == FLAG_TIER and (described or of_meters)
    if outcome is not None and not (many_values or measured or doubtful):
        return "inspections"
    if "code" in roles and stamped and ("kwh" not in roles or "event" in named):
        return "events"
    if "meter_id" not in roles:
        return "feeders" if "feeder_id" in roles or named.startswith("feeder") else "readings"
    if many_values or (stamped and valued):
        return "readings"
    if not doubtful and (of_meters or (not stamped and (described or "meters" in named))):
        return "meters"
    raise roles.error(
        "is not clearly one of the tables",
        "Name its columns, as in --column timestamp=HEADER --column kwh=HEADER, or give --table",
    )


def _date_columns(roles: Roles, options: ReadOptions) -> list[int]:
    """Once some headers are dates, any that starts like one must be one."""
    texts = [re.sub(BRACKETS, "", text) for text in roles.sheet.header]
    dated = has_date(texts, options.year)
    if sum(dated) < (1 if "meter_id" in roles else 2):
        return []
    return [at for at, text in enumerate(texts) if dated[at] or re.match(r"\d+[/.-]\d", text)]


def _only_id(roles: Roles, table: str, values: list[int]) -> int:
    """Beside columns of dates, a lone other column holds the ids, whatever its name."""
    others = [
        at for at, header in enumerate(roles.headers) if header.role is None and at not in values
    ]
    if ID_ROLES[table] not in roles and len(others) == 1:
        return others[0]
    return roles.need(ID_ROLES[table])


def _unnamed_stamp(roles: Roles, keys: dict[str, int]) -> dict[str, int]:
    """Data frames save their index of stamps in a first column without a name."""
    if "timestamp" in keys:
        return {}
    if "id" not in keys and not roles[0].text:
        return {"timestamp": 0}
    return {"timestamp": roles.need("timestamp")}


def _is_date(roles: Roles, keys: dict[str, int]) -> bool:
    return "time" not in keys and roles[keys["timestamp"]].role == "date"


def _meter_columns(roles: Roles, keys: dict[str, int], options: ReadOptions) -> list[int]:
    """The columns that are meters, if no column is plainly the one of values."""
    columns = [
        at
        for at, header in enumerate(roles.headers)
        if header.text and at not in keys.values() and not re.match(TOTAL, header.text)
    ]
    if options.meter_columns:
        labels = {at for role in ROLES for at in roles.having(role)} | set(roles.having(IGNORED))
        columns = [at for at in columns if at not in labels]
        _refuse_export_as_use(roles, columns, options)
        return columns
    values = roles.having("kwh")
    if any(roles[at].tier < BY_UNIT_ALONE for at in values) or "export_kwh" in roles:
        return []
    if values and all(roles[at].part for at in values):
        return []
    columns = [at for at in columns if roles[at].role in (None, "kwh", "other_quantity")]
    names = [re.sub(BRACKETS, "", roles[at].text) for at in columns]
    if all(re.search(r"\d|(^|[ _-])[A-Za-z]$", name) for name in names):
        if len(columns) > 1 and all(roles[at].part for at in columns):
            fix = (
                "For one meter, give --column kwh=HEADER for each column of use and --column "
                "export_kwh=HEADER for export. If each is a meter, give --meter-columns"
            )
            options.doubt(roles.error("has columns that may be channels or meters", fix))
        return columns
    if len(values) != 1:
        raise roles.error(
            "has no column that is plainly its values",
            "Name it with --column kwh=HEADER, or give --meter-columns if each column is a meter",
        )
    return []


def _refuse_if_ids_may_hide(
    roles: Roles, table: str, options: ReadOptions, keys: dict[str, int], values: list[int]
) -> None:
    filters = map(roles.position, options.format.rows if options.format else ())
    unknown = sorted(set(roles.having(None)) - {*values, *filters})
    if unknown and "id" not in keys and not options.meter and not _from_energy_plus(roles.sheet):
        role = ID_ROLES[table]
        raise roles.error(
            f"has no column for {role}, unless it is {roles[unknown[0]].text!r}",
            f"Name it with --column {role}=HEADER, or the file's one meter with --meter ID",
        )


def _from_energy_plus(sheet: Sheet) -> bool:
    return any(text.startswith(FACILITY) for text in sheet.header)
