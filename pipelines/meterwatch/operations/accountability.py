"""The name and the reason that go on record with a person's act."""

import getpass

from meterwatch.errors import MeterwatchError
from meterwatch.settings.workspace import Workspace
from meterwatch.store import git

LONGEST = 500


def signature(workspace: Workspace, reason: str, by: str | None) -> dict[str, str]:
    if not 0 < len(reason.strip()) <= LONGEST:
        raise MeterwatchError(
            f"Give a --reason of 1 to {LONGEST} characters: it is kept on record."
        )
    if by is not None and not 0 < len(by.strip()) <= LONGEST:
        raise MeterwatchError(f"Give a name of 1 to {LONGEST} characters: it is kept on record.")
    return {"by": by or own_name(workspace), "reason": reason}


def own_name(workspace: Workspace) -> str:
    return git.user(workspace.root) or getpass.getuser()
