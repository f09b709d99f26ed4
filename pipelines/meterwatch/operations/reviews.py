"""Reviewing a registered version, and keeping the verdict and the page with it."""

from dataclasses import dataclass, replace
from pathlib import Path

from meterwatch.core.files import hash_of
from meterwatch.core.progress import say
from meterwatch.errors import MeterwatchError
from meterwatch.evaluation import shadow
from meterwatch.evaluation.review import Review, review
from meterwatch.pages.reports import save_report
from meterwatch.pages.review import build_review_report
from meterwatch.registry.aliases import CHALLENGER, CHAMPION, Version
from meterwatch.registry.champions import load_version
from meterwatch.registry.versions import Registry
from meterwatch.settings.workspace import Workspace
from meterwatch.state.inspections import load_fleet, read_inspections
from meterwatch.store import Store
from meterwatch.trained import TrainedModel

_LINEAGE = ("model", "labels", "data_dvc_md5", "workspace_commit", "code_hash")


@dataclass(frozen=True)
class Reviewed:
    detector: str
    version: int
    champion: int | None
    review: Review
    page: Path
    promoted: bool = False


def review_version(
    registry: Registry, detector: str, version: Version, champion: Version | None
) -> Reviewed:
    workspace = registry.workspace
    basis, lineage = _basis(workspace, champion), {}
    for role, each in {CHALLENGER: version, CHAMPION: champion}.items():
        if each is not None:
            tags = registry.tags(detector, each.number)
            lineage[role] = {key: tags[key] for key in _LINEAGE if key in tags}
    models = load_version(workspace, detector, version), _usable(workspace, detector, champion)
    result = review(load_fleet(workspace), *models, workspace.settings, lineage)
    result = replace(result, shadow=shadow.results(workspace, detector, version, champion))
    page = save_report(workspace, build_review_report(result))
    registry.attach_review(detector, version.number, page, result.verdict)
    record = {"review_verdict": result.verdict, "review_basis": basis}
    registry.tag(detector, version.number, record)
    return Reviewed(detector, version.number, champion.number if champion else None, result, page)


def standing_verdict(
    registry: Registry, detector: str, version: Version, champion: Version | None
) -> str | None:
    """A verdict holds as long as the champion, the data and the gate's settings do."""
    tags = registry.tags(detector, version.number)
    holds = tags.get("review_basis") == _basis(registry.workspace, champion)
    return tags["review_verdict"] if holds else None


def _basis(workspace: Workspace, champion: Version | None) -> str:
    gate = workspace.settings.model_dump(include={"review", "leads"})
    inspections = read_inspections(workspace).rows()
    return hash_of(champion, Store(workspace.store).fingerprint, inspections, gate)


def _usable(workspace: Workspace, detector: str, version: Version | None) -> TrainedModel | None:
    """A champion that no longer loads must not stand in the way of its successor."""
    try:
        return None if version is None else load_version(workspace, detector, version)
    except MeterwatchError as error:
        say(f"Reviewing without the champion. {error}")
        return None
