"""Which versions are promoted, and their folders, without the seconds that MLflow takes to load."""

from pathlib import Path

from meterwatch.core.files import hash_of, read_json, write_json
from meterwatch.core.progress import say
from meterwatch.detectors import catalog
from meterwatch.errors import MeterwatchError
from meterwatch.registry.address import registry_key, shared_uri
from meterwatch.registry.aliases import CHAMPION, Version
from meterwatch.settings.workspace import Workspace
from meterwatch.trained import DamagedModelError, TrainedModel

Named = dict[str, dict[str, Version]]
"""By detector and alias. A detector that has no registered model is left out."""


def named(workspace: Workspace) -> Named:
    """The embedded registry is asked only if it has changed."""
    if not shared_uri() and not workspace.registry.exists():
        return {}
    path, stamp = _last_answer(workspace), _stamp(workspace)
    if stamp and path.exists() and read_json(path)["stamp"] == stamp:
        return _last_named(workspace)

    from meterwatch.registry.versions import open_registry

    with open_registry(workspace) as registry:
        entries = {name: registry.entry(name) for name in catalog.DETECTORS}
    found = {name: entry.aliases for name, entry in entries.items() if entry.name}
    if stamp or not path.exists() or found != _last_named(workspace):
        write_json(path, {"stamp": stamp, "named": found})
    return found


def aliases(workspace: Workspace) -> dict[str, dict[str, int]]:
    """Every detector's aliases, as version numbers."""
    found = named(workspace)
    return {
        name: {alias: version.number for alias, version in found.get(name, {}).items()}
        for name in catalog.DETECTORS
    }


def load_champions(workspace: Workspace) -> dict[str, TrainedModel]:
    try:
        known = named(workspace)
    except MeterwatchError as error:
        if not _last_answer(workspace).exists():
            raise
        say(f"{error} Using the champions that it last named.")
        known = _last_named(workspace)
    return {
        name: load_version(workspace, name, versions[CHAMPION])
        for name, versions in known.items()
        if CHAMPION in versions
    }


def load_version(workspace: Workspace, detector: str, version: Version) -> TrainedModel:
    """From the workspace's copy, which is fetched again if it is missing or damaged."""
    try:
        return TrainedModel.load(folder_of(workspace, version), version.number)
    except DamagedModelError:
        return TrainedModel.load(fetch(workspace, detector, version), version.number)


def folder_of(workspace: Workspace, version: Version) -> Path:
    return workspace.models / version.key


def version_of(trained: TrainedModel) -> Version:
    """Of a model that `load_version` gave."""
    return Version(trained.version or 0, trained.folder.name)


def fetch(workspace: Workspace, detector: str, version: Version) -> Path:
    from meterwatch.registry.versions import open_registry

    with workspace.lock("a model's download", "models"), open_registry(workspace) as registry:
        registry.download(detector, version, folder_of(workspace, version))
    return folder_of(workspace, version)


def _last_answer(workspace: Workspace) -> Path:
    return workspace.models / f"{registry_key()}.json"


def _last_named(workspace: Workspace) -> Named:
    return {
        name: {alias: Version(*version) for alias, version in each.items()}
        for name, each in read_json(_last_answer(workspace))["named"].items()
    }


def _stamp(workspace: Workspace) -> str | None:
    """Changes with each write. Opening the file to look would drop this process's SQLite locks."""
    if shared_uri():
        return None
    status = workspace.registry.stat()
    return hash_of(str(workspace.root), status.st_mtime_ns, status.st_size)
