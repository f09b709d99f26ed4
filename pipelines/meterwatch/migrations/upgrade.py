"""Bringing a workspace of an older format up to date, one format at a time."""

from meterwatch.core.progress import say
from meterwatch.migrations.format_1 import upgrade_format_1
from meterwatch.migrations.format_2 import upgrade_format_2
from meterwatch.settings.workspace import FORMAT, Workspace
from meterwatch.store import git
from meterwatch.store.versioning import writing

_STEPS = {1: upgrade_format_1, 2: upgrade_format_2}


def upgrade_workspace(workspace: Workspace) -> None:
    """Each step is safe to repeat, and its marker comes last, so a kill only postpones it."""
    with writing(workspace, "the upgrade of this workspace"):
        if workspace.format == FORMAT:  # another command did it while this one waited
            return
        say(f"Upgrading the workspace from format {workspace.format} to {FORMAT}.")
        for old_format in range(workspace.format, FORMAT):
            _STEPS[old_format](workspace)
            workspace.write_marker(old_format + 1)
        git.commit(workspace.root, f"Upgrade to format {FORMAT}")
