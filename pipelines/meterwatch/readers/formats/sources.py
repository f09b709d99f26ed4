"""Opening a file of any kind, and saying plainly why one cannot be read."""

import csv
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from gzip import BadGzipFile
from pathlib import Path
from uuid import uuid4

import polars as pl
import pyarrow as pa

from meterwatch.errors import MeterwatchError
from meterwatch.readers.format_file import Format, recognised
from meterwatch.readers.formats.added import converted
from meterwatch.readers.formats.delimited import delimited_sheet
from meterwatch.readers.formats.files import File, Unpacker
from meterwatch.readers.formats.green_button import green_button_source
from meterwatch.readers.formats.nem12 import nem12_source
from meterwatch.readers.formats.sheet import TOP_ROWS, Sheet
from meterwatch.readers.formats.typed import json_lines_sheet, parquet_sheet, workbook_sheets
from meterwatch.readers.layouts.choose import sources_in
from meterwatch.readers.layouts.roles import Roles
from meterwatch.readers.options import ReadOptions
from meterwatch.readers.source import Source
from meterwatch.settings import Settings

WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
NOTES = re.compile(r"read ?me|note|info|about|cover|summary|legend", re.I)
DAMAGE = (
    pa.ArrowException,
    pl.exceptions.PolarsError,
    zipfile.BadZipFile,
    BadGzipFile,
    zlib.error,
    EOFError,
    csv.Error,
    NotImplementedError,  # a zip's way of packing that `zipfile` lacks
)


NEM12 = re.compile(rb"(?im)^\W*100\W+NEM12|^200,\w+,\w*,\w*,[A-Z]\w,.*\s+300,\d{8},")
TOP_BYTES = 2**16


def open_sources(
    file: File, options: ReadOptions, settings: Settings, scratch: Path
) -> Iterator[Source]:
    for found in opened(file, options, settings, scratch):
        if isinstance(found, Sheet):
            with explained(found.name):
                yield from sources_in(found, options, settings.timezone)
        else:
            yield found


def opened(
    file: File, options: ReadOptions, settings: Settings, scratch: Path
) -> Iterator[Sheet | Source]:
    """The sheets in a file or an archive. The standards need no layout, and come as sources."""
    with explained(file.name):
        files = list(Unpacker(file, scratch, settings.reading.max_expanded_gb).plain_files())
    if not files:
        raise MeterwatchError(f"{file.name} holds no data files.")
    for plain in files:
        with explained(plain.name):
            yield from _open(converted(plain, scratch), options, scratch)


def _open(file: File, options: ReadOptions, scratch: Path) -> Sequence[Sheet | Source]:
    if file.start().startswith(b"PAR1"):
        return [_with_format(parquet_sheet(file.path, file.name, file.stem), options)]
    if file.start().startswith(WORKBOOKS):
        sheets = workbook_sheets(file.path, file.name, file.stem, options)
        return [sheet for sheet in sheets if not _is_notes(sheet, options)] or sheets
    start = file.start(4096).removeprefix(b"\xef\xbb\xbf").lstrip()
    if start.startswith(b"<"):
        return [green_button_source(file, options)]
    format = options.format or _format_of_text(file, options)
    encoding = options.with_format(format).encoding
    if encoding or (start.startswith(b"{") and not file.start().startswith(b"{")):
        file = _in_utf8(file, encoding or "utf-8-sig", scratch)
        start = file.start(4096).removeprefix(b"\xef\xbb\xbf").lstrip()
    if not start:
        raise MeterwatchError(f"{file.name} is empty.")
    if b"\0" in start:
        raise UnicodeError
    if start.startswith(b"{"):
        return [_with_format(json_lines_sheet(file.path, file.name, file.stem), options)]
    if re.match(rb"\[\s*[{\[]", start):
        raise MeterwatchError(
            f"{file.name} is a JSON list. Save it as JSON Lines: an object a line."
        )
    if re.search(rb"(?m)^\W*100\W+NEM13", start):
        raise MeterwatchError(f"{file.name} is NEM13, which is not read. Ask for NEM12 or CSV.")
    if NEM12.search(start):
        return [nem12_source(file, options)]
    return [delimited_sheet(file.path, file.name, file.stem, options, format)]


def _with_format(sheet: Sheet, options: ReadOptions) -> Sheet:
    format = options.format or recognised([" ".join(sheet.header)], options.remembered)
    return replace(sheet, format=format)


def _format_of_text(file: File, options: ReadOptions) -> Format | None:
    """A remembered format's header is looked for in that format's own encoding."""
    top = file.start(TOP_BYTES)

    def lines(encoding: str | None) -> list[str]:
        return top.decode(encoding or options.encoding or "utf-8", "replace").splitlines()[
            :TOP_ROWS
        ]

    own = (each for each in options.remembered if each.line_in(lines(each.encoding)) is not None)
    return next(own, None) or recognised(lines(None), [])


def _is_notes(tab: Sheet, options: ReadOptions) -> bool:
    named = options.usual_columns | options.with_format(tab.format).columns
    roles = {header.role for header in Roles(tab, ReadOptions(usual_columns=named)).headers} - {
        None,
        "remark",
        "notes",
        "other_quantity",
    }
    return sum(map(bool, tab.header)) < 2 or (len(roles) < 2 and bool(NOTES.search(tab.stem)))


def _in_utf8(file: File, encoding: str, scratch: Path) -> File:
    path = scratch / uuid4().hex
    with file.path.open(encoding=encoding) as text, path.open("w", encoding="utf-8") as copy:
        shutil.copyfileobj(text, copy)
    return File(path, file.name)


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn what the libraries raise for a bad file into a cause and a fix."""
    not_text = MeterwatchError(
        f"{name} is not text in the expected encoding, which is UTF-8 unless you name another, "
        "as in --encoding cp1252 or --encoding utf-16."
    )
    try:
        yield
    except UnicodeError:
        raise not_text from None
    except DAMAGE as error:
        if "UTF8" in str(error).upper().replace("-", ""):
            raise not_text from None
        # Past its first clause, a library's message may quote the file's readings.
        cause = re.split(r"[:\n]", str(error))[0][:120]
        raise MeterwatchError(
            f"{name} is damaged or cut short ({cause}). Export or download it again."
        ) from None
    except OSError as error:
        cause = error.strerror or str(error).partition("\n")[0][:120]
        raise MeterwatchError(f"Cannot read {name}: {cause}.") from None
