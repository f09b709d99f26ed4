"""Times every command and the endpoint, on small and large inputs, beside the peers.

python -m benchmarks.speed [PART ...] [--data DIR]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import nightly, peer_script
from benchmarks.stopwatch import Cost, meterwatch, timed
from meterwatch.detectors import catalog

WEEKS = 12


def commands(folder: Path, arguments: argparse.Namespace) -> None:
    """Each command, for each detector, on a simulated fleet and on one ten times as large."""
    sizes = [arguments.meters, 10 * arguments.meters]
    small, large = (_each_command(folder / str(meters), meters) for meters in sizes)
    _table(["command", *(f"{meters:,} meters" for meters in sizes)], small, large)


def _each_command(home: Path, meters: int) -> dict[str, Cost]:
    home.mkdir()
    root, readings = home / "workspace", home / "fleet/readings.parquet"
    costs = {
        "simulate": meterwatch(
            home,
            "simulate",
            "--half-hourly",
            "--meters",
            meters,
            "--weeks",
            WEEKS,
            "--out",
            "fleet",
        ),
        "init": meterwatch(home, "init", root),
        "check": meterwatch(root, "check", readings),
        "ingest": meterwatch(root, "ingest", home / "fleet"),
    }
    for name in catalog.DETECTORS:
        costs[f"train {name}"] = meterwatch(root, "train", "--detector", name)
        costs[f"review {name}"] = meterwatch(root, "review", name)
        costs[f"promote {name}"] = meterwatch(
            root, "promote", name, "--reason", "timing", "--force"
        )
        costs[f"score {name}"] = meterwatch(root, "score", "--detector", name, "--out", "a.csv")
    costs["score, all detectors and the balance"] = meterwatch(root, "score", "--out", "a.csv")
    costs["score to a page"] = meterwatch(root, "score", "--out", "a.html")
    costs["monitor"] = meterwatch(root, "monitor")
    costs["status"] = meterwatch(root, "status")
    return costs


def files(folder: Path, arguments: argparse.Namespace) -> None:
    """`score FILE`, with nothing stored or cached, beside a hand-written script."""
    root, trees, out = nightly.champion(folder), folder / "trees.txt", folder / "leads.csv"
    peer_script.train(str(nightly.simulated(folder, 1000, WEEKS)), str(trees))
    ours, script = {}, {}
    for count in (100, 10_000):
        file, name = nightly.simulated(folder, count, WEEKS), f"{count:,} meters"
        command = [sys.executable, "-m", "benchmarks.peer_script", file, trees, out]
        ours[name] = _best(root, "meterwatch", "score", file, "--out", out)
        script[name] = _best(nightly.REPOSITORY, *command)
    _table(["`score FILE`", "Meterwatch", "the script"], ours, script)


def homes(folder: Path, arguments: argparse.Namespace) -> None:
    """The main job on the 102 real homes, and the demo."""
    files = [
        Path(arguments.data, "homes", f"{name}.parquet").resolve() for name in ("london", "nsw")
    ]
    costs = {
        "--help": _best(folder, "meterwatch", "--help"),
        "init": meterwatch(folder, "init"),
        "ingest": meterwatch(folder, "ingest", *files),
        "train": meterwatch(folder, "train"),
        "train again": meterwatch(folder, "train"),
        "promote": meterwatch(folder, "promote", "interval", "--reason", "first model"),
        "score": _best(folder, "meterwatch", "score", "--out", "leads.csv"),
        "demo": meterwatch(folder, "demo"),
    }
    _table(["command", "cost"], costs)


def peers(folder: Path, arguments: argparse.Namespace) -> None:
    """The endpoint, the features, ingest and the networks, each beside its own peer."""
    for name in ("endpoint", "features", "ingest", "network_speed"):
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)


def _best(folder: Path, *command: object) -> Cost:
    return min((timed(folder, *command) for _ in range(2)), key=lambda cost: cost.seconds)


def _table(header: list[str], *columns: dict[str, Cost]) -> None:
    rows = [[name, *(str(column[name]) for column in columns)] for name in columns[0]]
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(row)} |", flush=True)


PARTS = {part.__name__: part for part in (homes, commands, files, peers)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--data", default=os.environ.get("METERWATCH_DATA"))
    parser.add_argument("--meters", type=int, default=300, help="the smaller size in `commands`")
    parsed = parser.parse_args()
    for chosen in parsed.parts or [name for name in PARTS if parsed.data or name != "homes"]:
        print(f"\n{PARTS[chosen].__doc__}\n", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[chosen](Path(scratch), parsed)
