"""The command that erases a customer."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from meterwatch.errors import MeterwatchError
from meterwatch_flows.cli.data import show
from meterwatch_flows.cli.options import WorkspaceOption

if TYPE_CHECKING:
    from meterwatch.core.processes import heed_ctrl_c
    from meterwatch.operations.erasure import Plan


def erase(
    meters: Annotated[list[str], typer.Argument(metavar="METER...", help="Their ids.")],
    reason: Annotated[str, typer.Option(help="Why. It is kept on record, without the ids.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    workspace: WorkspaceOption = Path(),
) -> None:
    """Remove meters' readings and ids from the workspace for good, and from later ingests."""
    from meterwatch_flows import api

    def confirm(plan: Plan) -> bool:
        show(["Erasing cannot be undone. It will:", *(f"  {step}" for step in plan.steps)])
        if yes:
            return True
        print("Erase? [y/N] ", end="", file=sys.stderr, flush=True)
        heed_ctrl_c()
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    done = api.erase(workspace, meters, reason, confirm)
    if done is None:
        raise MeterwatchError("Nothing was erased. Answer y, or add --yes.")
    show([f"Erased {done.meters:,} {'meter' if done.meters == 1 else 'meters'}."])
    if done.models:
        show([f"These models learned from that data, and hold no ids: {', '.join(done.models)}."])
        show(["To replace them: meterwatch train, then meterwatch promote"])
    else:
        show(["No registered model learned from that data."])
    show([f"Left for you to deal with: {each}" for each in done.left])
