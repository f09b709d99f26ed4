"""What a sheet's values are, as its headers, its title and the options say."""

import re
from dataclasses import dataclass

from meterwatch.errors import MeterwatchError
from meterwatch.readers.cells.headers import FOREIGN_UNIT, UNITS, Header, unit_in
from meterwatch.readers.cells.words import word
from meterwatch.readers.formats.sheet import Sheet
from meterwatch.readers.options import ReadOptions

# Not "export", which in a title is the file itself.
_GENERATED = re.compile(r"(?i)production|injection|generation|einspeisung|(energy)?received")
_MULTIPLIER = re.compile(
    r"(?i)(?:multiplier|multiplying factor|\bmf|\bct ratio|meter constant)[^\w\n]+(\d[\d.,/:]*)"
)


@dataclass(frozen=True)
class Quantity:
    unit: str
    register: bool | None  # None where nothing says
    net: bool = False  # negative values flowed out
    export: bool = False  # all values flowed out

    @property
    def factor(self) -> float:
        return UNITS[self.unit]

    @property
    def power(self) -> bool:
        return not self.unit.endswith("h")

    @classmethod
    def of(cls, headers: list[Header], sheet: Sheet, options: ReadOptions) -> Quantity:
        """The options say first, then the headers, then the title above them."""
        _refuse_unread_multiplier(sheet, options)
        said_register = any(header.register for header in headers) or None
        said_net = any(re.search(r"(?i)(?<![a-z])net(?![a-z])", each.text) for each in headers)
        return cls(
            options.unit or _unit(headers, sheet, options),
            options.values == "register" if options.values else said_register,
            options.values == "net" if options.values else said_net and not said_register,
            _is_export(sheet, options),
        )


def _unit(headers: list[Header], sheet: Sheet, options: ReadOptions) -> str:
    for header in headers:
        if len(headers) == 1 and not header.unit and FOREIGN_UNIT.search(header.text.casefold()):
            fault = f"{sheet.name}: {header.text!r} is not active electrical energy or power."
            options.doubt(MeterwatchError(f"{fault} Name another column with --column kwh=HEADER."))
    units = {header.unit for header in headers} - {None} or _units_in_title(sheet.title)
    if len(units) > 1:
        raise MeterwatchError(
            f"{sheet.name} names several units: {', '.join(sorted(map(str, units)))}. "
            "Give the unit of all its values with --unit."
        )
    return next(iter(units), None) or (options.format and options.format.default_unit) or "kWh"


def _units_in_title(title: list[list[str]]) -> set[str | None]:
    """After a number, as in "rated 5 kW", a unit is that number's own. A lone W may be "west"."""
    units = set()
    for cell in (cell for row in title for cell in row):
        text = re.sub(r"\d\s*\w+", "", cell)
        lone = re.search(r"(?i)(^|[(\[:=]|\bin|\bunit\w*)\s*w\s*[)\]]?\s*$", text)
        phrases = re.findall(r"(?i)\w*watts?[ -]hours?|\w\w+", text)
        units |= {*map(unit_in, phrases), "W" if lone else None}
    return units - {None}


def _refuse_unread_multiplier(sheet: Sheet, options: ReadOptions) -> None:
    found = _MULTIPLIER.search("\n".join(map(" ".join, sheet.title)))
    if found and not options.multiplier and not re.fullmatch(r"1([.,]0*|[/:]1)?", found[1]):
        options.doubt(
            MeterwatchError(
                f"{sheet.name} states a multiplier of {found[1]} above its header. Give it with "
                "--multiplier, or give --multiplier 1 if the values include it."
            )
        )


def _is_export(sheet: Sheet, options: ReadOptions) -> bool:
    """Some sources export generation in the same shape as use, and only the title tells."""
    directions = {word(text): meaning for text, meaning in options.directions.items()}
    for cell in (cell.strip() for row in sheet.title for cell in row):
        if _GENERATED.fullmatch(word(cell)):
            if word(cell) not in directions:
                options.doubt(
                    MeterwatchError(
                        f"{sheet.name} says {cell!r} above its header. If its values are energy "
                        f"fed into the grid, give --direction '{cell}=export'."
                    )
                )
            return directions.get(word(cell)) == "export"
    return False
