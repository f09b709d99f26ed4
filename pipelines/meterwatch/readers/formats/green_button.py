"""Green Button: an Atom feed of ESPI resources that name each other by links."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import ParseError, parse

from meterwatch.data.readings import HOUR
from meterwatch.data.series.channels import Channel
from meterwatch.data.series.intervals import USUAL, nominal
from meterwatch.errors import MeterwatchError
from meterwatch.readers.cells.headers import UNITS
from meterwatch.readers.formats.channels import STATED_BY_THE_FILE, Block, source_of
from meterwatch.readers.formats.files import File
from meterwatch.readers.options import ReadOptions
from meterwatch.readers.source import Description, SeriesSource

MAX_BYTES = 200_000_000
WATT_HOURS = "72"
# The codes are those of ESPI's enumerations, in which 0 is always "not stated".
FORWARD, NET, REVERSE = ("0", "1"), "4", "19"
PLAIN_ENERGY = {
    "accumulationBehaviour": ("0", "4"),  # delta data
    "dataQualifier": ("0", "12", "26"),  # normal or a sum, and so no maximum or average
    "commodity": ("0", "1", "2"),  # electricity, metered on either side of a transformer
}
# Valid, raw, validated, verified and revenue quality. The rest are edited, derived or doubted.
MEASURED = {"0", "14", "17", "18", "19"}
# A, B and C, and the two legs of a split phase, each also against neutral.
ONE_PHASE = {"128", "64", "32", "512", "256", "129", "65", "33", "513", "257"}


@dataclass(frozen=True)
class Entry:
    resources: list[Element]
    own: str
    up: str
    related: list[str]


def green_button_source(file: File, options: ReadOptions) -> SeriesSource:
    options.refuse(file.name, "is Green Button, which states that", *STATED_BY_THE_FILE, "encoding")
    if options.timezone != "UTC":
        options.refuse(file.name, "is Green Button, which is always in UTC", "timezone")
    entries = _entries(file)
    if entries["ReadingType"]:
        options.refuse(file.name, "is Green Button, which states that", "unit")
    description = Description(file.name, "readings", "Green Button", unit="by channel", zone="UTC")
    try:
        flows = list(_blocks(entries, file, options, description))
    except ValueError, OverflowError:
        raise MeterwatchError(
            f"{file.name} has an IntervalReading without a number for its start, duration or value."
        ) from None
    gross = {block.channel.meter_id for flow, block in flows if flow in FORWARD}
    blocks = [block for flow, block in flows if flow != NET]
    for flow, block in flows:
        if flow == NET and block.channel.meter_id not in gross:
            out = block.channel._replace(export=True)
            blocks += [
                block._replace(kwh=block.kwh.clip(0)),
                block._replace(channel=out, kwh=(-block.kwh).clip(0)),
            ]
    # Where a total and its parts cover the same interval, the later of them stands: the total.
    return source_of(sorted(blocks, key=lambda block: not block.channel.name), description)


def _entries(file: File) -> dict[str, list[Entry]]:
    """By the kind of resource they hold."""
    if file.path.stat().st_size > MAX_BYTES:
        raise MeterwatchError(f"{file.name} is over {MAX_BYTES // 10**6} MB of XML. Split it.")
    try:
        feed = parse(file.path, forbid_dtd=True).getroot()
    except DefusedXmlException:
        raise MeterwatchError(
            f"{file.name} declares a DTD, which Green Button never has."
        ) from None
    except ParseError as error:
        raise MeterwatchError(f"{file.name} is not valid XML: {error}.") from None
    kinds = ("UsagePoint", "MeterReading", "ReadingType", "IntervalBlock")
    entries: dict[str, list[Entry]] = {kind: [] for kind in kinds}
    for entry in feed.iterfind("{*}entry"):
        links = [(link.get("rel"), link.get("href", "")) for link in entry.iterfind("{*}link")]
        own = dict(links).get("self", "")
        up = dict(links).get("up", own.rpartition("/")[0])
        related = [href for rel, href in links if rel == "related"]
        for kind in kinds:
            if resources := entry.findall(f"{{*}}content/{{*}}{kind}"):
                entries[kind].append(Entry(resources, own, up, related))
    return entries


def _blocks(
    entries: dict[str, list[Entry]], file: File, options: ReadOptions, description: Description
) -> Iterator[tuple[str, Block]]:
    """Each with its flow direction."""
    channels = {href: entry for entry in entries["MeterReading"] for href in entry.related}
    points = {href: entry for entry in entries["UsagePoint"] for href in entry.related}
    types = {entry.own: entry.resources[0] for entry in entries["ReadingType"]}
    found = []
    for block in entries["IntervalBlock"]:
        channel = channels.get(block.up) or channels.get(block.own)
        linked = [types[href] for href in channel.related if href in types] if channel else []
        kinds = linked or list(types.values())
        kind = kinds[0] if len(kinds) == 1 else None
        point = points.get(channel.up) if channel else None
        factor = _factor(kind, point, file, options)
        flow = _field(kind, "flowDirection", "0")
        if factor is None or flow not in (*FORWARD, NET, REVERSE):
            description.ignored = sorted({*description.ignored, block.up})
        else:
            found.append(
                (_usage_point(point.own if point else block.up), block, kind, factor, flow)
            )
    ids = _meter_ids({each[0] for each in found}, file, options)
    for owner, block, kind, factor, flow in found:
        for resource in block.resources:
            channel_of = _channel(ids[owner], flow, kind)
            yield from ((flow, each) for each in _intervals(resource, channel_of, kind, factor))


def _usage_point(href: str) -> tuple[str, str]:
    """The customer or subscription, and the usage point's number."""
    found = re.search(r"(?:([^/]+)/)?UsagePoint/([^/]+)", href)
    owned = re.search(r"(?:Customer|Subscription|User)/[^/]+/UsagePoint/", href)
    return (found[1] if owned else "", found[2]) if found else ("", "")


