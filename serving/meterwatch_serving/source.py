"""Where the service finds its models: in a workspace, or pinned inside a bento."""

import os
from pathlib import Path

from meterwatch.core.files import read_json
from meterwatch.operations.workspaces import open_workspace
from meterwatch.settings import Settings, parse_settings
from meterwatch.settings.workspace import Workspace
from meterwatch.trained import TrainedModel
from meterwatch_serving.limits import WORKSPACE_VARIABLE

WORKERS_VARIABLE = "METERWATCH_WORKERS"
PINNED = "pinned"
PINS = "pins.json"

_pinned = Path(__file__).parent / PINNED  # exists only in a bento's copy of this package


def workspace() -> Workspace | None:
    return None if _pinned.exists() else open_workspace(os.environ.get(WORKSPACE_VARIABLE, "."))


def settings() -> Settings:
    if found := workspace():
        return found.settings
    return parse_settings(read_json(_pinned / PINS)["settings"], "the bento's settings")


def workers() -> int:
    """How many processes `bentoml serve` starts."""
    text = os.environ.get(WORKERS_VARIABLE, "1")
    if not (text.isdecimal() and int(text) > 0):
        raise SystemExit(f"{WORKERS_VARIABLE} must be a whole number from 1 up, not {text!r}.")
    return int(text)


def pinned_models() -> dict[str, TrainedModel]:
    versions = read_json(_pinned / PINS)["versions"]
    return {name: TrainedModel.load(_pinned / name, version) for name, version in versions.items()}
