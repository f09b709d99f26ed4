"""The commands that serve: `serve`, `bento` and `edge`."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from meterwatch_flows.cli.options import WorkspaceOption
from meterwatch_serving.edge import CALIBRATED_LIMIT, DEFAULT_RULE, STATE_FILE


def serve(
    host: Annotated[
        str, typer.Option(help="Beyond loopback, someone must have been given a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 3000,
    workspace: WorkspaceOption = Path(),
) -> None:
    """Serve the console and POST /v1/score, and follow each promotion, until Ctrl-C."""
    from meterwatch.core.progress import say
    from meterwatch.operations.workspaces import open_workspace_for_scoring
    from meterwatch_serving import launch

    opened = open_workspace_for_scoring(workspace)

    def announce(url: str) -> None:
        print(f"{url}\nConsole: {launch.sign_in_link(opened, url)}", flush=True)
        say(f"Ready: POST {url}/v1/score, with a token from `meterwatch token`. Ctrl-C stops it.")

    with contextlib.suppress(KeyboardInterrupt):
        launch.serve(opened, host, port, announce)


def bento(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    workspace: WorkspaceOption = Path(),
) -> None:
    """Pin today's champions in a folder that `bentoml build` turns into a bento."""
    import shlex

    from meterwatch.core.progress import say
    from meterwatch.operations.workspaces import open_workspace
    from meterwatch_serving.bento import write_project

    for detector, version in write_project(open_workspace(workspace), folder).items():
        print(f"Pinned {detector} version {version}.")
    say(f"Next: cd {shlex.quote(str(folder))} && BENTOML_DO_NOT_TRACK=True bentoml build")


def edge(
    endpoint: Annotated[str, typer.Option(metavar="URL", help="Where `serve` answers.")],
    state: Annotated[
        Path, typer.Option(help="Keeps recent readings and held escalations across restarts.")
    ] = STATE_FILE,
    rule: Annotated[
        str, typer.Option(help="calibrated, or paper, which sends nearly every meter every day.")
    ] = DEFAULT_RULE,
    limit: Annotated[
        float, typer.Option(help="For the calibrated rule. A higher limit sends fewer meters.")
    ] = CALIBRATED_LIMIT,
) -> None:
    """Screen JSON lines of readings on standard input, and print a verdict for each suspect."""
    from meterwatch_serving.edge import screen

    with contextlib.suppress(KeyboardInterrupt):
        screen.run(endpoint, state, rule, limit)
