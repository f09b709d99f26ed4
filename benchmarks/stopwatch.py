"""Timing a whole process, with the memory of all its children."""

import contextlib
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from meterwatch.core import processes


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.1f} GB"


def timed(folder: Path, *command: object) -> Cost:
    """Memory is the peak, sampled ten times a second, of the family's resident sizes added up."""
    peak, began = 0, time.perf_counter()
    with tempfile.TemporaryFile("w+") as said:
        words, environment = list(map(str, command)), processes.environment()
        process = psutil.Popen(words, cwd=folder, env=environment, stdout=said, stderr=said)
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                status = process.wait(0.1)
                break
            with contextlib.suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
        if status:
            said.seek(0)
            sys.exit(f"{' '.join(words)} failed:\n{said.read()}")
    return Cost(time.perf_counter() - began, peak / 1e9)


def meterwatch(folder: Path, *words: object) -> Cost:
    return timed(folder, "meterwatch", *words)
