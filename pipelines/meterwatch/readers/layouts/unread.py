"""Columns that play no role. The reader stops if one of them could change a value."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from meterwatch.data.series.zones import near_clock_change
from meterwatch.errors import MeterwatchError
from meterwatch.readers.cells.column import Column
from meterwatch.readers.cells.headers import BY_UNIT_ALONE, Header, understand, unit_in
from meterwatch.readers.cells.words import EXPORT, GENERATION, UNIT, flow_in, quality_in, squashed
from meterwatch.readers.formats.sheet import Chunk
from meterwatch.readers.layouts.keys import Keys
from meterwatch.readers.layouts.roles import IGNORED, Roles
from meterwatch.readers.options import ReadOptions

_MULTIPLIER = re.compile(
    r"multipl|mult$|(?<!power)(?<!load)(?<!loss)fa[ck]t(o|eu)r|fator|ratio$|[ck]onstant|"
    r"scal(e|ing|[ae]r)|coef|^(ct|pt|vt|ctr|ptr)$"
)
_QUALITY = re.compile(
    r"qualit|qualid|calidad|kwalit|estim|status|statut|estado|flag|validat|validity|substit|^vee"
)
_EXPORT = re.compile(rf"\b({EXPORT}|generation)\b")
_VALUES = re.compile(r"value|usage|consum|volume|quantity")
_COUNTER = re.compile(r"|index|unnamed0|row(id|no|number)?")
FEW_WORDS = 50
ROWS_COMPARED = 500_000


class UnreadColumns:
    def __init__(
        self, roles: Roles, options: ReadOptions, read: Collection[int], values: list[int]
    ) -> None:
        self.roles, self.sheet, self.options = roles, roles.sheet, options
        self.columns = sorted(set(range(len(roles.headers))) - set(read))
        # Beside a column per date, a flag is the outcome of an inspection.
        settled = (IGNORED, "outcome") if roles.outcomes_are_read else (IGNORED,)
        self.unexplained = [
            at for at in self.columns if roles[at].role not in settled and not options.lenient
        ]
        self.watched = {at: role for at in self.unexplained if (role := _resembles(roles[at]))}
        """Those named like a multiplier or a quality, with that role."""
        self._refuse_other_energy([roles[at] for at in values])

    def _refuse_other_energy(self, values: list[Header]) -> None:
        """Beside the meter's total, other energy is a part of it. Otherwise it may add to it."""
        used = [understand(each.text) for each in values if each.role == "kwh"]
        total = all(each.tier < BY_UNIT_ALONE and not each.part for each in used)
        dials = any(each.register and each.tier >= 0 for each in values)
        exported = any(each.role == "export_kwh" for each in values)
        others = [self.roles[at] for at in self.unexplained]
        # One part cannot be the breakdown of a total.
        lone_part = sum(each.role == "kwh" and bool(each.part) for each in others) == 1
        for header in others:
            name, flow = squashed(header.text), flow_in(header.text)
            generated = flow is not None and re.search(GENERATION, name)
            if (generated or header.role == "export_kwh") and not exported:
                self._stop(header, "may be energy fed into the grid", "export_kwh")
            energy = header.role == "kwh" and (header.unit or "h").endswith("h")
            adds = not total or "controlled" in header.part or (header.part and lone_part)
            if (
                (energy and adds and not re.search(r"total|^net|^sum", name))
                or (header.role is None and header.part and any(each.part for each in used))
                or (header.role is None and dials and _VALUES.search(name))
            ):
                raise MeterwatchError(
                    f"{self.sheet.name}: column {header.text!r} may be another channel, but is not "
                    "read. Give --column kwh=HEADER for each column of energy from the grid that "
                    "adds to the use, --column export_kwh=HEADER for energy fed into it, and "
                    "--ignore HEADER for the rest."
                )

    def refuse_by_first_rows(self, unit: str) -> None:
        """Whatever its header, a column of words such as "estimated" or "Wh" means something."""
        columns = [at for at in self.unexplained if at not in self.watched]
        if not columns or not (chunk := self.sheet.first_chunk(columns)):
            return
        for at in columns:
            column = chunk.column(at)
            if column.is_number or len(column.spellings) > FEW_WORDS:
                continue
            words = {text.casefold() for text in column.spellings} - {
                self.roles[at].text.casefold()
            }
            spelled_out = (text for text in words if len(text) > 3)
            flags = "e" in words and words <= {"a", "r", "e", "s", "f", "n", ""}
            if flags or any(quality_in(text) == "estimated" for text in spelled_out):
                self._stop(self.roles[at], "marks some readings as estimated", "estimated")
            flows = (flow_in(text) for text in words if len(text) > 3 and text != "solar")
            if any(map(_EXPORT.search, words)) or any(f and f.direction == "export" for f in flows):
                self._stop(self.roles[at], "marks some rows as export", "direction")
            labels = (re.sub(r".*[(\[](.*)[)\]].*", r"\1", text) for text in words)
            other_unit = any(UNIT.fullmatch(text) and unit_in(text) != unit for text in labels)
            if other_unit and not (self.options.unit or words & {"n", "e", "s"}):  # W is west
                self._stop(self.roles[at], "gives a unit", "unit")

    def refuse_if_in_use(self, chunk: Chunk) -> None:
        """A multiplier that is always 1, or a quality that is always good, changes nothing."""
        for at, role in self.watched.items():
            column = chunk.column(at)
            if role == "multiplier":
                idle = column.spellings.str.contains(r"^1([.,]0*|[/:]1)?$").to_numpy()
            else:
                idle = np.array([quality_in(text) == "actual" for text in column.spellings])
            if column.rows_with(~(idle | column.blank)).any():
                kind = "multiplier" if role == "multiplier" else "quality flag"
                self._stop(self.roles[at], f"looks like a {kind}", role)

    def refuse_if_they_tell_apart(self, keys: Keys, naming: list[int], meters: set[str]) -> None:
        """Reads the rows of these meters again, since some of their stamps came twice."""
        excused = self.options.corrections
        columns = [
            at
            for at in (self.unexplained if excused else self.columns)
            if not _COUNTER.fullmatch(squashed(self.roles[at].text))
            or (at and not self.roles[at].text)
        ]
        if not columns or self.options.lenient:
            return
        rows = _rows_of(keys, meters, [*naming, *columns])
        same = ["id", "seconds", *map(str, naming)]
        repeated = rows.filter(pl.len().over(same) > 1)
        for at in columns if len(repeated) else []:
            cells = pl.col(str(at))
            differing = repeated.filter(cells.n_unique().over(same) > 1)[str(at)]
            # A cost differs because the value does, and tells nothing apart.
            if len(differing) and not differing.str.contains(r"^\W*\d*[.,]\d+\W*$").any():
                name = self.roles[at].text or f"column {at + 1}"
                raise MeterwatchError(
                    f"{self.sheet.name}: {name!r} tells apart rows of the same meter and stamp, "
                    "but is not read. If it names channels or directions, give "
                    f"--column 'channel={name}'; if it names meters, --column 'meter_id={name}'; "
                    f"if it dates versions of a reading, --column 'revised={name}'."
                )

    def _stop(self, header: Header, fault: str, role: str) -> None:
        raise MeterwatchError(
            f"{self.sheet.name}: column {header.text!r} {fault}, but is not read. Give "
            f"--column '{role}={header.text}', or --ignore '{header.text}' if it is not."
        )


