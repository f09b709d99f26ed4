"""What NEM12 and Green Button share: blocks of readings, each of one channel of one meter."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from meterwatch.core.arrays import Flags, Floats, Ints
from meterwatch.data.readings import Readings, offsets_of
from meterwatch.data.series.channels import SEPARATOR, Channel
from meterwatch.data.series.rows import gather
from meterwatch.errors import MeterwatchError
from meterwatch.readers.cells.stamps import EARLIEST, LATEST
from meterwatch.readers.source import Description, Meaning, SeriesSource

STATED_BY_THE_FILE = (
    "columns", "ignore", "directions", "qualities", "values", "stamps", "dates", "decimal", "year",
    "minutes", "meter_columns", "multiplier", "format",
)  # fmt: skip
"""The options that neither standard leaves open."""


class Block(NamedTuple):
    channel: Channel
    seconds: Ints  # UTC, at the start of each interval
    kwh: Floats  # NaN where the file says that there is no data
    estimated: Flags
    revised: int = 0  # when the source last changed it, in seconds; 0 if it doesn't say


def source_of(blocks: Sequence[Block], description: Description) -> SeriesSource:
    if not blocks:
        raise MeterwatchError(f"{description.name} has no channel of active electrical energy.")
    if any(SEPARATOR in block.channel.meter_id for block in blocks):
        raise MeterwatchError(f"{description.name} has an id with a control character. Correct it.")
    counts = [len(block.kwh) for block in blocks]
    revised = np.array([block.revised for block in blocks], np.int64)
    rows = Readings(
        [block.channel.key for block in blocks],
        np.zeros(len(blocks), np.int64),
        offsets_of(counts),
        np.concatenate([block.seconds for block in blocks]),
        np.concatenate([block.kwh for block in blocks]),
        np.concatenate([block.estimated for block in blocks]),
        revised=np.repeat(revised, counts) if revised.any() else None,
    )
    dated = (rows.seconds >= EARLIEST) & (rows.seconds < LATEST)
    description.reset_clocks = int((~dated).sum())
    rows = gather([rows.where(dated)])
    return SeriesSource(description, lambda: iter([(Meaning(resent=True), rows)]))
