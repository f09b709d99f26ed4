"""Parquet, JSON Lines and spreadsheets."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from meterwatch.errors import MeterwatchError
from meterwatch.readers.format_file import recognised
from meterwatch.readers.formats.sheet import (
    CELLS_PER_CHUNK,
    RowNumbers,
    Sheet,
    header_of,
    numbered,
    top_rows,
)
from meterwatch.readers.options import ReadOptions


def parquet_sheet(path: Path, name: str, stem: str) -> Sheet:
    schema = pq.read_schema(path)
    header = [field.name for field in schema]
    texts = [field.name for field in schema if "string" in str(field.type)]

    def tables(columns: Sequence[int]) -> Iterator[tuple[pa.Table, RowNumbers]]:
        rows = max(CELLS_PER_CHUNK // max(len(columns), 3), 1)
        with pq.ParquetFile(path, read_dictionary=texts, pre_buffer=False) as file:
            wanted = [header[at] for at in columns]
            yield from numbered(_joined(_batches(file, wanted, rows), rows // 2))

    shown = ["" if column.startswith("__index_level_") and "int" in str(field.type) else column
             for column, field in zip(header, schema, strict=True)]  # fmt: skip
    return Sheet(name, stem, shown, tables)


def _batches(file: pq.ParquetFile, columns: list[str], rows: int) -> Iterator[pa.RecordBatch]:
    """About so many rows each, and within one row group: Arrow copies a batch that spans two."""
    for group in range(file.num_row_groups):
        if size := file.metadata.row_group(group).num_rows:
            even = math.ceil(size / max(round(size / rows), 1))
            yield from file.iter_batches(even, [group], columns, use_threads=False)


def _joined(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.Table]:
    """Small row groups together, since every chunk has a cost of its own."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= rows:
            yield pa.Table.from_batches(held)
            held = []
    if held:
        yield pa.Table.from_batches(held)


def json_lines_sheet(path: Path, name: str, stem: str) -> Sheet:
    keys = (
        pl.scan_ndjson(lines, infer_schema_length=None).collect_schema() for lines in _blocks(path)
    )
    header = list(dict.fromkeys(chain.from_iterable(keys)))

    def tables(columns: Sequence[int]) -> Iterator[pa.Table]:
        schema = {header[at]: pl.String for at in columns}
        for lines in _blocks(path):
            yield pl.read_ndjson(lines, schema=schema).to_arrow()

    return Sheet(name, stem, header, lambda columns: numbered(tables(columns)))


def _blocks(path: Path) -> Iterator[bytes]:
    """Python's `json` writes a missing value as NaN, which is not JSON."""
    with path.open("rb") as file:
        while lines := file.readlines(2**24):
            yield re.sub(rb'(?<=":) ?NaN', b"null", b"".join(lines))


def workbook_sheets(path: Path, name: str, stem: str, options: ReadOptions) -> list[Sheet]:
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())
        tabs = {
            tab.name: tab.to_polars()
            for title in book.sheet_names
            if (tab := book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")).height
            and tab.visible == "visible"
        }
    except fastexcel.FastExcelError:
        raise MeterwatchError(
            f"{name} is not a readable workbook. Save it again as xlsx."
        ) from None
    if not tabs:
        raise MeterwatchError(f"{name} is empty.")
    return [
        _tab_sheet(cells, f"{name}, sheet {title!r}", stem if len(tabs) == 1 else title, options)
        for title, cells in tabs.items()
    ]


def _tab_sheet(cells: pl.DataFrame, name: str, stem: str, options: ReadOptions) -> Sheet:
    top = [[cell or "" for cell in row] for row in cells.head(top_rows(options.format)).rows()]
    format = options.format or recognised([" ".join(row) for row in top], options.remembered)
    above, header = header_of(top, options, format)
    title = top[: max(above - 1, 0)]
    return Sheet(name, stem, header, partial(_below, cells, above), title, format=format)


def _below(
    cells: pl.DataFrame, skip: int, columns: Sequence[int]
) -> Iterator[tuple[pa.Table, RowNumbers]]:
    return numbered([cells[skip:, list(columns)].to_arrow()], skip + 1)
