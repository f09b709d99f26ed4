"""The one reader behind `check`, `ingest` and `score`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from meterwatch.data.frames import readings_to_frame
from meterwatch.data.readings import Readings
from meterwatch.data.series.channels import meters_of
from meterwatch.data.series.sums import join_files
from meterwatch.data.series.whole import Spill, in_hash_order, ranges_of, whole_meters
from meterwatch.data.tables import KEYS, SCHEMAS, Tables, combine
from meterwatch.errors import MeterwatchError
from meterwatch.readers.ahead import ahead
from meterwatch.readers.finish import finish
from meterwatch.readers.formats.files import File, files_in
from meterwatch.readers.formats.sources import explained, open_sources
from meterwatch.readers.options import ReadOptions
from meterwatch.readers.rules import refuse_if_misread
from meterwatch.readers.source import Meaning, Scattered, SeriesSource, TableSource
from meterwatch.readers.summary import Partition, row_counts
from meterwatch.settings import Settings

METERS_REREAD = 50
"""Of the meters whose stamps repeat, so many are read again to find out why."""


@contextmanager
def open_fleet(
    paths: Iterable[Path | str],
    options: ReadOptions | None = None,
    settings: Settings | None = None,
) -> Iterator[FileFleet]:
    """Files, folders or globs. Where they repeat a reading, the later file's stands."""
    settings = settings or Settings()
    files = [File(path, str(path)) for path in files_in(paths)]
    with TemporaryDirectory(prefix="meterwatch-") as scratch:
        options = (options or ReadOptions()).with_defaults(settings)
        yield FileFleet(files, options, settings, Path(scratch))


class FileFleet:
    def __init__(
        self, files: list[File], options: ReadOptions, settings: Settings, scratch: Path
    ) -> None:
        self.options, self.settings, self.scratch = options, settings, scratch
        self.name = files[0].name if len(files) == 1 else f"{files[0].name} or a file after it"
        self._by_file = [list(open_sources(file, options, settings, scratch)) for file in files]
        self.sources = list(chain.from_iterable(self._by_file))
        series = [source for source in self.sources if isinstance(source, SeriesSource)]
        self.ids_from_names = [source.id_from_name for source in series if source.id_from_name]
        refuse_unfit_names(self.ids_from_names)

    def holds(self, table: str) -> bool:
        return any(source.description.table == table for source in self.sources)

    def partitions(self, grouped: bool = False) -> Iterator[Readings]:
        """Every meter once. The last step raises if the file as a whole was misunderstood."""
        counted = []
        for partition in self.read("readings", grouped):
            counted.append(partition.counted)
            yield partition.readings
        if counted:
            refuse_if_misread(self.name, pl.concat(counted), self.options)

    @cached_property
    def tables(self) -> Tables:
        frames: dict[str, Any] = {table: combine(table, self.frames(table)) for table in KEYS}
        return Tables(**frames)

    def frames(self, table: str) -> list[pl.DataFrame]:
        """The rows of a side table, repeats included."""
        if table == "feeders":
            return [supply_frame(partition.readings) for partition in self.read(table)]
        frames = []
        for source in self.sources:
            if isinstance(source, TableSource) and source.description.table == table:
                with explained(source.description.name):
                    frames.append(source.frame())
        return frames

    def read(self, table: str, grouped: bool = False) -> Iterator[Partition]:
        """Readings or feeder supply, sorted on disk into the order of the meters' hashes.

        `grouped` skips that, in the hope that each meter's rows are together. Any step may then
        raise `Scattered`.
        """
        files = [
            [s for s in sources if isinstance(s, SeriesSource) and s.description.table == table]
            for sources in self._by_file
        ]
        # Equal values are mostly a row that was sent twice, unless there are many of them.
        repeats = pl.col("corrected") + pl.col("duplicates") * (
            pl.col("duplicates") > pl.col("rows") / 10
        )
        repeating = []
        for partition in ahead((self._streamed if grouped else self._spilled)(files, table)):
            counted = partition.counted.select("meter_id", repeats=repeats)
            repeating.append(
                counted.filter(pl.col("repeats") > 0).top_k(METERS_REREAD, by="repeats")
            )
            yield partition
        if any(map(len, repeating)):
            meters = set(pl.concat(repeating).top_k(METERS_REREAD, by="repeats")["meter_id"])
            for source in chain.from_iterable(files):
                if source.refuse_hidden_channels:
                    source.refuse_hidden_channels(meters)

    def _streamed(self, files: list[list[SeriesSource]], table: str) -> Iterator[Partition]:
        seen: set[str] = set()
        for meaning, chunks in _stretches(files):
            for rows in whole_meters(chunks):
                if not seen.isdisjoint(meters_of(rows.meter_ids)):
                    raise Scattered
                seen.update(meters_of(rows.meter_ids))
                try:
                    yield Partition.of(*self._finished(rows, meaning, table))
                except MeterwatchError:
                    raise Scattered from None  # the meters' other rows may settle it

    def _spilled(self, files: list[list[SeriesSource]], table: str) -> Iterator[Partition]:
        with TemporaryDirectory(dir=self.scratch) as folder:
            spills = []
            for meaning, chunks in _stretches(files):
                spill = Spill(Path(folder))
                for rows in chunks:
                    spill.add(rows)
                spill.flush()
                spills.append((meaning, spill))
            ranges = ranges_of([spill for _, spill in spills])
            loose = ([(spill.read(each), meaning) for meaning, spill in spills] for each in ranges)
            for pieces in ahead(loose):
                done = [
                    self._finished(rows, meaning, table) for rows, meaning in pieces if len(rows)
                ]
                if done:
                    channels, counted = zip(*done, strict=True)
                    joined = channels[0] if len(done) == 1 else join_files(channels)
                    yield Partition.of(in_hash_order(joined), pl.concat(counted))

    def _finished(
        self, rows: Readings, meaning: Meaning, table: str
    ) -> tuple[Readings, pl.DataFrame]:
        settings = self.settings if table == "readings" else _without_ceiling(self.settings)
        try:
            readings, tally = finish(rows, meaning, self.options, settings)
        except MeterwatchError as error:
            raise MeterwatchError(f"{self.name}: {error}") from None
        return readings, row_counts(readings.meter_ids, tally)


