"""Takes escalated meters to the endpoint."""

import datetime as dt
import http.client
import json
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from meterwatch.errors import MeterwatchError
from meterwatch_serving.access import api_token
from meterwatch_serving.edge.rules import DAY, usual_step
from meterwatch_serving.edge.state import Meter, Window
from meterwatch_serving.limits import TOKEN_VARIABLE

TIMEOUT_SECONDS = 30
_CONNECTIONS = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}


class EndpointDownError(Exception):
    """Worth another try later."""


class MeterRefusedError(Exception):
    """The endpoint will never take this meter's readings."""


class EndpointClient:
    """`http.client` follows no redirect and uses no proxy, so the token goes nowhere else."""

    def __init__(self, endpoint: str) -> None:
        try:
            url = urlsplit(endpoint)
            self._connect, self._port = _CONNECTIONS[url.scheme], url.port
            self._host = url.hostname or ""
            if not self._host:
                raise ValueError
        except KeyError, ValueError:
            raise MeterwatchError("--endpoint must look like http://127.0.0.1:3000.") from None
        self._path = url.path.rstrip("/").removesuffix("/v1/score") + "/v1/score"
        self._headers = {"Content-Type": "application/json"}
        if api_token():
            self._headers["Authorization"] = f"Bearer {api_token()}"

    def verdict(self, meter: Meter, window: Window) -> dict[str, Any]:
        # Suspects are no fair sample of the fleet, so they stay out of monitoring.
        body = json.dumps({"meters": [_as_series(meter, window)], "record": False})
        try:
            with closing(self._connect(self._host, self._port, timeout=TIMEOUT_SECONDS)) as link:
                link.request("POST", self._path, body, self._headers)
                response = link.getresponse()
                status, reply = response.status, response.read()
            if status == 200:
                return dict(json.loads(reply)["results"][0])
        except (OSError, http.client.HTTPException, ValueError, LookupError, TypeError) as error:
            raise EndpointDownError(getattr(error, "strerror", None) or "no usable reply") from None
        if status == 400:
            raise MeterRefusedError(reply[:300].decode(errors="replace"))
        hint = f"; check {TOKEN_VARIABLE}" if status in (401, 403) else ""
        raise EndpointDownError(f"HTTP {status}{hint}")


def _as_series(meter: Meter, window: Window) -> dict[str, Any]:
    step = usual_step(window.seconds)
    if step >= DAY:  # a day with a clock change is an hour off
        step, on_grid = DAY, np.full(len(window.seconds), True)
    else:
        phases, counts = np.unique(window.seconds % step, return_counts=True)
        on_grid = window.seconds % step == phases[counts.argmax()]
    seconds = window.seconds[on_grid]
    slots = np.rint((seconds - seconds[0]) / step).astype(int)
    kwh, estimated = np.full(slots[-1] + 1, None), np.full(slots[-1] + 1, False)
    kwh[slots], estimated[slots] = window.kwh[on_grid], window.estimated[on_grid]
    start = dt.datetime.fromtimestamp(int(seconds[0]), dt.UTC)
    series = {
        "meter_id": meter.meter_id,
        "start": (start if meter.zoned else start.replace(tzinfo=None)).isoformat(),
        "interval": "P1D" if step == DAY else f"PT{step // 60}M",
        "kwh": kwh.tolist(),
    }
    if estimated.any():
        series["estimated"] = estimated.tolist()
    if not meter.zoned:
        series["clock"] = "wall"
    return series