def _resembles(header: Header) -> str | None:
    name = squashed(header.text)
    if header.role in ("other_quantity", "kwh", "export_kwh") and not _MULTIPLIER.search(name):
        return None
    if _MULTIPLIER.search(name) and not re.search("emission|carbon|co2", name):
        return "multiplier"
    return "estimated" if _QUALITY.search(name) or header.role == "estimated" else None


def _rows_of(keys: Keys, meters: set[str], columns: list[int]) -> pl.DataFrame:
    """The cells of some meters as text, without the hour that rightly comes twice."""
    frames, count = [pl.DataFrame(schema={"id": pl.String, "seconds": pl.Int64})], 0
    for chunk, seconds in keys.chunks(columns):
        ids, wanted = pl.repeat("", len(chunk), eager=True), np.ones(len(chunk), bool)
        if "id" in keys.columns:
            ids = _cells(chunk.column(keys.columns["id"]))
            wanted = ids.is_in(list(meters)).to_numpy()
        if keys.zone and "timestamp" in keys.columns:
            wanted = wanted & ~near_clock_change(seconds, keys.zone)
        cells = {str(at): _cells(chunk.column(at)) for at in columns}
        frames.append(pl.DataFrame({"id": ids, "seconds": seconds, **cells}).filter(wanted))
        if (count := count + len(frames[-1])) > ROWS_COMPARED:
            break
    return pl.concat(frames, how="diagonal")


def _cells(column: Column) -> pl.Series:
    return column.spellings.gather(column.codes)
