"""What other installed packages add through entry points. docs/plugins.md describes them."""

from collections.abc import Iterable
from functools import cache
from importlib.metadata import Distribution, EntryPoint, EntryPoints, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from meterwatch.core.files import file_hash, hash_of
from meterwatch.errors import MeterwatchError

MODELS, ATTACKS, READERS = "meterwatch.models", "meterwatch.attacks", "meterwatch.readers"


class Pin(BaseModel):
    """What a model's card says of the plug-in that it came from."""

    requirement: str
    features_version: int


def offered(group: str, taken: Iterable[str] = ()) -> dict[str, EntryPoint]:
    """By name. A name that is `taken`, or offered twice, would leave it open whose code runs."""
    found: dict[str, EntryPoint] = {}
    for entry in sorted(_installed().select(group=group), key=lambda each: each.name):
        if entry.name in found or entry.name in taken:
            raise MeterwatchError(
                f"{requirement(entry)} adds {entry.name!r} to {group}, but that name is taken. "
                "Rename the entry point, or uninstall the package."
            )
        found[entry.name] = entry
    return found


def load(entry: EntryPoint) -> Any:
    try:
        return entry.load()
    except Exception as error:
        raise MeterwatchError(
            f"The plug-in {entry.name!r} of {requirement(entry)} does not load "
            f"({type(error).__name__}: {error}). Mend it, or uninstall the package."
        ) from None


def distribution(entry: EntryPoint) -> Distribution:
    assert entry.dist is not None  # only one that was made by hand has none
    return entry.dist


def requirement(entry: EntryPoint) -> str:
    return f"{distribution(entry).name}=={distribution(entry).version}"


def source(entry: EntryPoint) -> Path:
    """The folder of the package that holds its code, or the file of a lone module."""
    spec = find_spec(entry.module.partition(".")[0])
    if spec is None or spec.origin is None:
        raise MeterwatchError(
            f"The plug-in {entry.name!r} of {requirement(entry)} must be in a module, or in a "
            "package with an __init__.py."
        )
    return Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)


def code_hash(entries: Iterable[EntryPoint]) -> str:
    hashes = {}
    for entry in entries:
        place = source(entry)
        files = sorted(place.rglob("*.py")) if place.is_dir() else [place]
        hashes[entry.name] = [requirement(entry), entry.value, *map(file_hash, files)]
    return hash_of(hashes)


@cache
def _installed() -> EntryPoints:
    """One scan for all groups, as it reads a file of every installed package."""
    every = entry_points()
    groups = (every.select(group=group) for group in (MODELS, ATTACKS, READERS))
    return EntryPoints(entry for group in groups for entry in group)