def _meter_ids(
    points: set[tuple[str, str]], file: File, options: ReadOptions
) -> dict[tuple[str, str], str]:
    """A short number only counts a customer's usage points, so the customer goes before it."""
    if len(points) > 1:
        options.refuse(file.name, "has several usage points", "meter")
    uses = Counter(number for _, number in points)
    ids = {}
    for customer, number in points:
        shared = customer and (len(number) <= 3 or uses[number] > 1)
        own = f"{customer}/{number}" if shared else number
        ids[customer, number] = options.meter or own or file.stem
    return ids


def _channel(meter: str, flow: str, kind: Element | None) -> Channel:
    """A phase, a time-of-use period or a price tier is a part of the meter's total."""
    parts = {name: _field(kind, name, "0") for name in ("phase", "tou", "cpp", "consumptionTier")}
    if parts["phase"] not in ONE_PHASE:
        del parts["phase"]
    named = {name: code for name, code in parts.items() if code != "0"}
    return Channel(meter, flow == REVERSE, " ".join(named), " ".join(named.values()))


def _intervals(
    block: Element, channel: Channel, kind: Element | None, factor: float
) -> Iterator[Block]:
    """A reading without a time period follows the one before, from the start of its block."""
    usual, length = _field(kind, "defaultQuality", "0"), _field(kind, "intervalLength", "")
    following, rows = _field(block, "interval/{*}start", ""), []
    for reading in block.iterfind("{*}IntervalReading"):
        start = int(_field(reading, "timePeriod/{*}start", following))
        duration = int(_field(reading, "timePeriod/{*}duration", length))
        codes = reading.iterfind("{*}ReadingQuality/{*}quality")
        qualities = {(each.text or "").strip() for each in codes} - {""} or {usual}
        value = float(_field(reading, "value", "nan"))
        rows.append((start, duration, value / (1 / factor), not qualities <= MEASURED))
        following = str(start + duration)
    if not rows:
        return
    starts, durations, kwh, estimated = zip(*rows, strict=True)
    seconds, lengths = np.array(starts, np.int64), nominal(np.array(durations, np.int64).clip(1))
    lengths[(lengths > HOUR) & ~np.isin(lengths, USUAL)] = 0  # as billing periods may be
    for interval in np.unique(lengths).tolist():
        own = lengths == interval
        values = seconds[own], np.array(kwh)[own], np.array(estimated)[own]
        yield Block(channel._replace(interval=interval), *values)


def _factor(
    kind: Element | None, point: Entry | None, file: File, options: ReadOptions
) -> float | None:
    """From a block's values to kWh, or None if they are not electricity used in an interval."""
    if kind is None:
        if options.unit not in ("Wh", "kWh", "MWh"):
            raise MeterwatchError(
                f"{file.name} has an IntervalBlock without a ReadingType, so its unit is unknown. "
                "Give it with --unit; Green Button's usual one is Wh."
            )
        return UNITS[options.unit]
    service = _field(point.resources[0] if point else None, "ServiceCategory/{*}kind", "0")
    plain = all(_field(kind, name, "0") in codes for name, codes in PLAIN_ENERGY.items())
    if service != "0" or _field(kind, "uom", "") != WATT_HOURS or not plain:
        return None
    return UNITS["Wh"] * 10.0 ** int(_field(kind, "powerOfTenMultiplier", "0"))


def _field(element: Element | None, path: str, default: str) -> str:
    text = None if element is None else element.findtext("{*}" + path)
    return (text or "").strip() or default
