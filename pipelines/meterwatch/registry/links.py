"""Addresses in MLflow's pages."""

import re
from pathlib import Path

from meterwatch.core.files import write_text
from meterwatch.registry.address import shared_uri
from meterwatch.settings.workspace import Workspace

MLFLOW_PATH = "/mlflow"
"""Where the endpoint shows the pages of the workspace's own registry."""
TRAINING_VIEW = "?workflowType=machine_learning"
"""Without this, the pages open in their view for language models, which hides runs."""


def base_url(workspace: Workspace) -> str:
    """The shared server's, without its login, or else where `up` last showed the pages."""
    if (uri := shared_uri()).startswith("http"):
        return re.sub(r"//[^/]*@", "//", uri).rstrip("/") + "/"
    path = _remembered(workspace)
    return path.read_text() if path.exists() else f"http://127.0.0.1:3000{MLFLOW_PATH}/"


def remember_endpoint(workspace: Workspace, url: str) -> None:
    write_text(_remembered(workspace), f"{url}{MLFLOW_PATH}/")


def run(experiment_id: str, run_id: str, artifact: str | None = None) -> str:
    """Relative to the base URL, so that it holds wherever the pages are shown."""
    inside = f"/artifacts/{artifact}" if artifact else ""
    return f"#/experiments/{experiment_id}/runs/{run_id}{inside}{TRAINING_VIEW}"


def _remembered(workspace: Workspace) -> Path:
    return workspace.state / "mlflow-pages.url"
