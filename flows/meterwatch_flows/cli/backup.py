"""The command that backs up a workspace."""

from pathlib import Path
from typing import Annotated

import typer

from meterwatch_flows.cli.data import show
from meterwatch_flows.cli.options import WorkspaceOption


def backup(
    directory: Annotated[Path, typer.Argument(help="New or empty, and outside the workspace.")],
    workspace: WorkspaceOption = Path(),
) -> None:
    """Write a consistent, private copy of the workspace. Servers may keep running."""
    from meterwatch_flows import api

    root = api.backup(workspace, directory)
    show([f"The backup is in {root}. To restore it, copy it to where the workspace was."])
