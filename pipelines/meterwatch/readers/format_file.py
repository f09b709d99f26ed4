"""Format files: all that must be known to read one source's exports, as YAML."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import yaml
from pydantic import Field, ValidationError, model_validator

from meterwatch.errors import MeterwatchError
from meterwatch.settings.reading import SourceOptions, Table, Unit

SHIPPED = Path(__file__).with_name("shipped_formats")


class FileOptions(SourceOptions):
    """What a format file or an option can say, beyond what params.yaml can say of all files."""

    table: Table | None = None
    """The table that the file holds, if its columns don't tell."""
    meter: str | None = None
    """The id of the one meter in a file without ids. By default, the file's name."""
    meter_columns: bool = False
    """Every column but the stamps is a meter."""
    minutes: int | None = Field(default=None, gt=0)
    """The interval of numbered slots, and of meters that have too few readings to show it."""
    year: int | None = Field(default=None, ge=1971, le=2099)
    """The year of dates that have none."""
    multiplier: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Every value is multiplied by this."""


class Format(FileOptions):
    name: str = ""
    header: list[str] = Field(default_factory=list)
    """The names of the columns, by which the source's files are recognised."""
    header_row: int | None = Field(default=None, ge=0, le=1000)
    """The header's line, counted from 1. With 0 there is none, and `header` names the columns."""
    starts_with: str | None = None
    """In files without a header, the start of the line above the data, which identifies them."""
    separator: str | None = Field(default=None, min_length=1, max_length=1)
    rows: dict[str, str] = Field(default_factory=dict)
    """Only rows with this word in this column are read."""
    default_unit: Unit | None = None
    """The unit where neither the header nor the title states one."""

    @model_validator(mode="after")
    def _has_names(self) -> Format:
        if self.header_row == 0 and not self.header:
            raise ValueError("with header_row: 0, `header` must name the columns")
        return self

    @property
    def signature(self) -> list[str]:
        """The words by which it is recognised. Without any, it applies only when it is named."""
        return words_of((self.starts_with or "") if self.header_row == 0 else " ".join(self.header))

    def line_in(self, lines: Sequence[str]) -> int | None:
        """The position of its header, or of the line that it starts with, among the top lines."""
        wanted = self.signature
        for at, line in enumerate(lines if wanted else []):
            found = words_of(line)
            if self.header_row == 0 and found[: len(wanted)] == wanted:
                return at
            if len(found) == len(wanted) and sorted(found) == sorted(wanted):
                return at
        return None

    def to_yaml(self) -> str:
        stated = self.model_dump(exclude_defaults=True)
        first = {key: stated.pop(key) for key in ("name", "header", "header_row") if key in stated}
        return yaml.safe_dump(first | stated, allow_unicode=True, sort_keys=False)


def words_of(line: str) -> list[str]:
    """Without letter case and separators, and without dates and times, which vary by file."""
    return re.findall(r"(?<![^\W_])[^\W\d_][^\W_]*", unicodedata.normalize("NFKC", line).casefold())


def recognised(lines: Sequence[str], remembered: Iterable[Format]) -> Format | None:
    """The format whose header is among a file's top lines. The workspace's own come first."""
    present = set(words_of(" ".join(lines)))
    for format in (*remembered, *shipped_formats()):
        if present.issuperset(format.signature) and format.line_in(lines) is not None:
            return format
    return None


@cache
def shipped_formats() -> list[Format]:
    return formats_in(SHIPPED)


def formats_in(folder: Path) -> list[Format]:
    return [load_format(path) for path in sorted(folder.glob("*.yaml"))]


def load_format(path: Path) -> Format:
    try:
        # This loader keeps text as text: `No` and `01` are a source's words, not false and 1.
        stated = yaml.load(path.read_bytes(), yaml.BaseLoader)
        if not isinstance(stated, dict):
            raise MeterwatchError(f"{path} is not a format: it needs lines such as `unit: kWh`.")
        given = {key: value for key, value in stated.items() if value not in ("", "null")}
        return Format.model_validate({"name": path.stem} | given)
    except OSError as error:
        raise MeterwatchError(
            f"Cannot read the format {path}: {error.strerror}. "
            f"`meterwatch check FILE --write-format {path}` writes one."
        ) from None
    except yaml.YAMLError as error:
        raise MeterwatchError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"][:2])) or "the format"
        raise MeterwatchError(f"Correct {key} in {path}: {fault['msg']}.") from None
