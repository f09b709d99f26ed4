"""`meterwatch token`: who may call the endpoint and open the console."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from meterwatch_flows.cli.options import WORKSPACE_VARIABLE, JsonOption, WorkspaceOption

app = typer.Typer(rich_markup_mode=None)
Name = Annotated[str, typer.Argument(help="A person or a program. Their acts go on record by it.")]


@app.callback(invoke_without_command=True)
def token(context: typer.Context, workspace: WorkspaceOption = Path()) -> None:
    """Print the owner's token, which has every right, or manage named ones."""
    if context.invoked_subcommand:
        os.environ[WORKSPACE_VARIABLE] = str(workspace)
        return
    from meterwatch.operations.workspaces import open_workspace
    from meterwatch_serving import tokens

    print(tokens.owner_token(open_workspace(workspace)))


@app.command()
def add(
    name: Name,
    role: Annotated[
        str,
        typer.Option(help="A caller scores, an analyst also works leads, a reviewer also decides."),
    ] = "caller",
    history: Annotated[
        bool, typer.Option("--history", help="A caller's replies may rest on stored history.")
    ] = False,
    workspace: WorkspaceOption = Path(),
) -> None:
    """Make a token, and print it this once."""
    from meterwatch.core.progress import say
    from meterwatch.operations.workspaces import open_workspace
    from meterwatch_serving import tokens

    print(tokens.add(open_workspace(workspace), name, role, history))
    say(f"That is the token of {name}, with the role {role}. It cannot be shown again.")


@app.command("list")
def list_tokens(as_json: JsonOption = False, workspace: WorkspaceOption = Path()) -> None:
    """Show who has a named token."""
    from meterwatch.operations.workspaces import open_workspace
    from meterwatch_serving import tokens

    named = tokens.list_tokens(open_workspace(workspace))
    if as_json:
        print(json.dumps([each.model_dump(mode="json", exclude={"digest"}) for each in named]))
    elif not named:
        print("There is no named token. `meterwatch token add NAME --role ROLE` makes one.")
    else:
        width = max(len(each.name) for each in named)
        for each in named:
            grant = "  with stored history" if each.reads_history else ""
            print(f"{each.name:<{width}}  {each.role:<8}  since {each.created:%Y-%m-%d}{grant}")


@app.command()
def revoke(name: Name, workspace: WorkspaceOption = Path()) -> None:
    """End a token and its sessions, on a running server too. `owner` gets a new one."""
    from meterwatch.operations.workspaces import open_workspace
    from meterwatch_serving import tokens

    tokens.revoke(open_workspace(workspace), name)
    print(f"Revoked the token of {name}.")