def supply_frame(readings: Readings) -> pl.DataFrame:
    """What flowed back out of a feeder counts against its supply, as exports do against use."""
    frame = readings_to_frame(readings.drop_superseded()).rename({"meter_id": "feeder_id"})
    if "export_kwh" in frame.columns:
        frame = frame.with_columns(pl.col("kwh") - pl.col("export_kwh"))
    return frame.select(*SCHEMAS["feeders"])


def refuse_unfit_names(ids: list[str]) -> None:
    """Files named alike, or as the parts of a data set, would run different meters together."""
    for name, count in Counter(ids).items():
        if count > 1 or re.match(r"part-\d|data_\d|[0-9a-f]{32}-\d", name):
            raise MeterwatchError(
                f"Files named {name!r} have no column of ids, and their names don't tell meters "
                "apart. Add the column, name each file after its meter, or give --meter ID."
            )


def _stretches(files: list[list[SeriesSource]]) -> Iterator[tuple[Meaning, Iterator[Readings]]]:
    """Chunks that follow each other in one file, and whose values mean the same."""
    for sources in files:
        for meaning, chunks in groupby(_chunks(sources), key=lambda chunk: chunk[0]):
            yield meaning, (rows for _, rows in chunks)


def _chunks(sources: Iterable[SeriesSource]) -> Iterator[tuple[Meaning, Readings]]:
    for source in sources:
        with explained(source.description.name):
            yield from source.chunks()


def _without_ceiling(settings: Settings) -> Settings:
    """A feeder carries what thousands of meters use."""
    reading = settings.reading.model_copy(update={"max_kw": settings.reading.max_kw * 1000})
    return settings.model_copy(update={"reading": reading})
