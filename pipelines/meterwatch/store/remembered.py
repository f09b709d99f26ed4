"""Reading the formats that a workspace remembers. Unlike adding one, this needs no validation."""

from meterwatch.readers.format_file import formats_in
from meterwatch.readers.options import ReadOptions
from meterwatch.settings.workspace import Workspace

FOLDER = "formats"


def with_remembered(workspace: Workspace, options: ReadOptions | None) -> ReadOptions:
    remembered = formats_in(workspace.root / FOLDER)
    return (options or ReadOptions()).model_copy(update={"remembered": remembered})
