"""A utility's own list of meters to visit, which a backtest sets beside ours."""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from meterwatch.errors import MeterwatchError
from meterwatch.readers.cells.stamps import Stamps
from meterwatch.readers.formats.files import File
from meterwatch.readers.formats.sheet import Sheet
from meterwatch.readers.formats.sources import explained, opened
from meterwatch.readers.layouts.keys import Keys
from meterwatch.readers.layouts.records import dates_in, whole
from meterwatch.readers.layouts.roles import Roles
from meterwatch.readers.options import ReadOptions
from meterwatch.settings import Settings

LISTED = {"date": "date|opened listed(on|at)?|list(ed|ing)?date"}


def read_list(path: Path, settings: Settings) -> pl.DataFrame:
    """`meter_id`, and the date on which it was listed as `opened`, which may be null."""
    options, frames = ReadOptions().with_defaults(settings), []
    with TemporaryDirectory(prefix="meterwatch-") as scratch, explained(str(path)):
        for sheet in opened(File(path, str(path)), options, settings, Path(scratch)):
            if isinstance(sheet, Sheet):
                frames += _rows(Roles(sheet, options), settings.timezone)
    if not frames:
        raise MeterwatchError(
            f"{path} lists no meters. It needs a column meter_id, and may have date."
        )
    return pl.concat(frames).unique(maintain_order=True)


def _rows(roles: Roles, timezone: str) -> list[pl.DataFrame]:
    roles.claim(LISTED)
    meter, date, options = roles.need("meter_id"), roles.find("date"), roles.options
    chunk = whole(Keys(roles, {"id": meter}, options, timezone), [] if date is None else [date])
    if chunk is None:
        return []
    ids, stamps = chunk.column(meter), Stamps(options, tuple)
    dates = None if date is None else dates_in(chunk.column(date), stamps, timezone)
    columns = {"meter_id": ids.spellings.gather(ids.codes), "opened": dates}
    return [pl.DataFrame(columns).cast({"opened": pl.Date})]
