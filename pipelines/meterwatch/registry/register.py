"""Entering what the `model` stage left into the registry, as the challenger."""

from dataclasses import dataclass

import meterwatch
from meterwatch.registry import log
from meterwatch.registry.aliases import CHALLENGER, CHAMPION
from meterwatch.registry.champions import load_version
from meterwatch.registry.names import OWNER
from meterwatch.registry.runs import RunLog
from meterwatch.registry.versions import open_registry
from meterwatch.settings.workspace import Workspace
from meterwatch.store import dvc
from meterwatch.trained import TrainedModel, folder_hash
from meterwatch.training.report import Report


@dataclass(frozen=True)
class Training:
    """How one detector's training ended."""

    detector: str
    report: Report
    version: int | None = None
    is_new: bool = False
    is_champion: bool = False
    is_rejected: bool = False
    """The same model was rejected before, and so is not made the challenger again."""
    run_page: str | None = None
    """In MLflow."""
    verdict: str | None = None
    """The gate's, if this training reviewed it."""

    @property
    def is_challenger(self) -> bool:
        return bool(self.version) and not (self.is_champion or self.is_rejected)


def register(workspace: Workspace, detector: str, commit: str) -> Training:
    """Safe to repeat: DVC may restore an old folder, which then keeps its old version."""
    folder = workspace.build / detector / "model"
    report = Report.model_validate_json(folder.with_name("report.json").read_bytes())
    if report.obstacle:
        return Training(detector, report)
    trained = TrainedModel.load(folder)
    lineage = {
        "folder_hash": folder_hash(folder),
        "data_dvc_md5": dvc.data_hash(workspace.root),
        OWNER: workspace.id,
        "workspace_commit": commit,
        "code_hash": trained.card.code,
        "meterwatch_version": meterwatch.__version__,
    }
    with open_registry(workspace) as registry:
        known = registry.find(detector, lineage["folder_hash"])
        version = known or RunLog(registry, lineage).register(trained, report)
        with workspace.lock("`meterwatch train`", "registry"):
            against = log.turned_down(log.read(workspace, detector), version)
            is_rejected = against is not None and against.action == "rejected"
            aliases = registry.entry(detector).aliases
            if not is_rejected and version not in (aliases.get(CHAMPION), aliases.get(CHALLENGER)):
                registry.set_alias(detector, CHALLENGER, version.number)
        page = registry.run_page(detector, version.number)
    load_version(workspace, detector, version)
    is_champion = version == aliases.get(CHAMPION)
    return Training(detector, report, version.number, not known, is_champion, is_rejected, page)
