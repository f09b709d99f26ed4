"""The worker for large requests answers as the endpoint's own thread does."""

import psutil

from benchmarks.endpoint_rig import as_meters, body
from meterwatch.store import Store
from meterwatch_serving.large_requests import MANY_METERS, is_large


def test_many_meters_get_the_results_that_each_gets_alone(http, score, served_workspace):
    stored = next(Store(served_workspace.store).partitions())
    meters = as_meters(stored, last_days=2)[: MANY_METERS + 1]
    assert is_large(body(meters))
    assert not is_large(body(meters[:1]))
    results = score(*meters, record=False)
    assert results == [score(meter, record=False)[0] for meter in meters]
    assert any("stored_readings" in result["evidence"] for result in results)

    refused = http.post("/v1/score", json={"meters": [*meters, meters[0] | {"kwh": ["1"]}]})
    assert refused.status_code == 400
    assert refused.json()["detail"][0]["loc"] == ["meters", len(meters), "kwh", 0]

    for each in psutil.Process().children(recursive=True):
        if "--multiprocessing-fork" in each.cmdline() and each.nice() > psutil.Process().nice():
            each.kill()
    assert http.post("/v1/score", json={"meters": meters}).status_code == 503
    assert score(*meters, record=False) == results
