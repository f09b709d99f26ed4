"""The whole loop on a simulated fleet, through the same functions as the commands."""

import datetime as dt
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from meterwatch.core.files import write_text
from meterwatch.data.readings import Readings
from meterwatch.operations.workspaces import open_workspace
from meterwatch.settings.workspace import Workspace
from meterwatch.simulate import simulate_fleet, write_fleet
from meterwatch_flows import api, summaries
from meterwatch_flows.orchestration import orchestrated
from meterwatch_serving.launch import client, running_endpoint

METERS, WEEKS = 125, 16
NEW_METERS = 40


def run_demo(folder: Path) -> Path:
    """Gives the workspace that it made."""
    _heading(f"A workspace, and {METERS} simulated homes: half-hourly, daily and billed")
    root = api.init(folder / "workspace")
    params = root / "params.yaml"
    write_text(params, params.read_text().replace("trials: 6", "trials: 1"))
    write_fleet(folder / "fleet", METERS, WEEKS, mixed=True)
    visits = folder / "fleet" / "inspections.parquet"
    pl.read_parquet(visits).gather_every(3).write_parquet(visits)  # most thieves are still at large
    workspace = open_workspace(root)

    with orchestrated(workspace, "the demo"):  # one Prefect server for all its flows
        for admission in api.ingest(root, sorted((folder / "fleet").iterdir())):
            print(f"Validated and versioned {admission.file} as batch {admission.batch_id}")
        _heading("Train and promote: interval for half-hourly meters, history for the others")
        for detector in ("interval", "history"):
            print(summaries.trainings(api.train(root, detector)))
            print(summaries.promotion(api.promote(root, detector, "first model")))
        _heading("Score the fleet")
        _score(root, folder / "leads.html")
        _heading("New homes with electric heating call the endpoint")
        _call_endpoint(workspace)
        _heading("The monitor notices, retrains, and leaves a review")
        print(summaries.monitoring(api.monitor(root)))
    _heading("A person promotes the reviewed challenger")
    print(summaries.promotion(api.promote(root, "interval", "homes with electric heating")))
    return root


def _score(root: Path, page: Path) -> None:
    listing = api.score(root)
    listing.write(page)
    for lead in listing.leads.filter(status="lead").head(3).to_dicts():
        print(f"{lead['rank']}. {lead['meter_id']} ({lead['attack']}): {lead['reasons']}")
    print(summaries.listing(listing, page))


def _call_endpoint(workspace: Workspace) -> None:
    homes = simulate_fleet(NEW_METERS, 12, seed=1, heated=1.0, prefix="SIM-NEW").readings
    body = {"meters": [as_request(homes, meter) for meter in range(len(homes))]}
    with running_endpoint(workspace) as url, client(url, workspace) as http:
        answer = http.post("/v1/score", json=body)
    results = answer.raise_for_status().json()["results"]
    print(f"POST /v1/score gave {len(results)} results. The first: {results[0]}")


def as_request(readings: Readings, meter: int) -> dict[str, Any]:
    """One meter as the endpoint takes it, with a null for each gap."""
    rows, interval = readings.rows(meter), int(readings.intervals[meter])
    seconds = readings.seconds[rows]
    kwh = np.full((seconds[-1] - seconds[0]) // interval + 1, None)
    kwh[(seconds - seconds[0]) // interval] = readings.kwh[rows].tolist()
    return {
        "meter_id": readings.meter_ids[meter],
        "start": dt.datetime.fromtimestamp(seconds[0], dt.UTC).isoformat(),
        "interval": f"PT{interval // 60}M",
        "kwh": kwh.tolist(),
    }


def _heading(text: str) -> None:
    print(f"\n== {text} ==", flush=True)
