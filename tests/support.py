"""What tests in several folders need."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import yaml

from meterwatch.core import processes
from meterwatch.operations.ingest import ingest_files
from meterwatch.settings.workspace import Workspace
from meterwatch.store import batches
from meterwatch.store.staging import staging

METERS, WEEKS = 150, 16
COMMAND = str(Path(sys.executable).with_name("meterwatch"))


def copy_of(workspace, folder):
    return Workspace.open(shutil.copytree(workspace.root, folder, symlinks=True))


def take_in(workspace, paths, options=None):
    """What `ingest` does to the store, without its flow, git and DVC."""
    with staging(workspace, paths) as staged:
        admissions = ingest_files(workspace, staged.result(), options)
    batches.refresh(workspace)
    return admissions


def change_settings(root, **sections):
    path = Path(root, "params.yaml")
    params = yaml.safe_load(path.read_text())
    for name, values in sections.items():
        params[name] = params[name] | values
    path.write_text(yaml.safe_dump(params))


def run(folder, *words, fails=False, program=COMMAND, **environment):
    """Run a command as a user would. Whatever happens, it must show no traceback."""
    done = subprocess.run(
        [program, *map(str, words)],
        cwd=folder,
        env=processes.environment(**environment),
        capture_output=True,
        text=True,
        timeout=1800,  # the demo takes minutes, and shares the cores with another target
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert bool(done.returncode) == fails, done.stdout + done.stderr
    return done


def start(folder, *words, **environment):
    return subprocess.Popen(
        [COMMAND, *map(str, words)],
        cwd=folder,
        env=processes.environment(**environment),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return outcome


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
