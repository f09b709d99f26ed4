"""Public data sets, downloaded from their publishers into files that `ingest` reads as they are."""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import httpx

from meterwatch.core.files import file_hash, replacing
from meterwatch.core.progress import track
from meterwatch.errors import MeterwatchError, unknown

BLOCK = 2**20
ATTEMPTS = 3


@dataclass(frozen=True)
class DataSet:
    address: str
    files: tuple[str, ...]  # several are the volumes of one split archive
    result: str
    licence: str
    citation: str
    size: int | None = None  # of the result
    sha256: str | None = None


DATA_SETS = {
    "lcl": DataSet(
        "https://data.london.gov.uk/download/vqm0d/04feba67-f1a3-4563-98d0-f3071e3d56d1",
        ("Partitioned LCL Data.zip",),
        "lcl.zip",
        "CC BY 4.0, as third parties report it",
        "UK Power Networks, SmartMeter Energy Consumption Data in London Households "
        "(Low Carbon London)",
        size=795_722_689,
    ),
    "openei": DataSet(
        "https://data.openei.org/files/153",
        ("RESIDENTIAL_LOAD_DATA_E_PLUS_OUTPUT.zip",),
        "openei.zip",
        "CC BY 4.0",
        "Open Energy Data Initiative, submission 153: residential hourly load profiles for TMY3 "
        "locations (simulated homes)",
    ),
    "sgcc": DataSet(
        "https://github.com/henryRDlab/ElectricityTheftDetection/raw/HEAD",
        ("data.z01", "data.z02", "data.zip"),
        "sgcc.csv",
        "none that we know of; ask its publishers before any use beyond research",
        "State Grid Corporation of China; Zheng et al., IEEE Transactions on Industrial "
        "Informatics 14(4), 2018",
        size=175_194_613,
        sha256="99f8fd315626b1f729a9a03a97cb52ed097ab4d43e5771e21554c9e0c369b9b7",
    ),
}


def data_set(name: str) -> DataSet:
    if name not in DATA_SETS:
        raise unknown("data set", name, DATA_SETS)
    return DATA_SETS[name]


def fetch(wanted: DataSet, folder: Path, mirror: str | None = None) -> Path:
    """The result appears only once it is whole and checked. A broken download is resumed."""
    result = folder / wanted.result
    if result.exists():
        return result
    folder.mkdir(parents=True, exist_ok=True)
    downloads = [folder / f".{name}.download" for name in wanted.files]
    for name, path in zip(wanted.files, downloads, strict=True):
        _download(f"{(mirror or wanted.address).rstrip('/')}/{quote(name)}", path, name)
    try:
        with replacing(result) as scratch:
            if len(downloads) == 1:
                downloads[0].rename(scratch)
            else:
                _unsplit(downloads, scratch, wanted.size or 0)
            _verify(scratch, wanted)
    except (zlib.error, zipfile.BadZipFile, struct.error, ValueError) as error:
        _remove(downloads)
        raise MeterwatchError(
            f"The download is not the expected data set ({error}), and was deleted. Try again, "
            "or download it by hand and give the file to `meterwatch ingest`."
        ) from None
    _remove(downloads)
    return result


def _download(address: str, path: Path, name: str) -> None:
    for _ in range(ATTEMPTS):
        try:
            return _resume(address, path, name)
        except httpx.HTTPStatusError as error:
            cause = f"status {error.response.status_code}"
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = type(error).__name__
    raise MeterwatchError(
        f"Cannot download {name} ({cause}). Run this again to resume, or name another address "
        "with --mirror."
    )


def _resume(address: str, path: Path, name: str) -> None:
    have = path.stat().st_size if path.exists() else 0
    headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={have}-"} if have else {})}
    with httpx.stream("GET", address, headers=headers, follow_redirects=True, timeout=60) as reply:
        if reply.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # nothing lies past what we have
        reply.raise_for_status()
        blocks = int(reply.headers.get("Content-Length", 0)) / BLOCK or None
        resumed = reply.status_code == httpx.codes.PARTIAL_CONTENT
        with path.open("ab" if resumed else "wb") as file:
            file.writelines(track(reply.iter_bytes(BLOCK), name, blocks))


def _unsplit(volumes: list[Path], result: Path, size: int) -> None:
    """`zipfile` cannot open a split archive, but its one member just runs through the volumes."""
    blocks = _blocks(volumes)
    start = next(blocks, b"").removeprefix(b"PK\x07\x08")
    name_length, extra_length = struct.unpack_from("<26xHH", start)
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    with result.open("wb") as file:
        block: bytes | None = start[30 + name_length + extra_length :]
        while block is not None and not inflater.eof and file.tell() <= size:
            file.write(inflater.decompress(block, size + 1))
            block = next(blocks, None)


def _blocks(paths: list[Path]) -> Iterator[bytes]:
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(BLOCK):
                yield block


def _verify(path: Path, wanted: DataSet) -> None:
    if wanted.size and path.stat().st_size != wanted.size:
        raise ValueError(f"it has {path.stat().st_size:,} bytes, not {wanted.size:,}")
    if wanted.sha256 and file_hash(path) != wanted.sha256:
        raise ValueError("its SHA-256 differs")
    if wanted.result.endswith(".zip"):
        with zipfile.ZipFile(path) as archive:
            if damaged := archive.testzip():
                raise ValueError(f"{damaged} fails its checksum")


def _remove(paths: list[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
