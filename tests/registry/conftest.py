import shutil
from dataclasses import replace

import pytest

from meterwatch.registry.champions import load_champions
from meterwatch.registry.register import register
from meterwatch.training.report import Report


@pytest.fixture
def new_version(promoted_workspace):
    """Registers the trained interval model again as a challenger, in a folder that differs."""
    trained = load_champions(promoted_workspace)["interval"]
    report = Report.model_validate_json(
        (promoted_workspace.build / "interval/report.json").read_bytes()
    )
    for contender in report.contenders:
        contender.trials, contender.recall_curve = [], []

    def new_version(workspace, label, commit="none", shift=0.0):
        folder = workspace.build / "interval/model"
        shutil.rmtree(folder, ignore_errors=True)
        card = trained.card.model_copy(update={"code": label}, deep=True)
        card.calibration.intercept += shift
        replace(trained, card=card, folder=shutil.copytree(trained.folder, folder)).seal()
        folder.with_name("report.json").write_text(report.model_dump_json())
        workspace.scratch.mkdir(parents=True, exist_ok=True)
        return register(workspace, "interval", commit)

    return new_version
