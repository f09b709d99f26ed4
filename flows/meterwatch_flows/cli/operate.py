"""Commands for a workspace that has champions."""

import datetime as dt
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from meterwatch_flows.cli.options import DATES, AsOf, JsonOption, WorkspaceOption, date_in
from meterwatch_flows.cli.read_options import with_read_options

if TYPE_CHECKING:
    from meterwatch.readers import ReadOptions

Out = Annotated[Path, typer.Option(help="A .csv, .parquet or .html file.")]
Files = Annotated[list[Path] | None, typer.Argument(help="By default, the workspace's readings.")]


@with_read_options
def score(
    out: Out,
    files: Files = None,
    detector: Annotated[str | None, typer.Option(help="Ask only this detector.")] = None,
    as_of: AsOf = None,
    top: Annotated[int | None, typer.Option(min=1, help="Keep only the first N rows.")] = None,
    workspace: WorkspaceOption = Path(),
    *,
    options: ReadOptions,
) -> None:
    """Rank meters for inspection."""
    from meterwatch.pages.exports import check_destination
    from meterwatch_flows import api, summaries

    check_destination(out, files or [])
    listing = api.score(workspace, files or (), detector, date_in(as_of), top, options)
    listing.write(out)
    print(summaries.listing(listing, out))


@with_read_options
def backtest(
    out: Out,
    files: Files = None,
    first: Annotated[
        dt.datetime | None, typer.Option("--from", formats=DATES, help="The first night.")
    ] = None,
    last: Annotated[
        dt.datetime | None, typer.Option("--to", formats=DATES, help="The last night.")
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="LIST", help="Your own list: meter_id, and a date.")
    ] = None,
    workspace: WorkspaceOption = Path(),
    *,
    options: ReadOptions,
) -> None:
    """Replay the nights: when would each meter have been listed, and for how long?"""
    from meterwatch.pages.exports import check_destination
    from meterwatch_flows import api, summaries

    check_destination(out, [*(files or []), *filter(None, [against])])
    done = api.backtest(workspace, files or (), date_in(first), date_in(last), options, against)
    done.write(out)
    print(summaries.backtest(done, out))


def explain(
    meter: Annotated[str, typer.Argument(help="Its id.")],
    as_of: AsOf = None,
    out: Annotated[Path | None, typer.Option(help="An .html page, with plots.")] = None,
    workspace: WorkspaceOption = Path(),
) -> None:
    """Show what is known and said of one meter, lead or not."""
    from meterwatch_flows import api, summaries

    report = api.explain(workspace, meter, date_in(as_of))
    if out:
        report.write(out)
    print(summaries.meter(report, out))


def monitor(as_json: JsonOption = False, workspace: WorkspaceOption = Path()) -> None:
    """Check once for drift, and retrain if that is due."""
    from meterwatch_flows import api, summaries

    outcome = api.monitor(workspace)
    print(json.dumps(outcome.as_json(), indent=1) if as_json else summaries.monitoring(outcome))


def status(as_json: JsonOption = False, workspace: WorkspaceOption = Path()) -> None:
    """Show the data, the champions and the challengers."""
    from meterwatch_flows import api, summaries

    found = api.status(workspace)
    print(json.dumps(found, indent=1, default=str) if as_json else summaries.status(found))


def up(
    port: Annotated[int, typer.Option(help="For the console and the endpoint.")] = 3000,
    prefect_port: int = 4200,
    workspace: WorkspaceOption = Path(),
) -> None:
    """Run the console, the endpoint, Prefect's schedules and MLflow's pages, until Ctrl-C."""
    from meterwatch.operations.workspaces import open_workspace_for_scoring
    from meterwatch_flows.up import run_services

    run_services(open_workspace_for_scoring(workspace), port, prefect_port)
