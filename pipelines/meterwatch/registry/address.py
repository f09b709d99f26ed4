"""Which registry a workspace uses. This module does not import MLflow."""

import os
import sys

import psutil

from meterwatch.core.files import hash_of
from meterwatch.errors import without_passwords

VARIABLE = "MLFLOW_TRACKING_URI"

_given: dict[str, str] = {}
"""The variable as it last was before `mlflow.set_tracking_uri` overwrote it."""


def shared_uri() -> str:
    """The shared registry that the user's environment names, or "" for the workspace's own."""
    if not _set_through_mlflow():
        _given[VARIABLE] = os.environ.get(VARIABLE, "")
    uri = (_given or psutil.Process().environ()).get(VARIABLE, "")
    # Such a URI is for loading one workspace's models, and must not redirect another workspace.
    return "" if uri.endswith("/.meterwatch/mlflow.db") else uri


def registry_key() -> str:
    """Version numbers mean nothing outside their registry, so what holds any is kept by this."""
    return hash_of(without_passwords(uri)) if (uri := shared_uri()) else "embedded"


def _set_through_mlflow() -> bool:
    """Private API: MLflow's public functions don't tell its own setting from the environment's."""
    module = sys.modules.get("mlflow.tracking._tracking_service.utils")
    uri = getattr(module, "_tracking_uri", None)
    return uri is not None and uri == os.environ.get(VARIABLE)
