"""Between `Readings` and Polars frames with a row per reading."""

import polars as pl

from meterwatch.data.readings import Readings
from meterwatch.data.series.intervals import with_intervals
from meterwatch.data.series.rows import Tally, by_meter, in_order, owners, without_empty
from meterwatch.data.tables import INSTANT


def readings_from_frame(frame: pl.DataFrame) -> Readings:
    """From `meter_id`, `timestamp` (UTC if it has no zone), `kwh` and the optional columns.

    Rows may come in any order. Meters keep the order in which they first appear.
    """
    rows = loose_rows(frame)
    tally = Tally(len(rows))
    return with_intervals(in_order(without_empty(rows, tally), tally), tally, timezone="UTC")


def loose_rows(frame: pl.DataFrame) -> Readings:
    ids = frame["meter_id"].cast(pl.String)
    names = ids.unique(maintain_order=True)
    return by_meter(
        names,
        ids.cast(pl.Enum(names)).to_physical().to_numpy(),
        seconds=frame["timestamp"].dt.epoch("s").to_numpy(),
        kwh=frame["kwh"].cast(pl.Float64).to_numpy(),
        **{
            name: frame[name].cast(kind).fill_null(kind.to_python()()).to_numpy()
            for name, kind in (("estimated", pl.Boolean), ("export_kwh", pl.Float64))
            if name in frame.columns
        },
    )


def readings_to_frame(readings: Readings) -> pl.DataFrame:
    """Return the rows of each meter's finest series. `readings.flatten()` gives all series."""
    columns = {
        "meter_id": pl.Series(readings.meter_ids, dtype=pl.String).gather(owners(readings)),
        "timestamp": pl.Series(readings.seconds * 1_000_000, dtype=pl.Int64).cast(INSTANT),
        "kwh": readings.kwh,
        "estimated": readings.estimated,
        "export_kwh": readings.export_kwh,
    }
    return pl.DataFrame({name: values for name, values in columns.items() if values is not None})
