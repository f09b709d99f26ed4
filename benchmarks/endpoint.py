"""The endpoint's speed on simulated meters, beside a parse-only service and MLflow's server."""

import argparse
import json
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.endpoint_rig import WORKSPACE_HELP, Caller, as_meters, body, scratch_workspace
from meterwatch.core import processes
from meterwatch.data.frames import readings_to_frame
from meterwatch.data.readings import Readings
from meterwatch.registry import champions
from meterwatch.registry.connection import tracking_uri
from meterwatch.settings.workspace import Workspace
from meterwatch.simulate import simulate_fleet
from meterwatch.store import Store
from meterwatch_serving.launch import running_endpoint, wait_until_live

SCORE = "/v1/score"
CALLERS = 2
ROUND = 50


@contextmanager
def peer(command: list[str], **env: str) -> Iterator[str]:
    port = processes.free_port()
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with processes.child(command, env, subprocess.DEVNULL, Path(__file__).parents[1]) as process:  # type: ignore[arg-type]
        wait_until_live(url := f"http://127.0.0.1:{port}", process)
        yield url


def timed(url: str, path: str, bodies: Sequence[bytes], media_type: str) -> list[float]:
    seconds = []
    with closing(Caller(url)) as caller:
        for content in bodies:
            started = time.perf_counter()
            status, reply = caller.call(path, content, media_type)
            seconds.append(time.perf_counter() - started)
            if status != 200:
                raise SystemExit(f"{url}{path} answered {status}: {reply[:300]!r}")
    return seconds


def median_ms(urls: Sequence[str], bodies: Sequence[bytes], rounds: int) -> list[float]:
    """The services take turns, so that a busy machine slows both. The first round warms them."""
    seconds: list[list[float]] = [[] for _ in urls]
    supply = cycle(bodies)
    for _ in range(rounds + 1):
        turn = list(islice(supply, ROUND))
        for url, so_far in zip(urls, seconds, strict=True):
            so_far += timed(url, SCORE, turn, "application/json")
    return [1000 * float(np.median(each[ROUND:])) for each in seconds]


def requests_per_second(url: str, path: str, content: bytes, media_type: str, each: int) -> float:
    timed(url, path, [content], media_type)
    started = time.perf_counter()
    with ThreadPoolExecutor(CALLERS) as pool:
        list(pool.map(lambda _: timed(url, path, [content] * each, media_type), range(CALLERS)))
    return CALLERS * each / (time.perf_counter() - started)


def print_latency(workspace: Workspace, url: str, strangers: Readings, rounds: int) -> None:
    stored = next(Store(workspace.store).partitions())
    new, known = as_meters(strangers), as_meters(stored, last_days=84)[:ROUND]
    detectors = [name for name, each in champions.aliases(workspace).items() if "champion" in each]
    cases = [("interval", "new", new), *((name, "stored", known) for name in detectors)]
    cases += [(None, "new", new), (None, "stored", known)]
    command = ["bentoml", "serve", "benchmarks.endpoint_peer:ParseOnly"]
    print("| one meter's 12 weeks | meter | median ms | parse-only ms | times as long |")
    print("|---|---|---|---|---|")
    with peer(command, BENTOML_HOME=str(workspace.root.parent / "bentoml")) as bare:
        for detector, kind, meters in cases:
            bodies = [body([meter], detector=detector) for meter in meters]
            ours, theirs = median_ms([url, bare], bodies, rounds)
            name = detector or "all champions"
            print(f"| {name} | {kind} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.1f} |")


def print_throughput(workspace: Workspace, url: str, strangers: Readings, rounds: int) -> None:
    command = ["mlflow", "models", "serve", "-m", "models:/interval@champion"]
    command += ["--env-manager", "local", "--workers", "1"]
    print("\n| meters a request | meters/s | MLflow, JSON | MLflow, CSV | times its better |")
    print("|---|---|---|---|---|")
    with peer(command, MLFLOW_TRACKING_URI=tracking_uri(workspace)) as mlflow:
        for count in (10, 100):
            readings = strangers.select(np.arange(count))
            content = body(as_meters(readings), detector="interval")
            ours = count * requests_per_second(url, SCORE, content, "application/json", 3 * rounds)
            theirs = [
                count * requests_per_second(mlflow, "/invocations", *form, max(rounds // 3, 1))
                for form in long_forms(readings)
            ]
            rates = " | ".join(f"{rate:,.0f}" for rate in (ours, *theirs))
            print(f"| {count} | {rates} | {ours / max(theirs):.1f} |")


def long_forms(readings: Readings) -> list[tuple[bytes, str]]:
    stamps = pl.col("timestamp").dt.strftime("%Y-%m-%dT%H:%M:%S")
    frame = readings_to_frame(readings).with_columns(stamps)
    split = {"dataframe_split": {"columns": frame.columns, "data": frame.rows()}}
    return [
        (json.dumps(split).encode(), "application/json"),
        (frame.write_csv().encode(), "text/csv"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspace", type=Path, help=WORKSPACE_HELP)
    parser.add_argument("--rounds", type=int, default=6)
    options = parser.parse_args()
    strangers = simulate_fleet(100, 12, seed=1, prefix="NEW", thieves=0.02).readings
    with scratch_workspace(options.workspace) as workspace, running_endpoint(workspace) as url:
        print_latency(workspace, url, strangers, options.rounds)
        print_throughput(workspace, url, strangers, options.rounds)


if __name__ == "__main__":
    main()
