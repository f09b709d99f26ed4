"""A finished training run in MLflow: a run per model, a child run per trial, and a version."""

import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

import meterwatch
from meterwatch.registry.aliases import Version
from meterwatch.registry.connection import experiment_id
from meterwatch.registry.names import new_model
from meterwatch.registry.versions import Registry
from meterwatch.settings.workspace import Workspace
from meterwatch.trained import TrainedModel
from meterwatch.training.plots import plots
from meterwatch.training.report import ModelReport, Report

SIGNATURE = ModelSignature(
    Schema(
        [
            ColSpec("string", "meter_id"),
            ColSpec("datetime", "timestamp"),
            ColSpec("double", "kwh"),
            ColSpec("boolean", "estimated", required=False),
        ]
    ),
    Schema(
        [
            ColSpec("string", "meter_id"),
            ColSpec("string", "status"),
            ColSpec("double", "probability", required=False),
            ColSpec("string", "attack", required=False),
            ColSpec("datetime", "onset", required=False),
            ColSpec("double", "lost_kwh", required=False),
            ColSpec("string", "reasons", required=False),
            ColSpec("datetime", "scored_through", required=False),
        ]
    ),
)
MADE_UP_READINGS = pd.DataFrame(
    {
        "meter_id": "made-up",
        "timestamp": pd.date_range("2026-01-05", periods=4, freq="30min"),
        "kwh": [0.12, 0.15, 0.11, 0.32],
    }
)


@dataclass(frozen=True)
class RunLog:
    registry: Registry
    lineage: Mapping[str, str]

    @property
    def client(self) -> MlflowClient:
        return self.registry.client

    @property
    def workspace(self) -> Workspace:
        return self.registry.workspace

    def register(self, trained: TrainedModel, report: Report) -> Version:
        """Log every contender, and make the best one a new version of its detector."""
        experiment, detector = experiment_id(self.client, self.workspace), trained.card.detector
        runs = [self._log_model(experiment, trained, each) for each in report.contenders]
        logged = self.client.create_logged_model(experiment, detector, source_run_id=runs[0])
        with tempfile.TemporaryDirectory(dir=self.workspace.scratch) as scratch:
            self._save_pyfunc(trained, Path(scratch, "pyfunc"))
            self.client.log_model_artifacts(logged.model_id, f"{scratch}/pyfunc")
        self.client.finalize_logged_model(logged.model_id, "READY")
        name = self.registry.name(detector) or new_model(self.client, self.workspace, detector)
        tags = {**self.lineage, "model": trained.card.model, "labels": trained.card.source}
        version = self.client.create_model_version(
            name, logged.artifact_location, runs[0], tags, model_id=logged.model_id
        )
        return self.registry.version(detector, int(version.version))

    def _log_model(self, experiment: str, trained: TrainedModel, contender: ModelReport) -> str:
        name = f"{trained.card.detector}/{contender.model}"
        tags = {**self.lineage, "model": contender.model, "labels": contender.source}
        start = _milliseconds(contender.started)
        run = self.client.create_run(experiment, start, tags, name).info.run_id
        for trial in contender.trials:
            child = self.client.create_run(
                experiment,
                _milliseconds(trial.started),
                {"mlflow.parentRunId": run},
                f"trial {trial.number}",
            ).info.run_id
            figures = {"validation_pr_auc": trial.validation_pr_auc, "seconds": trial.seconds}
            self._log(child, trial.params, figures, trial.validation_losses)
            self.client.set_tag(child, "pruned", trial.validation_pr_auc is None)
            self.client.set_terminated(child, end_time=_milliseconds(trial.started + trial.seconds))

        figures = {"validation_pr_auc": contender.validation_pr_auc}
        figures |= {f"meters_{side}": count for side, count in contender.meters.items()}
        for figure, (value, low, high) in contender.test.items():
            figures |= {
                figure: value,
                f"interval/{figure}_low": low,
                f"interval/{figure}_high": high,
            }
        self._log(run, contender.params | _flat(trained.card.settings), figures, {})
        for title, plot in plots(contender).items():
            self.client.log_figure(run, plot, f"plots/{title}.png")
        self.client.set_terminated(
            run, end_time=_milliseconds(contender.started + contender.seconds)
        )
        return str(run)

    def _log(
        self,
        run: str,
        params: Mapping[str, Any],
        figures: Mapping[str, float | None],
        losses: Mapping[int, float],
    ) -> None:
        now = _milliseconds(time.time())
        metrics = [Metric(k, v, now, 0) for k, v in figures.items() if v is not None]
        metrics += [Metric("validation_loss", loss, now, step) for step, loss in losses.items()]
        self.client.log_batch(run, metrics, [Param(k, str(v)) for k, v in params.items()])

    def _save_pyfunc(self, trained: TrainedModel, path: Path) -> None:
        scoring = {"timezone", "reading", "leads"}
        mlflow.pyfunc.save_model(
            str(path),
            python_model=str(Path(__file__).with_name("pyfunc.py")),
            artifacts={"model": str(trained.folder)},
            model_config=self.workspace.settings.model_dump(mode="json", include=scoring),
            signature=SIGNATURE,
            input_example=MADE_UP_READINGS,
            pip_requirements=[
                f"meterwatch=={meterwatch.__version__}",
                *([trained.card.plugin.requirement] if trained.card.plugin else []),
            ],
        )


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def _flat(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= _flat(value, f"{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
