"""Build a trained workspace once, and share it between pytest processes and make targets."""

import datetime as dt
import importlib.metadata
import shutil
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from meterwatch.core.files import file_hash, hash_of
from meterwatch.settings.workspace import Workspace

REPOSITORY = Path(__file__).parents[1]
INPUT_PATTERNS = (
    "pipelines/**/*",
    "flows/**/*",
    "serving/**/*",
    "tests/*.py",
    "dvc.yaml",
    "params.yaml",
)


def compute_cache_key(repository):
    """Hash the inputs of a trained workspace: files in `repository`, packages, and the date.

    The date limits the age of the workspace, whose records hold their creation times.
    """
    file_hashes = {
        str(path.relative_to(repository)): file_hash(path)
        for pattern in INPUT_PATTERNS
        for path in repository.glob(pattern)
        if path.is_file() and "__pycache__" not in path.parts
    }
    packages = {f"{dist.name}=={dist.version}" for dist in importlib.metadata.distributions()}
    return hash_of(file_hashes, sorted(packages), sys.version, dt.date.today())


def copy_cached_workspace(cache_directory, build_workspace, destination, repository=REPOSITORY):
    """Copy the workspace cached in `cache_directory` to `destination`, and open the copy.

    If no entry has the current key, `build_workspace(root)` creates one, which replaces all
    others. Concurrent callers wait for it. An interrupted build leaves no entry.
    """
    entries = cache_directory / "entries"
    entry = entries / compute_cache_key(repository)
    with FileLock(cache_directory / "lock"):
        if not entry.exists():
            shutil.rmtree(entries, ignore_errors=True)
            with tempfile.TemporaryDirectory() as build_directory:
                root = Path(build_directory, "workspace")
                build_workspace(root)
                shutil.copytree(root, entries / "partial", symlinks=True).rename(entry)
        return Workspace.open(shutil.copytree(entry, destination, symlinks=True))
