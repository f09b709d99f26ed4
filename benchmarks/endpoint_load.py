"""The endpoint under load, on loopback: champion swaps, large requests, a soak and an overload."""

import argparse
import http.client
import json
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil

from benchmarks import endpoint_rig as rig
from meterwatch.registry import champions
from meterwatch.settings.workspace import Workspace
from meterwatch.simulate import simulate_fleet
from meterwatch_serving import limits
from meterwatch_serving.launch import running_endpoint

SCORE = "/v1/score"
CALLERS = 4
SWAP_SECONDS = 10
MAX_GROWTH_MB = 20
LARGE_BYTES = 12_000_000
SMALL_MS = 100


@dataclass(frozen=True)
class Call:
    content: bytes | None
    expected: int = 200
    path: str = SCORE
    media_type: str = "application/json"


def bad_calls(good: bytes) -> list[Call]:
    meter = json.loads(good)["meters"][0]
    return [
        Call(good[: len(good) // 2], 400),
        Call(b"[" * 100_000, 400),
        Call(b"\xff\xfe", 400),
        Call(rig.body([meter | {"kwh": [float("nan")]}]), 400),
        Call(rig.body([meter | {"kwh": ["1"] * 1000}]), 400),
        Call(rig.body([meter | {"start": "yesterday"}]), 400),
        Call(rig.body([meter | {"kwh": []}] * (limits.MAX_METERS + 1)), 400),
        Call(b" " * (limits.MAX_BODY_BYTES + 1), 413),
        Call(good, 415, media_type="multipart/form-data"),
        Call(None, 404, "/nowhere"),
        Call(None, 400, "/v1/leads?limit=-1"),
    ]


@contextmanager
def load(url: str, calls: Sequence[Call], rate: float) -> Iterator[Counter[tuple[int, int]]]:
    """Make these calls for the length of the block, and count (expected, actual) statuses."""
    tally: Counter[tuple[int, int]] = Counter()
    done, lock, supply = threading.Event(), threading.Lock(), cycle(calls)

    def keep_calling() -> None:
        while not done.wait(CALLERS / rate):
            with lock:
                call = next(supply)
            status = status_of(url, call)
            with lock:
                tally[call.expected, status] += 1

    with ThreadPoolExecutor(CALLERS) as pool:
        callers = [pool.submit(keep_calling) for _ in range(CALLERS)]
        try:
            yield tally
        finally:
            done.set()
            for caller in callers:
                caller.result()


def status_of(url: str, call: Call) -> int:
    """0 if no answer came."""
    try:
        with closing(rig.Caller(url)) as caller:
            return caller.call(call.path, call.content, call.media_type)[0]
    except OSError, http.client.HTTPException:
        return 0


def wrong(tally: Counter[tuple[int, int]]) -> int:
    return sum(count for (expected, actual), count in tally.items() if expected != actual)


def swap(workspace: Workspace, url: str, version: int, probe: bytes) -> float:
    """Seconds from moving the alias until that version answers."""
    rig.move_champion(workspace, "interval", version)
    started = time.monotonic()
    with closing(rig.Caller(url)) as caller:
        while json.loads(caller.call(SCORE, probe)[1])["results"][0]["model_version"] != version:
            if time.monotonic() - started > 6 * SWAP_SECONDS:
                break
            time.sleep(0.1)
    return time.monotonic() - started


def check_swaps(workspace: Workspace, url: str, good: list[Call], count: int, rate: float) -> bool:
    first = champions.aliases(workspace)["interval"]["champion"]
    versions = cycle([rig.copy_champion(workspace, "interval"), first])
    probe = rig.body(json.loads(good[0].content or b"")["meters"], detector="interval")
    with load(url, good, rate) as tally:
        slowest = max(swap(workspace, url, next(versions), probe) for _ in range(count))
    return report(
        f"{count} swaps",
        f"{wrong(tally)} of {tally.total():,} requests failed; slowest swap {slowest:.1f} s",
        not wrong(tally) and slowest <= SWAP_SECONDS,
    )


def check_small_beside_large(url: str, good: list[Call], seconds: float) -> bool:
    """Four callers send large requests without a pause, and a fifth sends one meter at a time."""
    meters = [json.loads(call.content or b"")["meters"][0] for call in good]
    count = round(LARGE_BYTES * len(meters) / len(rig.body(meters)))
    many = [each | {"meter_id": f"BIG-{at}"} for at, each in zip(range(count), cycle(meters))]
    large, waits, statuses = Call(rig.body(many)), [], set()
    with load(url, [large], rate=1000) as tally, closing(rig.Caller(url)) as caller:
        deadline, supply = time.monotonic() + seconds, cycle(good)
        while time.monotonic() < deadline:
            time.sleep(0.05)
            started = time.perf_counter()
            statuses.add(caller.call(SCORE, next(supply).content)[0])
            waits.append(1000 * (time.perf_counter() - started))
    median, high = np.percentile(waits, [50, 99])
    return report(
        f"one meter, beside {CALLERS} requests of {len(large.content or b'') / 1e6:.0f} MB",
        f"median {median:.0f} ms, 99th percentile {high:.0f} ms, slowest {max(waits):.0f} ms in "
        f"{len(waits):,} requests; {tally.total()} large ones, of which {wrong(tally)} failed",
        high <= SMALL_MS and statuses == {200} and not wrong(tally),
    )


def check_soak(url: str, good: list[Call], seconds: float, rate: float) -> bool:
    calls = [*good, *bad_calls(good[0].content or b"") * 3, Call(None, path="/v1/leads")]
    memory = []
    with load(url, np.random.default_rng(0).permutation(np.array(calls)).tolist(), rate) as tally:
        for _ in range(100):
            time.sleep(seconds / 100)
            memory.append(
                sum(each.memory_info().rss for each in psutil.Process().children(True)) / 1e6
            )
    early, late = np.median(memory[20:40]), np.median(memory[80:])
    errors = sum(count for (_, status), count in tally.items() if status >= 500)
    return report(
        f"{seconds:g} s soak",
        f"{tally.total():,} requests, {errors} with 5xx, {wrong(tally)} with an unexpected status; "
        f"memory {early:.0f} MB in the second fifth, {late:.0f} MB in the last",
        not wrong(tally) and late - early < MAX_GROWTH_MB,
    )


def check_overload(url: str, call: Call, callers: int) -> bool:
    with ThreadPoolExecutor(callers) as pool:
        statuses = Counter(pool.map(status_of, [url] * callers, [call] * callers))
    after = status_of(url, call)
    return report(
        f"{callers} callers at once",
        f"{statuses[200]} answered, {statuses[429]} refused with 429; the next got {after}",
        statuses.keys() == {200, 429} and after == 200,
    )


def report(check: str, outcome: str, passed: bool) -> bool:
    print(f"| {check} | {outcome} | {'yes' if passed else 'NO'} |", flush=True)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspace", type=Path, help=rig.WORKSPACE_HELP)
    parser.add_argument("--swaps", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=600, help="of the soak")
    parser.add_argument("--rate", type=float, default=100, help="requests a second, at most")
    options = parser.parse_args()
    meters = rig.as_meters(simulate_fleet(100, 12, seed=1, prefix="NEW", thieves=0.02).readings)
    good = [Call(rig.body([meter])) for meter in meters]
    print("| check | outcome | passed |\n|---|---|---|")
    with rig.scratch_workspace(options.workspace) as workspace, running_endpoint(workspace) as url:
        callers = 4 * workspace.settings.serving.max_concurrency
        passed = [
            check_swaps(workspace, url, good, options.swaps, options.rate),
            check_small_beside_large(url, good, min(options.seconds, 30)),
            check_soak(url, good, options.seconds, options.rate),
            check_overload(url, Call(rig.body(meters[:10])), callers),
        ]
    raise SystemExit(not all(passed))


if __name__ == "__main__":
    main()
