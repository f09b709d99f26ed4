"""CSV and its relatives. DuckDB tells the separator, and Arrow reads the cells as text."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, open_csv
from pyarrow.csv import ReadOptions as BlockOptions

from meterwatch.errors import MeterwatchError
from meterwatch.readers.format_file import Format
from meterwatch.readers.formats.sheet import RowNumbers, Sheet, header_of, top_rows
from meterwatch.readers.options import ReadOptions

BLOCK_BYTES = 2**24
LINE_BYTES = 2**20
# Up to this many columns, it is quickest to find each one's distinct cells while parsing.
FEW_COLUMNS = 8
# A row of one cell is a note, unless it is data with another separator.
SEVERAL_NUMBERS = re.compile(r"[,;|\t]-?\d[^\n]{0,40}[,;|\t]-?\d")


def delimited_sheet(
    path: Path, name: str, stem: str, options: ReadOptions, format: Format | None
) -> Sheet:
    with path.open(encoding="utf-8", newline="") as file:
        lines = [line for _ in range(top_rows(format)) if (line := file.readline(LINE_BYTES))]
    if max(map(len, lines)) >= LINE_BYTES:
        raise MeterwatchError(f"{name} has a line of over a million characters. Is it a table?")
    text = [line.removeprefix("\ufeff") for line in lines]
    # The sniffer sees neither titles nor footnotes, whose commas would mislead it.
    above, _ = header_of([re.split(r"[,;|\t]", line) for line in text], options, format)
    delimiter = (format and format.separator) or _delimiter(text[max(above - 1, 0) : above + 2])
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    rows, ends = map(list, zip(*((row, reader.line_num) for row in reader), strict=True))
    above, header = header_of(rows, options, format)
    if len(widths := {len(row) for row in rows[above:] if len(row) > 1}) == 1:
        header += [""] * (widths.pop() - len(header))
    lines_above = ends[above - 1] if above else 0
    start = sum(len(line.encode()) for line in lines[:lines_above])
    body = Body(path, name, delimiter, header, start, lines_above, BLOCK_BYTES)
    top = replace(body, block_bytes=2 * LINE_BYTES)
    title = rows[: max(above - 1, 0)]
    return Sheet(name, stem, header, body.tables, title, delimiter == ";", format, top.tables)


def _delimiter(lines: list[str]) -> str:
    import duckdb

    with NamedTemporaryFile("w", encoding="utf-8", suffix=".csv") as sample:
        sample.writelines(re.sub(r'"[^"]*"?', "x", line.rstrip("\r\n")) + "\n" for line in lines)
        sample.flush()
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            sniffed = database.execute(
                "SELECT Delimiter FROM sniff_csv(?, all_varchar = true, header = false, "
                "null_padding = true, quote = '', comment = '')",
                [sample.name],
            )
            return str(sniffed.fetchall()[0][0])


@dataclass(frozen=True)
class Body:
    """The rows under the header."""

    path: Path
    name: str
    delimiter: str
    header: list[str]
    start: int  # in bytes
    lines_above: int
    block_bytes: int

    def tables(self, columns: Sequence[int]) -> Iterator[tuple[pa.Table, RowNumbers]]:
        """Rows of another width than the header, which Arrow sets aside, are put back in place."""
        wanted = [str(at) for at in columns]
        named = max((at + 1 for at, text in enumerate(self.header) if text), default=0)
        beyond = [str(at) for at in range(named, len(self.header))]
        ragged: list[InvalidRow] = []
        done = 0
        with self.path.open("rb") as file:
            for table in self._blocks(file, list(dict.fromkeys(wanted + beyond)), ragged):
                if odd := _take_due(ragged, done + table.num_rows):
                    table = self._with_rows(table, odd, done)
                for at in beyond:
                    filled = pl.Series(table[at]).cast(pl.String).str.strip_chars() != ""
                    if filled.any():
                        raise self._too_many_cells(done + 1 + filled.arg_true()[0])
                first = self.lines_above + done + 1
                yield table.select(wanted), range(first, first + table.num_rows)
                done += table.num_rows

    def _blocks(
        self, file: IO[bytes], columns: list[str], ragged: list[InvalidRow]
    ) -> Iterator[pa.Table]:
        def set_aside(row: InvalidRow) -> str:
            ragged.append(row)
            return "skip"

        if file.seek(self.start) == self.path.stat().st_size:
            return
        text = (
            pa.dictionary(pa.int32(), pa.string()) if len(columns) <= FEW_COLUMNS else pa.string()
        )
        names = [str(at) for at in range(len(self.header))]
        batches = open_csv(
            file,
            BlockOptions(use_threads=False, block_size=self.block_bytes, column_names=names),
            ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            ConvertOptions(include_columns=columns, column_types=dict.fromkeys(columns, text)),
        )
        for batch in batches:
            yield pa.Table.from_batches([batch])
        if ragged:  # no full row follows these
            yield pa.Table.from_batches([], batches.schema)

    def _with_rows(self, table: pa.Table, odd: list[InvalidRow], done: int) -> pa.Table:
        rows = [[cells[int(at)] for at in table.column_names] for cells in map(self._padded, odd)]
        padded = pl.DataFrame(rows, dict.fromkeys(table.column_names, pl.String), orient="row")
        both = pl.concat([pl.DataFrame(table).cast(pl.String), padded])
        is_odd = np.zeros(len(both), bool)
        is_odd[[row.number - done - 1 for row in odd]] = True
        return both[np.argsort(np.argsort(is_odd, kind="stable"))].to_arrow()

    def _padded(self, row: InvalidRow) -> list[str]:
        width = len(self.header)
        run_together = row.actual_columns == 1 and SEVERAL_NUMBERS.search(row.text)
        if run_together or re.search(r"[\r\n]", row.text):
            raise MeterwatchError(
                f"{self.name}, row {self.lines_above + row.number} has a quote that is not closed, "
                "or another separator than the header. Correct it."
            )
        cells = next(csv.reader([row.text], delimiter=self.delimiter), [])
        if any(cell.strip() for cell in cells[width:]):
            raise self._too_many_cells(row.number)
        return [*(cells if len(cells) > 1 else []), *[""] * width]

    def _too_many_cells(self, row: int) -> MeterwatchError:
        return MeterwatchError(
            f"{self.name}, row {self.lines_above + row} has more cells than the header. If a "
            "number or a name there holds the separator, put it in double quotes."
        )


def _take_due(ragged: list[InvalidRow], rows: int) -> list[InvalidRow]:
    """Those that lie among, or just after, the first so many rows."""
    due = 0
    while due < len(ragged) and ragged[due].number <= rows + due + 1:
        due += 1
    taken = ragged[:due]
    del ragged[:due]
    return taken
