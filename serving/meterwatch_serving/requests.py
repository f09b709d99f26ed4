"""What callers send. No message here repeats a value, since values may be readings."""

import datetime as dt
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

import polars as pl
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
    model_validator,
)
from pydantic_core import InitErrorDetails

from meterwatch.data.bill_conflicts import find_bill_conflict
from meterwatch.data.readings import DAY, MONTH
from meterwatch.data.tables import OUTCOMES, RETRACTED, SCHEMAS, evidence_name
from meterwatch.detectors.catalog import DETECTORS
from meterwatch_serving import limits

CALENDAR_MONTH = "P1M"
_SERIES = ("start", "interval", "kwh")
_YEARS = f"must lie in the years {limits.FIRST_YEAR} to {limits.LAST_YEAR}"


@lru_cache(maxsize=64)
def seconds_in(interval: str) -> int:
    try:
        seconds = TypeAdapter(dt.timedelta).validate_python(interval).total_seconds()
    except ValueError:
        seconds = 0
    if not 60 <= seconds <= MONTH or (DAY % seconds and seconds % DAY) or seconds % 60:
        raise ValueError(
            "must be an ISO 8601 duration: minutes that divide a day (PT30M), days (P1D) or P1M"
        )
    return int(seconds)


def _interval(interval: str) -> str:
    seconds_in(interval)
    return interval


def _stamp(text: Any) -> dt.datetime:
    try:
        stamp = dt.datetime.fromisoformat(text)
    except ValueError, TypeError:
        raise ValueError("must be an ISO 8601 time such as 2026-01-05T00:00:00") from None
    return _in_range(stamp)


def _in_range(date: Any) -> Any:
    if not limits.FIRST_YEAR <= date.year <= limits.LAST_YEAR:
        raise ValueError(_YEARS)
    return date


def _attribute(value: Any) -> Any:
    is_text = isinstance(value, str) and len(value) <= limits.MAX_TEXT
    is_number = isinstance(value, int | float) and abs(value) < 2**63
    if not (value is None or is_text or is_number):
        raise ValueError(f"must be a number, true, false or text of {limits.MAX_TEXT} characters")
    return value


def _list(most: int, least: int = 0) -> Any:
    return Field(min_length=least, max_length=most, fail_fast=True)


Text = Annotated[str, Field(min_length=1, max_length=limits.MAX_TEXT)]
Date = Annotated[dt.date, AfterValidator(_in_range)]
Stamp = Annotated[
    dt.datetime,
    PlainValidator(_stamp),
    WithJsonSchema({"type": "string", "examples": ["2026-01-05T00:00:00"]}),
]
Interval = Annotated[
    str, Field(pattern="^P", max_length=32, examples=["PT30M"]), AfterValidator(_interval)
]
Attribute = Annotated[
    Any,
    AfterValidator(_attribute),
    WithJsonSchema({"type": ["string", "number", "boolean", "null"]}),
]
Energy = Annotated[float, Field(ge=-1e12, le=1e12)]
Values = Annotated[list[float | None], _list(limits.MAX_READINGS)]


class Part(BaseModel):
    model_config = ConfigDict(
        strict=True,
        extra="forbid",
        allow_inf_nan=False,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
    )


