"""Editing a workspace's dvc.yaml in place, so that whatever the user added to it stays."""

from collections.abc import Mapping

from meterwatch.core.files import write_text
from meterwatch.settings.workspace import Workspace


def replace_in_pipeline(workspace: Workspace, replacements: Mapping[str, str]) -> None:
    """Replace each key of `replacements` with its value, in order."""
    path = workspace.root / "dvc.yaml"
    text = path.read_text()
    for old, new in replacements.items():
        text = text.replace(old, new)
    write_text(path, text)
