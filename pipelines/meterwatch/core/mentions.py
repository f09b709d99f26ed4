"""Finding meter ids in text, as whole words: `A1` is not in `A10`."""

import json
import re
from collections.abc import Collection
from html import escape
from pathlib import Path

from markupsafe import escape as escape_as_jinja

ERASED = "erased"


def redacted(text: str, meter_ids: Collection[str]) -> str:
    return re.sub(_pattern(meter_ids), ERASED, text)


def mentions(path: Path, meter_ids: Collection[str]) -> bool:
    """In the file's name, or in its bytes. A compressed file can hide one."""
    pattern = _pattern(meter_ids)
    in_bytes = re.compile(pattern.encode())
    with path.open("rb") as file:
        return bool(re.search(pattern, path.name)) or any(map(in_bytes.search, file))


def _pattern(meter_ids: Collection[str]) -> str:
    """Each id as it is, and as JSON, HTML and CSV spell it. A decimal's digits are no id."""
    spellings = {
        spelling
        for each in meter_ids
        for spelling in (
            *(each, json.dumps(each)[1:-1], each.replace('"', '""')),
            *(escape(each), str(escape_as_jinja(each))),
        )
    }
    either = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    return rf"(?<![A-Za-z0-9])(?<!\d\.)(?:{either})(?![A-Za-z0-9]|\.\d)"
