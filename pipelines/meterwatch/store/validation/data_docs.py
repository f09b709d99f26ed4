"""The Data Docs: a page for each file that was offered, and an index. They hold no readings."""

import datetime as dt
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

from meterwatch.core.files import hash_of, read_json, write_json, write_text
from meterwatch.core.mentions import redacted
from meterwatch.readers.rules import Rule
from meterwatch.store.validation.attempts import Outcome

# The usual frame around the Data Docs loads scripts, styles and a logo from six hosts.
HEAD = """<!DOCTYPE html><html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Data Docs</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h3, h5 { font-size: 1.1rem; margin: 1.2rem 0 .3rem }
table { border-collapse: collapse; width: 100% } th { text-align: left }
td, th { padding: .3rem .6rem; border-bottom: 1px solid #8884; vertical-align: top }
.badge { font-family: monospace } .collapse, [data-toggle=collapse] { display: none }
.text-success::before { content: "✓"; color: #187a3b; font-style: normal }
.text-danger::before { content: "✗"; color: #c22; font-style: normal }
</style>
"""
_VIEWPORT = '<meta name="viewport" content="width=device-width, initial-scale=1">'
_VIEWPORT += "<style>td { overflow-wrap: anywhere }</style>"


@dataclass(frozen=True)
class TableResult:
    table: str
    rules: list[tuple[Rule, bool]]  # with whether each holds
    details: str  # the HTML that Great Expectations renders


def write_page(
    reports: Path,
    batch_id: str,
    file: str,
    outcome: Outcome,
    results: Sequence[TableResult] = (),
    cause: str = "",
) -> None:
    docs = reports / "data_docs"
    _add_to_index(docs, [_write_page(docs, batch_id, file, outcome, results, cause)])


def write_accepted(reports: Path, batches: Sequence[tuple[str, str, list[TableResult]]]) -> None:
    """Many pages, each from a batch's id, file and results, with one change of the index."""
    docs = reports / "data_docs"
    entries = [_write_page(docs, id, file, "accepted", results) for id, file, results in batches]
    _add_to_index(docs, entries[::-1])


def measured(rules: Sequence[Rule], values: Sequence[float | None]) -> str:
    pairs = zip(rules, values, strict=True)
    rows = (f"<tr><td>{r.statistic} of {r.name}<td>{v:g}" for r, v in pairs if v is not None)
    return f"<table>{''.join(rows)}</table>"


def _write_page(
    docs: Path,
    batch_id: str,
    file: str,
    outcome: Outcome,
    results: Sequence[TableResult],
    cause: str = "",
) -> list[str]:
    """Gives its entry for the index."""
    now = f"{dt.datetime.now(dt.UTC):%Y-%m-%d %H:%M:%S} UTC"
    stem = re.sub(r"[^\w-]", "_", batch_id)[:100]
    # A refused file takes no number, so the next one may be offered under the same.
    page = f"{stem}.html" if outcome == "accepted" else f"{stem}-{hash_of(file)[:6]}-{outcome}.html"
    body = f"<p>{escape(cause)}</p>" if cause else "".join(map(_section, results))
    heading = f"<h1>{escape(file)}</h1><p>{outcome.title()} at {now}.</p>"
    write_text(docs / page, f"{HEAD}{_VIEWPORT}{heading}{body}")

    return [page, now, file, outcome, batch_id if outcome == "accepted" else ""]


def _add_to_index(docs: Path, entries: list[list[str]]) -> None:
    listing, pages = docs / "index.json", {entry[0] for entry in entries}
    earlier = read_json(listing) if listing.exists() else []
    _write_index(docs, [*entries, *(each for each in earlier if each[0] not in pages)])


def redact(reports: Path, meter_ids: Collection[str]) -> None:
    """A file's name may be its meter's id, and a refusal or a failed rule may name a meter."""
    docs = reports / "data_docs"
    entries = read_json(docs / "index.json") if (docs / "index.json").exists() else []
    for entry in entries:
        page, entry[2] = docs / entry[0], redacted(entry[2], meter_ids)
        if not page.exists():
            continue
        body = page.read_text("utf-8").removeprefix(HEAD)
        between_tags = re.sub(r">[^<]+", lambda text: redacted(text[0], meter_ids), body)
        if between_tags != body:
            write_text(page, HEAD + between_tags)
        # A page is named after its file unless the file is a batch.
        if (
            not re.match(r"\d+-[0-9a-f]{8}", page.name)
            and redacted(page.name, meter_ids) != page.name
        ):
            page.unlink()
    if entries:
        _write_index(docs, [entry for entry in entries if (docs / entry[0]).exists()])


def _write_index(docs: Path, entries: list[list[str]]) -> None:
    write_json(docs / "index.json", entries)
    rows = (
        f'<tr><td>{time}<td><a href="{escape(link)}">{escape(name)}</a>'
        f"<td>{result}<td>{escape(batch)}"
        for link, time, name, result, batch in entries
    )
    table = f"<table><tr><th>Time<th>File<th>Result<th>Batch{''.join(rows)}</table>"
    write_text(docs / "index.html", f"{HEAD}{_VIEWPORT}<h1>Data Docs</h1>{table}")


def _section(result: TableResult) -> str:
    rows = (
        f'<tr><td class="text-{"success" if held else "danger"}"><td>{escape(rule.wanted)}'
        + ("" if held else f"<br><b>But {escape(rule.fault)}.</b>")
        + f'<td class="badge">{rule.name}'
        for rule, held in result.rules
    )
    details = f"<details><summary>Measured values</summary>{result.details}</details>"
    return f"<h2>{result.table.title()}</h2><table>{''.join(rows)}</table>{details}"
