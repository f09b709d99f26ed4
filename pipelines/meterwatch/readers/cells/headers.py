"""What the usual header names stand for."""

import re
import unicodedata
from dataclasses import dataclass

from meterwatch.readers.cells.words import EXPORT, UNIT, flow_in, squashed

UNITS = {"kWh": 1.0, "Wh": 1e-3, "MWh": 1e3, "kW": 1.0, "W": 1e-3, "MW": 1e3}
"""The factor to kWh, or for power to kW."""

BY_UNIT_ALONE = 8
"""From this tier on, only its unit suggests that a column holds the values."""

# By role, in tiers: a file with "Meter ID" and "Account" is read by its meter ids.
_NAMES = {
    "meter_id": (
        "meterid",
        "meter meterno meternumber meternum meternr meterref metername meterserial "
        "meterserialnumber meteringpoint meteringpointid lclid consno nmi mpan mprn icp esiid cups",
        "serial serialno serialnumber deviceid usagepoint usagepointid servicepoint servicepointid",
        "customer customerid customerno customernumber consumer consumerid consumerno account "
        "accountid accountno accountnumber household householdid houseid homeid site siteid "
        "premise premiseid userid clientid",
        "id",
    ),
    "feeder_id": (
        "feederid",
        "feeder feederno feedernumber feedername",
        "transformer transformerid",
    ),
    "timestamp": (
        "timestamp",
        "intervalstart intervalstarttime intervalstartdatetime periodstart start startdatetime "
        "starttimestamp from timeperiod",
        "datetime dateandtime tstp ts dt readingdatetime readdatetime readingtimestamp readat "
        "eventtimestamp eventdatetime occurredat localdatetime",
    ),
    "end": (
        "intervalend intervalending intervalendtime intervalenddatetime periodend periodending end "
        "enddatetime endtimestamp endtime timestampend hourending to until usageendtime",
    ),
    "date": (
        "date",
        "startdate readdate readingdate usagedate intervaldate settlementdate eventdate "
        "inspectiondate inspected inspectedon inspectedat dateinspected visitdate",
        "day",
        "month billingmonth",
    ),
    "time": (
        "time",
        "starttime usagestarttime readtime readingtime intervaltime eventtime localtime timeofday",
        "hour halfhour period settlementperiod tradingperiod",
    ),
    "duration": ("duration intervallength intervalduration intervalminutes durationminutes",),
    "revised": ("revised revisiondate updatedatetime",),
    "multiplier": ("multiplier metermultiplier mf multiplyingfactor multiplicationfactor",),
    "notes": ("notes note comment comments remark remarks",),
    "zone": ("timezone tz utcoffset",),
    "estimated": (
        "estimated isestimated estimate isestimate estimatedflag estimatedread",
        "quality qualityflag qualitymethod readquality readtype readingtype",
        "status readstatus",
    ),
    "unit": ("unit units uom unitofmeasure",),
    "direction": ("direction flowdirection energyflowdirection flow dir congen importexport",),
    "channel": ("channel suffix nmisuffix",),
    "outcome": (
        "outcome inspectionoutcome",
        "result inspectionresult finding verdict",
        "flag label theft istheft fraud isfraud",
    ),
    "code": ("code eventcode", "event eventtype eventname alarm alarmcode alarmtype"),
    "category": ("category customercategory", "customertype customerclass"),
    "price_per_kwh": ("priceperkwh pricekwh", "price unitprice unitrate"),
    "remark": ("type cost temperature enddate index unnamed0",),
}
NAMES = {
    name: (role, tier)
    for role, tiers in _NAMES.items()
    for tier, names in enumerate(tiers)
    for name in names.split()
}

_USE = re.compile(
    r"(total|active|net|interval|electricity|electric|generalsupply)*"
    r"(usage|use|used|consumption|consumed|energy|energyconsumption|energyusage|value|reading|read|"
    r"quantity|imports?|imported|delivered|supply|supplied|facility|hh)?"
)
_EXPORT = re.compile(EXPORT)
_REGISTER = re.compile(r"register|cumulative|accumulated|odometer")
_OTHER = re.compile(
    r"price|cost|rate|tariff|gas|water|reactive|generat|produc|solar|[km]va(rh?|h)?$"
)
FOREIGN_UNIT = re.compile(
    r"(?<![a-z])([km]?va(rh?|h)?|k[ _]v[ _]?a\w*|therms?|m3|ccf|[kmg]j|gwh?|btu)(?![a-z])"
)
_ZONE = re.compile(r"(?i:utc|gmt)(\s*[+-]\d)?|(?<=[(\[])[A-Z]{2,4}T(?=[)\]])")


@dataclass(frozen=True)
class Header:
    text: str
    role: str | None
    tier: int = 0
    unit: str | None = None
    register: bool = False
    zone: str | None = None  # of stamps, as the header writes it
    part: str = ""  # the tariff, phase or circuit that a column of values names

    @property
    def yes_or_no(self) -> bool:
        """Whether it asks if a reading is estimated, so that "N" is no and not null."""
        return bool(re.match(r"(is)?(estim|substit|gesch)", squashed(self.text)))


def unit_in(text: str) -> str | None:
    found = UNIT.search(text.casefold())
    if not found:
        return None
    prefix = {"k": "k", "m": "M"}.get((found[1] or found[3] or " ")[0], "")
    return f"{prefix}W{'h' if found[2] or found[4] or found[5] else ''}"


def understand(text: str) -> Header:
    folded = unicodedata.normalize("NFKC", text).casefold().strip()
    bare = re.sub(r"[(\[].*?[)\]]", "", folded)
    zone = _ZONE.search(text)
    for name in (folded, bare, re.sub("utc|gmt|local", "", bare)):
        if known := NAMES.get(squashed(name)):
            role, tier = known
            if role in ("timestamp", "time") and re.search(r"\bend(ing)?\b", folded):
                role = "end"
            return Header(text, role, tier, zone=zone[0].upper() if zone else None)
    return _quantity(text, folded, squashed(UNIT.sub("", bare)))


def _quantity(text: str, folded: str, name: str) -> Header:
    """Energy in the interval is preferred to a register, and both to power."""
    unit, register = unit_in(folded), bool(_REGISTER.search(folded))
    power = unit is not None and not unit.endswith("h")
    flow = flow_in(text)
    # Peak power is a maximum, where peak energy is a tariff.
    part = flow.part if flow and not (power and "peak" in flow.part) else ""
    if FOREIGN_UNIT.search(folded) or (_OTHER.search(name) and not part):
        return Header(text, "other_quantity", unit=unit, register=register)
    if _EXPORT.search(squashed(folded)) or (flow and flow.direction == "export" and unit):
        return Header(text, "export_kwh", 0 if unit else 1, unit, register, part=part)
    usual = bool(_USE.fullmatch(name.removeprefix("meter"))) and bool(name or unit) and not part
    if not (usual or register or unit or (part and len(name) > 3)):
        return Header(text, None, part=part)
    tier = BY_UNIT_ALONE * (not (usual or register)) + 4 * power + 2 * register + (unit is None)
    return Header(text, "kwh", tier, unit, register, part=part)
