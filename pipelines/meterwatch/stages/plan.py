"""What the other stages depend on besides data and settings, as one small file."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Any

from meterwatch.core.files import file_hash, hash_of, read_json, write_json
from meterwatch.data.fleet import Fleet
from meterwatch.detectors import catalog
from meterwatch.settings.workspace import Workspace
from meterwatch.stages.code import code_hashes
from meterwatch.state.inspections import load_snapshot_fleet


def request_training(
    workspace: Workspace,
    models: Mapping[str, Sequence[str]],
    trials: int | None,
    open_leads: Sequence[str],
    as_of: dt.date | None = None,
) -> None:
    request = read_request(workspace)
    options = {"trials": trials, "as_of": as_of}
    request |= {name: {"models": list(each)} | options for name, each in models.items()}
    request["open_leads"] = sorted(map(hash_of, set(open_leads)))
    write_json(workspace.request, request)


def read_request(workspace: Workspace) -> dict[str, Any]:
    """Open leads are hashes of meter ids, as git is no place for a list of suspects."""
    path = workspace.request
    request: dict[str, Any] = {"open_leads": []}
    request |= read_json(path) if path.exists() else {}
    for name in catalog.DETECTORS:
        defaults = {"models": [catalog.default_model(name)], "trials": None, "as_of": None}
        request[name] = defaults | request.get(name, {})
    return request


def requested_date(workspace: Workspace, detector: str) -> dt.date | None:
    """The last day that the detector's next model may learn from, if there is a limit."""
    text = read_request(workspace)[detector]["as_of"]
    return dt.date.fromisoformat(text) if text else None


def training_fleet(workspace: Workspace, detector: str) -> Fleet:
    return load_snapshot_fleet(workspace).as_of(
        requested_date(workspace, detector), workspace.settings.timezone
    )


def write_plan(workspace: Workspace) -> None:
    request = read_request(workspace)
    snapshot = workspace.outcome_snapshot
    plan = {
        "code": code_hashes(),
        "open_leads": hash_of(request["open_leads"]),
        "outcomes": file_hash(snapshot) if snapshot.exists() else None,
    }
    write_json(workspace.build / "plan.json", plan | {n: request[n] for n in catalog.DETECTORS})


def read_plan(workspace: Workspace) -> dict[str, Any]:
    return dict(read_json(workspace.build / "plan.json"))