class Row(Part):
    """A row of a table that may have any further columns."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Attribute]

    @model_validator(mode="after")
    def _has_usable_names(self) -> Self:
        if any(name == "meter_id" or len(name) > limits.MAX_TEXT for name in self.model_fields_set):
            raise ValueError(f"names may have {limits.MAX_TEXT} characters, and not be meter_id")
        return self


class Attributes(Row):
    """A row of the meters table. Any further key is an attribute too."""

    feeder_id: Text | None = None
    category: Text | None = None
    price_per_kwh: float | None = Field(None, ge=0)


class Bill(Row):
    """A row of the bills table. Any further key is evidence about this bill."""

    end: Date
    start: Date | None = None
    months: float | None = Field(None, gt=0, le=120)
    kwh: Energy | None = None
    old_reading: Energy | None = None
    new_reading: Energy | None = None
    serial: Text | None = None
    multiplier: float | None = Field(None, gt=0, le=1e9)
    estimated: bool | None = None

    @model_validator(mode="after")
    def _tells_a_period_and_its_use(self) -> Self:
        if self.kwh is None and self.new_reading is None:
            raise ValueError("needs kwh or new_reading")
        if self.start and self.start > self.end:
            raise ValueError("starts after its end")
        return self


def to_bill_frame(bills: list[tuple[str, Bill]]) -> pl.DataFrame:
    """Convert pairs of a meter id and a bill to rows of the bills table, with evidence as text."""
    rows = [
        {"meter_id": meter_id}
        | {evidence_name(k): str(v) for k, v in (bill.model_extra or {}).items() if v is not None}
        | bill.model_dump(include=set(SCHEMAS["bills"]))
        for meter_id, bill in bills
    ]
    names = dict.fromkeys((name for row in rows for name in row), pl.String)
    return pl.DataFrame(rows, names | SCHEMAS["bills"])


class Event(Part):
    timestamp: Stamp
    code: Text


class FeederDay(Part):
    """A local day on which both the feeder's meter and all of its customers' were read."""

    feeder_id: Text
    date: Date
    supplied_kwh: float = Field(ge=0, le=1e12)
    metered_kwh: float = Field(ge=0, le=1e12)


class Meter(Part):
    meter_id: Text
    start: Stamp = dt.datetime(limits.LAST_YEAR, 1, 1)
    """When the first interval starts. Without an offset, wall-clock time in the service's zone."""
    interval: Interval = "P1D"
    """Such as PT15M, PT30M, PT1H, P1D or P1M. Days and months follow the calendar."""
    kwh: Values = Field(default_factory=list)
    """Energy in each interval from `start` on, and null where a reading is missing."""
    estimated: Annotated[list[bool], _list(limits.MAX_READINGS)] | None = None
    """For each of `kwh`, whether the utility estimated it."""
    export_kwh: Values | None = None
    """For each of `kwh`, the energy sent to the grid."""
    clock: Literal["elapsed", "wall"] = "elapsed"
    """Whether `kwh` advances in elapsed time, or has the same slots on a 23- or 25-hour day."""
    attributes: Attributes | None = None
    events: Annotated[list[Event], _list(limits.MAX_ROWS)] | None = None
    bills: Annotated[list[Bill], _list(limits.MAX_BILLS)] | None = None
    """With these, `start`, `interval` and `kwh` may all be left out."""

    @model_validator(mode="after")
    def _has_readings_or_bills(self) -> Self:
        missing = [name for name in _SERIES if name not in self.model_fields_set]
        if missing and (self.bills is None or len(missing) < len(_SERIES)):
            errors = [InitErrorDetails(type="missing", loc=(name,), input=None) for name in missing]
            raise ValidationError.from_exception_data("Meter", errors)
        return self

    @field_validator("bills")
    @classmethod
    def _reject_conflicts(cls, bills: list[Bill] | None) -> list[Bill] | None:
        if not bills or len({(bill.end, bill.serial) for bill in bills}) == len(bills):
            return bills
        if conflict := find_bill_conflict(to_bill_frame([("", bill) for bill in bills])):
            label = conflict.label_column
            raise ValueError(
                f"{conflict}{f', and {label!r} tells them apart' if label else ''}. If they add "
                "up, send their sum or give each its own serial. If they are corrections, send "
                "only the last"
            )
        return bills

    def given_attributes(self) -> dict[str, Any]:
        return self.attributes.model_dump(exclude_none=True) if self.attributes else {}

    @field_validator("kwh")
    @classmethod
    def _ends_in_range(cls, kwh: list[float | None], info: ValidationInfo) -> list[float | None]:
        if {"start", "interval"} <= info.data.keys():
            years = len(kwh) * seconds_in(info.data["interval"]) // (365 * DAY)
            if info.data["start"].year + years > limits.LAST_YEAR:
                raise ValueError(f"the last reading {_YEARS}")
        return kwh

    @field_validator("estimated", "export_kwh")
    @classmethod
    def _matches_kwh(cls, values: list[Any] | None, info: ValidationInfo) -> list[Any] | None:
        if values is not None and len(values) != len(info.data.get("kwh", values)):
            raise ValueError("must be as long as kwh")
        return values


class ScoreRequest(Part):
    meters: Annotated[list[Meter], _list(limits.MAX_METERS, 1)]
    feeder_days: Annotated[list[FeederDay], _list(limits.MAX_ROWS)] = Field(default_factory=list)
    """Daily totals of the feeders that these meters hang on."""
    detector: Literal[tuple(DETECTORS)] | None = None  # type: ignore[valid-type]
    """Ask only this detector. By default, all that have a champion."""
    record: bool = True
    """False keeps this request out of monitoring."""

    @field_validator("meters")
    @classmethod
    def _can_be_scored_together(cls, meters: list[Meter]) -> list[Meter]:
        if sum(len(meter.kwh) for meter in meters) > limits.MAX_READINGS:
            raise ValueError(f"a request may hold {limits.MAX_READINGS:,} readings: split it")
        names = {name for meter in meters for name in meter.given_attributes()}
        bills = [bill for meter in meters for bill in meter.bills or ()]
        names |= {name for bill in bills for name in bill.model_extra or ()}
        if len(names) > limits.MAX_ATTRIBUTES:
            raise ValueError(f"a request may name {limits.MAX_ATTRIBUTES} attributes")
        first: dict[str, Any] = {}
        for place, meter in enumerate(meters):
            evidence = (meter.attributes, meter.events, meter.bills)
            if first.setdefault(meter.meter_id, evidence) != evidence:
                raise ValueError(
                    f"item {place} repeats a meter_id with other attributes, events or bills"
                )
        return meters


class Inspection(Part):
    meter_id: Text | None = None
    lead_id: Text | None = None
    """Names the meter, in place of `meter_id`."""
    date: Date | None = None
    outcome: Literal[*OUTCOMES, RETRACTED]  # type: ignore[valid-type]
    """`retracted` takes back the inspection of this meter and date."""
    kind: Text | None = None
    """The kind of loss, in your own words."""
    recovered_kwh: float | None = Field(None, ge=0, le=1e12)
    recovered_amount: float | None = Field(None, ge=0, le=1e15)

    @model_validator(mode="after")
    def _names_a_meter(self) -> Self:
        if self.meter_id is None and self.lead_id is None:
            raise ValueError("needs a meter_id or a lead_id")
        return self


class InspectionsRequest(Part):
    inspections: Annotated[list[Inspection], _list(limits.MAX_INSPECTIONS, 1)]


class LeadsQuery(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    after: int = Field(0, ge=0, le=2**53)
    """The `next` of the page before."""
    limit: int = Field(100, ge=1, le=1000)
    """Leads on a page."""
