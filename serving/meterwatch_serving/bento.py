"""A bento: the service with today's champions pinned inside, which needs no workspace."""

import re
import shutil
import sys
from importlib.metadata import EntryPoint, version
from pathlib import Path
from typing import Any

import yaml
from packaging.requirements import Requirement

import meterwatch
import meterwatch_serving
from meterwatch.core import plugins
from meterwatch.core.files import write_json, write_text
from meterwatch.detectors import catalog
from meterwatch.errors import MeterwatchError
from meterwatch.registry import champions
from meterwatch.scoring.scorer import Scorer
from meterwatch.settings.workspace import Workspace
from meterwatch_serving.source import PINNED, PINS

PACKAGES = (
    *("fastapi", "filelock", "holidays", "numba", "numpy", "onnxruntime"),
    *("polars", "psutil", "pyarrow", "pydantic", "pyyaml", "rich", "scipy"),
    *("sqlalchemy", "tzdata"),
)
"""What scoring imports. BentoML adds itself, and the training tools stay out of the image."""
# Other sections may hold addresses and secrets, and change no verdict.
_SETTINGS: dict[str, Any] = {
    **dict.fromkeys(["timezone", "exempt_categories", "event_codes", "leads"], True),
    "serving": {"max_concurrency"},
    "reading": {"max_kw"},
}
# `docker run -p` cannot reach a container's loopback.
_IMAGE_ENVIRONMENT = {"BENTOML_HOST": "0.0.0.0", **meterwatch.USAGE_REPORTING_OFF}
_SKIPPED = shutil.ignore_patterns("__pycache__")


def write_project(workspace: Workspace, folder: Path) -> dict[str, int | None]:
    """Fill an empty folder for `bentoml build`, and give the versions that it pins."""
    models = champions.load_champions(workspace)
    Scorer(models, workspace.settings).select_detector(None)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise MeterwatchError(f"{folder} is not an empty folder. Name a new one.")

    # The code goes in too, so that the models meet the very features they were checked with.
    for package in (meterwatch, meterwatch_serving):
        shutil.copytree(package.__path__[0], folder / package.__name__, ignore=_SKIPPED)
    pinned = folder / meterwatch_serving.__name__ / PINNED
    for detector, trained in models.items():
        shutil.copytree(trained.folder, pinned / detector)
    added = (catalog.added_models(name).get(each.card.model) for name, each in models.items())
    needed = {name for entry in filter(None, added) for name in _copy_plugin(entry, folder)}
    versions = {detector: trained.version for detector, trained in models.items()}
    settings = workspace.settings.model_dump(mode="json", include=_SETTINGS)
    write_json(pinned / PINS, {"versions": versions, "settings": settings})

    bentofile = {
        "service": "meterwatch_serving.service:Endpoint",
        "labels": {f"{detector}_version": str(each) for detector, each in versions.items()},
        "python": {
            "packages": [f"{name}=={version(name)}" for name in sorted({*PACKAGES, *needed})],
            "lock_packages": False,  # locking would call a package index
        },
        "docker": {"python_version": f"{sys.version_info.major}.{sys.version_info.minor}"},
        "envs": [{"name": name, "value": value} for name, value in _IMAGE_ENVIRONMENT.items()],
    }
    write_text(folder / "bentofile.yaml", yaml.safe_dump(bentofile, sort_keys=False))
    return versions


def _copy_plugin(entry: EntryPoint, folder: Path) -> list[str]:
    """Its code and entry points, as no index need have its package. Gives what it depends on."""
    source, package = plugins.source(entry), plugins.distribution(entry)
    if source.is_dir():
        shutil.copytree(source, folder / source.name, ignore=_SKIPPED, dirs_exist_ok=True)
    else:
        shutil.copy(source, folder)
    info = folder / f"{re.sub(r'[-.]', '_', package.name)}-{package.version}.dist-info"
    for name in ("METADATA", "entry_points.txt"):
        write_text(info / name, package.read_text(name) or "")
    needs = map(Requirement, package.requires or [])
    wanted = (each for each in needs if not each.marker or each.marker.evaluate({"extra": ""}))
    return [each.name for each in wanted if each.name.lower() != "meterwatch"]
