"""From what the user names to plain files: folders, globs and archives."""

import glob
import gzip
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO
from uuid import uuid4

from meterwatch.errors import MeterwatchError

MAX_NESTING = 2
MAX_MEMBERS = 20_000
# Readings shrink some 5 to 30 times. The first megabytes are free, so small files of zeros pass.
MAX_RATIO, FREE_BYTES = 200, 2**26

_DATA_SUFFIXES = re.compile(
    r"(\.(csv|tsv|tab|txt|dat|parquet|pq|xlsx|xlsm|xls|jsonl|ndjson|json|xml|nem12|gz|zip))+$", re.I
)
_NOT_DATA = re.compile(
    r"(^|/)(\.|__MACOSX|~\$|_SUCCESS|readme|licen[cs]e|thumbs\.db|desktop\.ini)"
    r"|\.(md|pdf|html?|docx?|png|jpe?g|xsl|xslt|crc|partial)$",
    re.I,
)


@dataclass(frozen=True)
class File:
    path: Path
    name: str  # for messages; for a member of an archive, with the archive's name before it

    @property
    def stem(self) -> str:
        return _DATA_SUFFIXES.sub("", PurePosixPath(self.name).name)

    def start(self, size: int = 8) -> bytes:
        with self.path.open("rb") as file:
            return file.read(size)


def files_in(paths: Iterable[Path | str]) -> list[Path]:
    """The files named, with those in a folder or behind a glob in the order of their names."""
    files = []
    for given in map(Path, paths):
        matches = [given] if given.exists() else glob.glob(str(given), recursive=True)  # noqa: PTH207
        found = [file for match in sorted(map(Path, matches)) for file in data_files(match)]
        if not found:
            state = "holds no data files" if matches else "does not exist"
            raise MeterwatchError(f"{given} {state}. Check the path.")
        files += found
    return files


def data_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    inside = (file for file in path.rglob("*") if file.is_file())
    return sorted(file for file in inside if is_data(file.relative_to(path).as_posix()))


def is_data(name: str) -> bool:
    return not _NOT_DATA.search(name)


class Unpacker:
    """Unpacks one file of the user's into `scratch`, up to a limit for all that is in it."""

    def __init__(self, file: File, scratch: Path, max_gb: float) -> None:
        self.file, self.scratch = file, scratch
        self.room = min(max_gb * 1e9, FREE_BYTES + MAX_RATIO * file.path.stat().st_size)
        self.max_gb, self.members = max_gb, 0

    def plain_files(self, file: File | None = None, depth: int = 0) -> Iterator[File]:
        file = file or self.file
        start = file.start()
        if not start.startswith((b"\x1f\x8b", b"PK\x03\x04")):
            yield file
        elif depth > MAX_NESTING:
            raise MeterwatchError(f"{file.name} is an archive nested too deep. Unpack it first.")
        elif start.startswith(b"PK"):
            yield from self._members(file, depth)
        else:
            with gzip.open(file.path) as stream:
                inner = self._copy(stream, file.name)  # type: ignore[arg-type]
            yield from self.plain_files(inner, depth + 1)

    def _members(self, file: File, depth: int) -> Iterator[File]:
        with zipfile.ZipFile(file.path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            self.members += len(members)
            if self.members > MAX_MEMBERS:
                raise MeterwatchError(
                    f"{self.file.name} holds more than {MAX_MEMBERS:,} files. Unpack it first."
                )
            if any(member.flag_bits & 1 for member in members):
                raise MeterwatchError(f"{file.name} needs a password. Unpack it first.")
            # `zipfile` never yields more of a member than its declared size.
            self._need(sum(member.file_size for member in members))
            if "xl/workbook.xml" in archive.namelist():
                yield file
                return
            for member in sorted(members, key=lambda each: each.filename):
                if is_data(member.filename.removeprefix("./")):
                    with archive.open(member) as stream:
                        inner = self._copy(stream, f"{file.name}/{member.filename}")
                    yield from self.plain_files(inner, depth + 1)

    def _copy(self, stream: IO[bytes], name: str) -> File:
        path = self.scratch / uuid4().hex
        with path.open("wb") as copy:
            while block := stream.read(2**22):
                self._need(len(block))
                self.room -= copy.write(block)
        return File(path, name)

    def _need(self, size: int) -> None:
        if size > self.room:
            raise MeterwatchError(
                f"{self.file.name} unpacks to more than {MAX_RATIO} times its size, or more than "
                f"{self.max_gb:g} GB (reading.max_expanded_gb). If you trust it, unpack it first."
            )
