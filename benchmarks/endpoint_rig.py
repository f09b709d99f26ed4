"""What the endpoint's benchmarks and tests share: a workspace, bodies and a thin client."""

import datetime as dt
import http.client
import json
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from meterwatch.core.processes import variables_set
from meterwatch.data.readings import Readings
from meterwatch.settings.workspace import Workspace
from meterwatch.simulate import write_fleet
from meterwatch_flows import api
from meterwatch_serving.access import api_token
from meterwatch_serving.limits import TOKEN_VARIABLE

WORKSPACE_HELP = (
    "a workspace with champions, to copy; by default one is trained on simulated meters"
)


@contextmanager
def scratch_workspace(original: Path | None) -> Iterator[Workspace]:
    """Within the block, endpoints and their callers share a new token."""
    token = {TOKEN_VARIABLE: secrets.token_hex(16)}
    with tempfile.TemporaryDirectory() as scratch, variables_set(token):
        root, files = Path(scratch, "workspace"), Path(scratch, "fleet")
        if original:
            shutil.copytree(original, root)
        else:
            write_fleet(files, meters=150, weeks=14)
            api.init(root)
            api.ingest(root, sorted(files.iterdir()))
            api.train(root, trials=1)
            for detector, aliases in api.status(root)["detectors"].items():
                if aliases["challenger"]:
                    api.promote(root, detector, "benchmark", force=True)
        yield Workspace.open(root)


def copy_champion(workspace: Workspace, detector: str) -> int:
    """Register the champion's files again, and give the new version."""
    from meterwatch.registry.versions import open_registry

    with open_registry(workspace) as registry:
        champion = registry.client.get_model_version_by_alias(detector, "champion")
        copy = registry.client.create_model_version(detector, champion.source, champion.run_id)
        return int(copy.version)


def move_champion(workspace: Workspace, detector: str, version: int) -> None:
    """As a person does in MLflow's page, without Meterwatch being told."""
    from meterwatch.registry.versions import open_registry

    with open_registry(workspace) as registry:
        registry.set_alias(detector, "champion", version)


def as_meters(readings: Readings, last_days: int | None = None) -> list[dict[str, Any]]:
    """Readings of a day or finer, as the `meters` of a request."""
    meters = []
    for meter, meter_id in enumerate(readings.meter_ids):
        rows, step = readings.rows(meter), int(readings.intervals[meter])
        seconds = readings.seconds[rows]
        kwh = np.full((seconds[-1] - seconds[0]) // step + 1, None)
        kwh[(seconds - seconds[0]) // step] = readings.kwh[rows]
        kwh = kwh[-last_days * 86_400 // step :] if last_days else kwh
        start = dt.datetime.fromtimestamp(seconds[-1] - (len(kwh) - 1) * step, dt.UTC)
        series = {"start": start.isoformat(), "interval": f"PT{step // 60}M", "kwh": kwh.tolist()}
        meters.append({"meter_id": meter_id, **series})
    return meters


def body(meters: list[dict[str, Any]], **options: Any) -> bytes:
    return json.dumps({"meters": meters, **options}).encode()


class Caller:
    """One kept-alive connection. A heavier client would add its own time to both sides."""

    def __init__(self, url: str) -> None:
        self._link = http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)

    def call(
        self, path: str, content: bytes | None = None, media_type: str = "application/json"
    ) -> tuple[int, bytes]:
        method = "GET" if content is None else "POST"
        headers = {"Content-Type": media_type, "Authorization": f"Bearer {api_token()}"}
        self._link.request(method, path, content, headers)
        response = self._link.getresponse()
        return response.status, response.read()

    def close(self) -> None:
        self._link.close()
