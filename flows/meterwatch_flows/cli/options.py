"""Options that several commands take."""

import datetime as dt
from pathlib import Path
from typing import Annotated

import typer

WORKSPACE_VARIABLE = "METERWATCH_WORKSPACE"

WorkspaceOption = Annotated[
    Path,
    typer.Option("--workspace", envvar=WORKSPACE_VARIABLE, help="The workspace's folder."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
DATES = ["%Y-%m-%d"]
AsOf = Annotated[dt.datetime | None, typer.Option(formats=DATES, help="Ignore what came later.")]


def date_in(moment: dt.datetime | None) -> dt.date | None:
    """Typer parses no plain dates."""
    return moment.date() if moment else None
