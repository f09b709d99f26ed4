"""Commands that bring data in."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from meterwatch_flows.cli.options import JsonOption, WorkspaceOption
from meterwatch_flows.cli.read_options import with_read_options

if TYPE_CHECKING:
    from meterwatch.readers import ReadOptions
    from meterwatch.store.validation.check import Check

Files = Annotated[list[Path], typer.Argument(help="Files, folders or globs.", show_default=False)]
SHEETS_SHOWN = 5


@with_read_options
def check(
    files: Files,
    workspace: WorkspaceOption = Path(),
    as_json: JsonOption = False,
    write_format: Annotated[
        Path | None, typer.Option(help="Write a format file for the first file, to correct.")
    ] = None,
    *,
    options: ReadOptions,
) -> None:
    """Show how files are understood. Stores nothing."""
    from meterwatch.core.progress import say
    from meterwatch.operations import checking
    from meterwatch.operations.workspaces import open_workspace
    from meterwatch.settings.workspace import MARKER

    outside = workspace == Path() and not Path(MARKER).exists()
    opened = None if outside else open_workspace(workspace)
    if write_format:
        checking.write_format(files, options, opened, write_format)
        say(f"Wrote {write_format}. Correct it, and give it with --format.")
    found = checking.check_files(files, options, opened)
    if as_json:
        typer.echo(json.dumps(asdict(found), indent=1))
    else:
        show(_described(found))


@with_read_options
def ingest(files: Files, workspace: WorkspaceOption = Path(), *, options: ReadOptions) -> None:
    """Validate files, and add them to the workspace. If one is refused, none is added."""
    from meterwatch.core.progress import say
    from meterwatch_flows import api

    admissions = api.ingest(workspace, files, options)
    for each in admissions:
        if not each.new:
            show([f"{each.file} is batch {each.batch_id} already: nothing changed."])
            continue
        replaced = [f"  replaced: {each.replaced:,} earlier readings"] if each.replaced else []
        held = f"{_counts(each.rows)}, of {each.meters:,} meters"
        heading = f"{each.file} is batch {each.batch_id}: {held}."
        show([heading, *replaced, *(f"  {finding}" for finding in each.findings)])
    if any(each.new for each in admissions):
        docs = workspace / "reports/data_docs/index.html"
        say(f"The checks are in {docs}. Next: meterwatch train")


def batches(workspace: WorkspaceOption = Path(), as_json: JsonOption = False) -> None:
    """List the ingested batches, oldest first."""
    from meterwatch.operations.workspaces import open_workspace
    from meterwatch.store.batches import list_batches
    from meterwatch.store.validation.check import iso_instant

    listed = [
        {
            **batch.model_dump(include={"id", "file", "logged", "rows", "meters", "doubt"}),
            "first": batch.first and iso_instant(batch.first),
            "last": batch.last and iso_instant(batch.last),
        }
        for batch in list_batches(open_workspace(workspace))
    ]
    if as_json:
        typer.echo(json.dumps(listed, indent=1))
        return
    for each in listed:
        span = f", {each['first'][:10]} to {each['last'][:10]}" if each["first"] else ""
        show([f"{each['id']}  {each['file']}: {_counts(each['rows'])}{span}"])
        show([f"  In doubt: {each['doubt']}"] if each["doubt"] else [])
    if not listed:
        typer.echo("No batches yet. Add one with `meterwatch ingest FILE`.")


def withdraw(
    batch: Annotated[str, typer.Argument(help="Its id or number, from `meterwatch batches`.")],
    workspace: WorkspaceOption = Path(),
) -> None:
    """Take an ingested batch out again. Readings that it replaced come back."""
    from meterwatch_flows import api

    withdrawn = api.withdraw(workspace, batch)
    show([f"Batch {withdrawn} is withdrawn. If a model learned from it: meterwatch train"])


def fetch(
    name: Annotated[str, typer.Argument(help="lcl, sgcc or openei.")],
    out: Annotated[Path, typer.Option(help="The folder to download into.")] = Path("downloads"),
    mirror: Annotated[str | None, typer.Option(help="Another address with the same files.")] = None,
) -> None:
    """Download a public data set."""
    import shlex

    from meterwatch.core.progress import say
    from meterwatch.readers.fetch import data_set
    from meterwatch.readers.fetch import fetch as download

    wanted = data_set(name)
    say(f"Licence: {wanted.licence}.\nCite: {wanted.citation}.")
    path = download(wanted, out, mirror)
    typer.echo(path)
    say(f"Next: meterwatch ingest {shlex.quote(str(path))}")


def _described(found: Check) -> list[str]:
    lines = []
    for sheet in found.sheets[:SHEETS_SHOWN]:
        facts = {
            "format": sheet.format,
            "columns": ", ".join(f"{role} = {text!r}" for role, text in sheet.columns.items()),
            "ignored": ", ".join(map(repr, sheet.ignored)),
            "words": ", ".join(
                f"{text!r} = {meant}"
                for each in sheet.words.values()
                for text, meant in each.items()
            ),
            "unit": sheet.unit,
            "zone": sheet.zone,
        }
        lines += [f"{sheet.name}: {sheet.table}, {sheet.layout}"]
        lines += [f"  {name:9}{text}" for name, text in facts.items() if text]
        lines += [f"  {note}" for note in sheet.notes]
    if len(found.sheets) > SHEETS_SHOWN:
        lines.append(f"and {len(found.sheets) - SHEETS_SHOWN:,} more, which --json lists")
    lines += _first_rows(found)
    about = "about " if found.sampled < found.meters else ""
    totals = {
        "rows": _counts(found.rows),
        "meters": f"{found.meters:,}",
        "interval": ", ".join(f"{each} ({meters:,})" for each, meters in found.intervals.items()),
        "span": found.first and f"{found.first} to {found.last}",
        "total": found.first and f"{found.total_kwh:,.3f} kWh",
        "export": found.first and f"{found.export_kwh:,.3f} kWh",
        "estimated": found.first and f"{found.estimated:,} readings",
        "outcomes": _counts(found.outcomes),
        "inspected": " to ".join(found.inspected),
        "can judge": ", ".join(
            f"{name}: {about}{n:,} of {found.meters:,}" for name, n in found.judged.items()
        ),
    }
    lines += [f"{name:11}{text}" for name, text in totals.items() if text]
    return [*lines, *map(str, found.findings)]


def _first_rows(found: Check) -> list[str]:
    if not found.first_rows:
        return []
    rows = [list(found.first_rows[0]), *(list(map(str, row.values())) for row in found.first_rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "first rows",
        *("  " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows),
    ]


def _counts(rows: dict[str, int]) -> str:
    return ", ".join(
        f"{count:,} {table.replace('feeders', 'feeder readings')}" for table, count in rows.items()
    )


def show(lines: list[str]) -> None:
    """A file's name cannot steer the terminal."""
    for line in lines:
        typer.echo("".join(char if char.isprintable() else "?" for char in line))
