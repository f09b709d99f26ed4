"""A grid of cells under a header, whatever kind of file it came from."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pyarrow as pa

from meterwatch.core.arrays import Flags, Ints
from meterwatch.data.series.whole import ROWS_PER_RUN
from meterwatch.readers.ahead import ahead
from meterwatch.readers.cells.column import Column
from meterwatch.readers.cells.headers import understand
from meterwatch.readers.cells.stamps import has_date
from meterwatch.readers.cells.words import squashed
from meterwatch.readers.format_file import Format
from meterwatch.readers.options import ReadOptions, listed

CHUNKS_AHEAD = 6  # enough for parsing to go on while a run of rows is sorted and spilled
TOP_ROWS = 50
CELLS_PER_CHUNK = 3_000_000
MANY_IDS = 20_000

RowNumbers = range | Ints
Cells = Callable[[Sequence[int]], Iterable[tuple[pa.Table, RowNumbers]]]


@dataclass(frozen=True)
class Chunk:
    """Some rows of some columns, which are named by their position in the sheet."""

    sheet: Sheet
    table: pa.Table
    numbers: RowNumbers
    _columns: dict[int, Column] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def column(self, at: int) -> Column:
        if at not in self._columns:
            # Without a reference back to the chunk, its cells are freed as soon as it is.
            sheet, numbers = self.sheet, self.numbers
            column = Column(self.table[str(at)], lambda row: sheet.place(numbers[row], at))
            self._columns[at] = column
        return self._columns[at]

    def stacked(self, columns: Sequence[int]) -> Column:
        """Several columns, end to end."""
        cells = [self.table[str(at)] for at in columns]
        kinds = {each.type for each in cells} - {pa.null()}
        numeric = all(pa.types.is_floating(kind) or pa.types.is_integer(kind) for kind in kinds)
        kind = pa.float64() if numeric else pa.large_string()
        chunks = [chunk for each in cells for chunk in each.cast(kind).chunks]
        return Column(
            pa.chunked_array(chunks, kind),
            lambda cell: self.sheet.place(
                self.numbers[cell % len(self)], columns[cell // len(self)]
            ),
        )

    def without(self, rows: Flags) -> Chunk:
        if not rows.any():
            return self
        table = _decoded(self.table).filter(pl.Series(~rows).to_arrow())
        return Chunk(self.sheet, table, np.asarray(self.numbers)[~rows])

    @staticmethod
    def joined(chunks: list[Chunk]) -> Chunk:
        tables = [_decoded(chunk.table) for chunk in chunks]
        numbers = np.concatenate([chunk.numbers for chunk in chunks])
        return Chunk(
            chunks[0].sheet, pa.concat_tables(tables, promote_options="permissive"), numbers
        )


def _decoded(table: pa.Table) -> pa.Table:
    """Without dictionaries, which would keep the spellings of rows that are gone."""
    cells = [
        each.cast(each.type.value_type) if pa.types.is_dictionary(each.type) else each
        for each in table.columns
    ]
    return pa.Table.from_arrays(cells, table.column_names)


@dataclass(frozen=True)
class Sheet:
    name: str  # for messages
    stem: str  # the meter's id, if the sheet has no column of ids
    header: list[str]
    tables: Cells
    """The cells of the columns at some positions, with the numbers of their rows."""
    title: list[list[str]] = field(default_factory=list)  # the rows above the header
    commas_likely: bool = False
    format: Format | None = None
    top: Cells | None = None  # a quicker way than `tables` to the first rows

    def chunks(self, columns: Iterable[int], ids: int | None = None) -> Iterator[Chunk]:
        """Each distinct cell of the column `ids` costs a chunk some time. In a file in the order
        of time they are many, so its chunks are made as long as memory allows."""
        wanted, least = sorted(set(columns)), 1
        held: list[tuple[pa.Table, RowNumbers]] = []
        for table, numbers in ahead(self.tables(wanted), CHUNKS_AHEAD):
            held.append((table.rename_columns([str(at) for at in wanted]), numbers))
            if sum(len(each) for _, each in held) >= least:
                chunk, held = self._chunk(held), []
                if ids is not None and len(chunk.column(ids).spellings) > MANY_IDS:
                    least = 3 * ROWS_PER_RUN // max(len(wanted), 3)
                yield chunk
        if any(len(each) for _, each in held):
            yield self._chunk(held)

    def _chunk(self, parts: list[tuple[pa.Table, RowNumbers]]) -> Chunk:
        if len(parts) == 1:
            return Chunk(self, *parts[0])
        tables, numbers = zip(*parts, strict=True)
        rows = [np.arange(n.start, n.stop) if isinstance(n, range) else n for n in numbers]
        return Chunk(
            self, pa.concat_tables(tables, promote_options="permissive"), np.concatenate(rows)
        )

    def first_chunk(self, columns: Sequence[int]) -> Chunk | None:
        """Without reading ahead."""
        for table, numbers in (self.top or self.tables)(columns):
            if table.num_rows:
                return Chunk(self, table.rename_columns([str(at) for at in columns]), numbers)
        return None

    def place(self, row: int, column: int) -> str:
        return f"{self.name}, row {row}, column {self.header[column] or column + 1!r}"


def numbered(tables: Iterable[pa.Table], first: int = 1) -> Iterator[tuple[pa.Table, RowNumbers]]:
    for table in tables:
        yield table, range(first, first + table.num_rows)
        first += table.num_rows


def top_rows(format: Format | None) -> int:
    """How many rows to look at for the header."""
    return TOP_ROWS + ((format and format.header_row) or 0)


def header_of(
    rows: list[list[str]], options: ReadOptions, format: Format | None
) -> tuple[int, list[str]]:
    """How many rows stand above the data, and the names of the columns."""
    at = format.line_in([" ".join(row) for row in rows]) if format else None
    if format and format.header_row == 0:
        above = 0 if at is None else at + 1
        widths = [len(row) for row in rows[above:] if len(row) > 1] or [len(format.header)]
        return above, format.header[: max(widths)]
    if at is None and format and 0 < (format.header_row or 0) <= len(rows):
        at = (format.header_row or 0) - 1
    at = _likeliest_header(rows, options.with_format(format)) if at is None else at
    return at + 1, [cell.strip() for cell in rows[at]]


def _likeliest_header(rows: list[list[str]], options: ReadOptions) -> int:
    """The position of the header among the top rows: the one that names the most columns.

    A title such as "Meter ID, 123" names one too, but is narrower than the data.
    """
    named = (options.usual_columns | options.columns).values()
    mapped = {squashed(name) for names in named for name in listed(names)}
    filled = [[cell for cell in row if cell.strip()] for row in rows]
    usual_width = np.median([len(cells) for cells in filled if cells] or [0])

    top = list({cell for cells in filled for cell in cells[:60]})
    dated = dict(zip(top, has_date(top, options.year), strict=True))

    def names(at: int) -> int:
        cells = filled[at][:60]
        known = {understand(cell).role or squashed(cell) in mapped for cell in cells} - {False}
        dates = sum(dated[cell] for cell in cells)
        return len(known) + (dates > 2) if known and len(filled[at]) >= usual_width / 2 else 0

    def fitness(at: int) -> tuple[int, bool, bool]:
        cells = filled[at]
        in_words = len(cells) > usual_width / 2 and not any(cell[0].isdigit() for cell in cells)
        return min(names(at), 2), in_words, len(cells) >= usual_width

    return max(range(len(rows)), key=fitness, default=0)
