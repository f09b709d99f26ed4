"""Commands that get someone started."""

from pathlib import Path
from typing import Annotated

import typer


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")] = Path(),
    timezone: Annotated[str, typer.Option(help="The zone of stamps without an offset.")] = "UTC",
) -> None:
    """Make a workspace."""
    from meterwatch_flows import api

    print(f"Made a workspace in {api.init(folder, timezone)}.")
    print("Next, from that folder: meterwatch ingest FILE...")


def simulate(
    out: Annotated[Path, typer.Option(help="The folder for the files, one per table.")],
    meters: Annotated[
        int | None, typer.Option(min=1, max=1_000_000, show_default="150, or 3,000 with --bills")
    ] = None,
    weeks: Annotated[
        int | None, typer.Option(min=1, max=520, show_default="20, or 260 with --bills")
    ] = None,
    bills: Annotated[bool, typer.Option("--bills", help="Only billed meters.")] = False,
    half_hourly: Annotated[
        bool, typer.Option("--half-hourly", help="Only half-hourly meters.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Write a seeded fleet of simulated homes: half-hourly, daily and billed meters."""
    from meterwatch.errors import MeterwatchError
    from meterwatch.simulate import write_billed_fleet, write_fleet

    if bills and half_hourly:
        raise MeterwatchError("--bills and --half-hourly exclude each other. Give at most one.")
    meters, weeks = meters or (3000 if bills else 150), weeks or (260 if bills else 20)
    if bills:
        write_billed_fleet(out, meters, weeks, seed)
    else:
        write_fleet(out, meters, weeks, seed, mixed=not half_hourly)
    print(f"Wrote {weeks} weeks of {meters:,} simulated meters to {out}. None is a real home.")
    print(f"Next, in a workspace: meterwatch ingest {out.resolve()}")


def demo(
    keep: Annotated[Path | None, typer.Option(help="Work in this new folder, and keep it.")] = None,
) -> None:
    """Run the whole loop on a simulated fleet."""
    import shlex
    import sys
    import tempfile

    from meterwatch_flows.demo import run_demo

    with tempfile.TemporaryDirectory(prefix="meterwatch-demo-") as scratch:
        root = run_demo((keep or Path(scratch)).resolve())
    command = shlex.quote(sys.argv[0])
    print("\nAll of this was simulated. To open its console, follow the link that this prints:")
    if keep:
        print(f"  {command} serve --workspace {shlex.quote(str(root))}")
    else:
        print(f"  {command} demo --keep demo && {command} serve --workspace demo/workspace")
