"""Drift, retraining, review, promotion and rollback. The tests follow on from each other."""

import json
import sqlite3
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from meterwatch.errors import MeterwatchError
from meterwatch.registry.versions import open_registry
from meterwatch.settings.workspace import Workspace
from meterwatch.simulate import simulate_fleet
from meterwatch_flows import api
from meterwatch_flows.demo import as_request
from meterwatch_flows.orchestration import orchestrated
from meterwatch_serving.launch import client, running_endpoint
from tests.support import change_settings, copy_of, eventually

pytestmark = pytest.mark.story


@pytest.fixture(scope="module")
def webhook():
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            server.events.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.events = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def workspace(promoted_workspace, tmp_path_factory, webhook):
    root = copy_of(promoted_workspace, tmp_path_factory.mktemp("loop") / "workspace").root
    url = f"http://127.0.0.1:{webhook.server_port}"
    change_settings(root, monitor={"webhook_url": url, "cooldown_hours": 0})
    with orchestrated(Workspace.open(root), "the test"):
        yield Workspace.open(root)


def versions(workspace):
    return tuple(api.status(workspace.root)["detectors"]["interval"].values())


def tags(workspace, version):
    with open_registry(workspace) as registry:
        return registry.tags("interval", version)


def heard(webhook):
    return [each["event"] for each in webhook.events]


def test_without_traffic_there_is_too_little_data(workspace):
    outcome = api.monitor(workspace.root).as_json()
    assert (outcome["verdict"], outcome["retrained"]) == ("too_little_data", False)


def test_drift_retrains_once_and_leaves_a_reviewed_challenger(workspace, webhook):
    homes = simulate_fleet(40, 12, seed=1, heated=1.0, prefix="SIM-NEW").readings
    with running_endpoint(workspace) as url, client(url) as http:
        body = {"meters": [as_request(homes, meter) for meter in range(len(homes))]}
        http.post("/v1/score", json=body).raise_for_status()

    outcome = api.monitor(workspace.root)
    assert (outcome.check.verdict, outcome.retrained) == ("drift", True)
    assert versions(workspace) == (1, 2)
    assert outcome.reviews[-1].page.name == "interval-2.html"
    assert {"drift", "review_waiting"} <= set(heard(webhook))
    assert not api.monitor(workspace.root).retrained

    with sqlite3.connect(workspace.state / "prefect/prefect.db") as prefect:
        query = "SELECT 1 FROM events WHERE event = 'meterwatch.drift'"
        eventually(lambda: prefect.execute(query).fetchall(), seconds=20)


def test_a_challenger_that_changed_since_its_review_is_refused(workspace):
    (training,) = api.train(workspace.root, models=["lightgbm"])
    assert training.verdict == tags(workspace, 3)["review_verdict"]
    with pytest.raises(MeterwatchError, match="version 2 then, 3 now"):
        api.promote(workspace.root, "interval", "in haste")


def test_a_worse_model_fails_the_gate(workspace):
    assert api.review(workspace.root, "interval").review.verdict == "failed"
    with pytest.raises(MeterwatchError, match="failed the gate"):
        api.promote(workspace.root, "interval", "cheaper")
    assert versions(workspace) == (1, 3)


def test_promotions_are_recorded_and_rolled_back_in_order(workspace):
    api.promote(workspace.root, "interval", "heating", version=2)
    api.promote(workspace.root, "interval", "cheaper", force=True)
    assert versions(workspace) == (3, None)
    record = tags(workspace, 3)
    assert (record["promoted_reason"], record["promoted_verdict"][-8:]) == ("cheaper", "(forced)")
    assert record["promoted_by"]
    assert [api.rollback(workspace.root, "interval", "worse").version for _ in "ab"] == [2, 1]
    assert api.score(workspace.root, detector="interval").leads["model_version"].max() == 1


def test_an_alias_moved_in_mlflow_is_obeyed_and_recorded_as_ungated(workspace, webhook):
    with open_registry(workspace) as registry:
        registry.client.set_registered_model_alias("interval", "champion", "2")
    assert api.score(workspace.root, detector="interval").leads["model_version"].max() == 2
    assert versions(workspace)[0] == 2
    assert api.decisions(workspace.root)[-1].verdict == "ungated"
    assert tags(workspace, 2)["promoted_reason"] == "heating"
    assert heard(webhook).count("ungated_promotion") == 1
    assert api.rollback(workspace.root, "interval", "not reviewed").version == 1


def test_automation_promotes_only_a_passed_gate(workspace):
    for min_meters, expected in ((1000, (1, 2)), (10, (2, None))):
        change_settings(workspace.root, review={"auto_promote": True, "min_meters": min_meters})
        with open_registry(workspace) as registry:
            registry.set_alias("interval", "challenger", 2)
        api.review(workspace.root, "interval")
        assert versions(workspace) == expected
    assert tags(workspace, 2)["promoted_by"] == "automation"
