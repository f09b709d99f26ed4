"""Readers that plug-ins add. Each turns a file into a table, which is read as Parquet would be."""

from pathlib import Path
from uuid import uuid4

import polars as pl

from meterwatch.core import plugins
from meterwatch.errors import MeterwatchError
from meterwatch.readers.formats.files import File


def converted(file: File, scratch: Path) -> File:
    """The file as Parquet if a plug-in knows it, and otherwise as it is."""
    for name, entry in plugins.offered(plugins.READERS).items():
        read, path = plugins.load(entry), scratch / uuid4().hex
        try:
            rows: pl.DataFrame | pl.LazyFrame | None = read(file.path)
            if rows is not None:
                rows.lazy().sink_parquet(path)
                return File(path, file.name)
        except MeterwatchError as error:
            raise MeterwatchError(f"{file.name}: {error}") from None
        except Exception as error:
            # Its message might quote readings.
            raise MeterwatchError(
                f"The reader {name!r} of {plugins.requirement(entry)} failed on {file.name} "
                f"({type(error).__name__}). Check the file, or mend the plug-in."
            ) from None
    return file
