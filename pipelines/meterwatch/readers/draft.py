"""A format file that says how a file was understood, for the user to correct."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import wrap
from typing import Any, get_args

import yaml

from meterwatch.errors import MeterwatchError
from meterwatch.readers.format_file import FileOptions, words_of
from meterwatch.readers.formats.files import File, files_in
from meterwatch.readers.formats.sheet import Sheet
from meterwatch.readers.formats.sources import explained, opened
from meterwatch.readers.layouts.choose import sources_in
from meterwatch.readers.layouts.roles import Roles
from meterwatch.readers.options import ReadOptions
from meterwatch.readers.source import Description, SeriesSource
from meterwatch.settings import Settings
from meterwatch.settings.reading import Role

OF_ONE_FILE = {"meter", "year", "multiplier"}
"""Options that may be wrong for the source's next file."""
HINTS = {
    "header_row": "3  # the header's line; with 0 there is none, and `header` names the columns",
    "separator": "';'",
    "ignore": "[HEADER]  # columns that change no value, though they look as if they might",
    "directions": "{D: import, R: export, Q: ignore}",
    "qualities": "{A: actual, E: estimated, N: missing}",
    "unit": "kWh  # or Wh, MWh, or for mean power kW, W, MW",
    "values": "interval  # or register, or net where negative values are export",
    "stamps": "start  # or end",
    "timezone": "Europe/London  # of stamps without an offset, if not the workspace's",
    "dates": "day-first  # or month-first, year-first",
    "decimal": "point  # or comma",
}


def draft_format(paths: Iterable[Path | str], options: ReadOptions, settings: Settings) -> str:
    """YAML for the first sheet of the first file. It settles nothing that the reader doubts."""
    path = files_in(paths)[0]
    # Doubts must not stop this pass, so that it meets all of the source's words.
    options = options.with_defaults(settings).model_copy(update={"lenient": True})
    with TemporaryDirectory(prefix="meterwatch-") as scratch:
        sheet = next(opened(File(path, str(path)), options, settings, Path(scratch)))
        if not isinstance(sheet, Sheet):
            raise MeterwatchError(f"{path} is {sheet.description.layout}, which needs no format.")
        understood = _understood(sheet, options, settings.timezone)
    options = options.with_format(sheet.format)
    stated: dict[str, Any] = {"name": sheet.stem, "header": [*filter(words_of, sheet.header)]}
    if sheet.format:
        stated |= sheet.format.model_dump(exclude_defaults=True)
    stated |= options.model_dump(
        include=FileOptions.model_fields.keys() - OF_ONE_FILE, exclude_defaults=True
    )
    stated["columns"] = understood.columns | options.columns
    stated |= {key: words | stated.get(key, {}) for key, words in understood.words.items() if words}
    if understood.dates:
        stated["dates"] = understood.dates
    lines = ["# Correct this file, replace any '?', and give it with --format."]
    lines.append(yaml.safe_dump(stated, allow_unicode=True, sort_keys=False).rstrip())
    roles = f"Roles of columns: {', '.join(get_args(Role))}"
    lines += ["", *wrap(roles, 100, initial_indent="# ", subsequent_indent="#   ")]
    if understood.ignored:
        lines.append(f"# Not read: {', '.join(map(repr, understood.ignored))}")
    lines += [f"# {key}: {hint}" for key, hint in HINTS.items() if key not in stated]
    return "\n".join(lines) + "\n"


def _understood(sheet: Sheet, options: ReadOptions, timezone: str) -> Description:
    """As far as the reader gets. `check` itself reports what stops it."""
    roles = Roles(sheet, options.with_format(sheet.format))
    known = {role: found[0] for role in get_args(Role) if len(found := roles.having(role)) == 1}
    description = roles.describe("readings", "", known)
    with suppress(MeterwatchError), explained(sheet.name):
        source = sources_in(sheet, options, timezone)[0]
        description = source.description
        if isinstance(source, SeriesSource):
            deque(source.chunks(), maxlen=0)
    return description
