"""`Readings` as an Arrow table with a row per meter or channel, for keeping on disk.

A meter's series are kept as the bytes of their arrays, which load several times faster than
Parquet's lists.
"""

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from meterwatch.data.readings import Readings
from meterwatch.data.series.rows import hashes_of

SERIES = {"seconds": "<i8", "kwh": "<f8", "estimated": "?", "export_kwh": "<f8", "revised": "<i8"}


def pack(readings: Readings) -> pa.Table:
    readings = readings.flatten()
    table = pl.DataFrame(
        {
            "hash": hashes_of(readings.meter_ids),
            "meter_id": pl.Series(readings.meter_ids, dtype=pl.String),
            "interval": readings.intervals,
        }
    ).to_arrow()
    for name, kind in SERIES.items():
        if (values := getattr(readings, name)) is not None:
            values = np.ascontiguousarray(values, kind)
            offsets = readings.offsets.astype(np.int64) * values.itemsize
            buffers = [None, pa.py_buffer(offsets), pa.py_buffer(values.view(np.uint8))]
            column = pa.Array.from_buffers(pa.large_binary(), len(readings), buffers)
            table = table.append_column(name, column)
    return table


def unpack(table: pa.Table) -> Readings:
    return Readings.concatenate([_unpack(batch) for batch in table.to_batches() if len(batch)])


def _unpack(batch: pa.RecordBatch) -> Readings:
    series: dict[str, Any] = {}
    for name in SERIES.keys() & batch.schema.names:
        column, kind = batch[name], np.dtype(SERIES[name])
        _, ends, data = column.buffers()
        offsets = np.frombuffer(ends, np.int64, len(column) + 1, column.offset * 8)
        series[name] = np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]].view(kind)
        series["offsets"] = (offsets - offsets[0]) // kind.itemsize
    intervals = pl.Series(batch["interval"]).to_numpy()
    return Readings(batch["meter_id"].to_pylist(), intervals, **series)
