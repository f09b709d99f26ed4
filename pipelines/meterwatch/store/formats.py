"""The formats that a workspace remembers, in formats/, so that a source's next file needs none."""

import re

from meterwatch.core.files import hash_of, write_text
from meterwatch.core.progress import say
from meterwatch.readers.format_file import Format, load_format
from meterwatch.readers.formats.files import File
from meterwatch.readers.formats.sheet import Sheet
from meterwatch.readers.formats.sources import opened
from meterwatch.readers.options import ReadOptions
from meterwatch.settings.workspace import Workspace
from meterwatch.store.folders import scratch_in
from meterwatch.store.remembered import FOLDER, with_remembered
from meterwatch.store.validation.suites import recorded


def with_matching(workspace: Workspace, file: File, options: ReadOptions) -> ReadOptions:
    """With only the formats that this file needs, which its batch then keeps for good.

    A format that names no header takes the file's, so that it can be remembered by it.
    """
    every, format = with_remembered(workspace, options), options.format
    if options.logged or (format.signature if format else not every.remembered):
        return options
    with scratch_in(workspace) as scratch, recorded(file.name, file.name, workspace.reports):
        found = opened(file, every, workspace.settings, scratch)
        sheets = [each for each in found if isinstance(each, Sheet)]
    if format:
        header = [*filter(None, sheets[0].header)] if sheets and format.header_row != 0 else []
        format = format.model_copy(update={"header": header or format.header})
        return options.model_copy(update={"format": format})
    used = [sheet.format for sheet in sheets]
    matching = [each for each in every.remembered if each in used]
    return options.model_copy(update={"remembered": matching})


def remember(workspace: Workspace, format: Format) -> None:
    """It takes the place of any format for the same header."""
    if not format.signature:
        say("The format has no `header` or `starts_with` to know its files by, so it is not kept.")
        return
    folder = workspace.root / FOLDER
    kept = {path: sorted(load_format(path).signature) for path in folder.glob("*.yaml")}
    same = [path for path, signature in kept.items() if signature == sorted(format.signature)]
    name = re.sub(r"\W+", "-", format.name)[:60].strip("-") or "format"
    path = same[0] if same else folder / f"{name}.yaml"
    if path in kept and not same:
        path = folder / f"{name}-{hash_of(format.signature)[:6]}.yaml"
    write_text(path, format.to_yaml())
