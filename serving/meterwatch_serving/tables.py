"""The tables for one request: what it carries, laid over what the workspace knows."""

from dataclasses import replace
from typing import Any

import polars as pl

from meterwatch.data.tables import SCHEMAS, Tables, combine
from meterwatch.detectors.exemptions import exempt_meters
from meterwatch.settings import Settings
from meterwatch_serving.authentication import DataAccess
from meterwatch_serving.conversion import utc_second
from meterwatch_serving.known import KnownFleet
from meterwatch_serving.requests import ScoreRequest, to_bill_frame


def tables_for(
    request: ScoreRequest, known: KnownFleet, settings: Settings, access: DataAccess
) -> Tables:
    tables = known.get_tables([meter.meter_id for meter in request.meters])
    if access < DataAccess.HISTORY:
        tables = _drop_stored_rows(tables, settings)
    given = {meter.meter_id: each for meter in request.meters if (each := meter.given_attributes())}
    meters = _with_attributes(tables, given, settings) if given else tables.meters
    events = [
        (meter.meter_id, utc_second(event.timestamp, settings.timezone) * 1_000_000, event.code)
        for meter in request.meters
        for event in meter.events or ()
    ]
    days = [(d.feeder_id, d.date, d.supplied_kwh, d.metered_kwh) for d in request.feeder_days]
    stored_days = known.feeder_days(meters["feeder_id"] if access >= DataAccess.HISTORY else ())
    return replace(
        tables,
        meters=meters,
        bills=_with_bills(tables.bills, request),
        events=_overlaid(tables.events, events, "events", ["meter_id", "timestamp", "code"]),
        feeder_days=_overlaid(stored_days, days, "feeder_days", ["feeder_id", "date"]),
    )


def _drop_stored_rows(tables: Tables, settings: Settings) -> Tables:
    """Return `tables` with no row about a single meter, except the categories of exempt meters.

    Without those categories, a school could become a lead.
    """
    is_exempt = pl.col("meter_id").is_in(list(exempt_meters(tables, settings)))
    categories = tables.meters.filter(is_exempt).select("meter_id", "category")
    return Tables(
        meters=combine("meters", [categories] if categories.height else []),
        feeders=tables.feeders,
        peers=tables.peers,
        bill_peers=tables.bill_peers,
    )


def _with_bills(stored: pl.DataFrame, request: ScoreRequest) -> pl.DataFrame:
    bills = [(meter.meter_id, bill) for meter in request.meters for bill in meter.bills or ()]
    return combine("bills", [stored, to_bill_frame(bills)]) if bills else stored


def _with_attributes(
    tables: Tables, given: dict[str, dict[str, Any]], settings: Settings
) -> pl.DataFrame:
    """The request's values win, except that it cannot end an exemption."""
    exempt = exempt_meters(tables, settings)
    rows = {row["meter_id"]: row for row in tables.meters.iter_rows(named=True)}
    for meter_id, attributes in given.items():
        if meter_id not in exempt:
            rows[meter_id] = rows.get(meter_id, {"meter_id": meter_id}) | attributes
    names = dict.fromkeys([*SCHEMAS["meters"], *(name for row in rows.values() for name in row)])
    return pl.DataFrame([_column(name, [row.get(name) for row in rows.values()]) for name in names])


def _column(name: str, values: list[Any]) -> pl.Series:
    """Free attributes go as text, so that one meter's values can't change the type of another's."""
    if name in SCHEMAS["meters"]:
        return pl.Series(name, values, SCHEMAS["meters"][name])
    return pl.Series(name, [None if value is None else str(value) for value in values], pl.String)


def _overlaid(stored: pl.DataFrame, rows: list[Any], table: str, keys: list[str]) -> pl.DataFrame:
    if not rows:
        return stored
    sent = pl.DataFrame(rows, schema=SCHEMAS[table], orient="row")
    both = pl.concat([stored.select(sent.columns), sent])
    return both.unique(keys, keep="last").sort(keys)
