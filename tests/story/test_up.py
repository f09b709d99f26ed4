import signal

import httpx
import psutil
import pytest

from meterwatch.core import processes
from meterwatch.core.files import read_json
from meterwatch.registry import champions, links
from meterwatch.store import Store
from meterwatch_flows.deployments import deployment_name
from meterwatch_flows.inbox import has_pending_files
from meterwatch_serving import tokens
from tests.support import eventually, is_gone, start

pytestmark = pytest.mark.faults


def check_mlflow(workspace, link, endpoint):
    """Its pages are behind the console's sign-in, and only a reviewer may change anything."""
    analyst = {"Authorization": f"Bearer {tokens.add(workspace, 'desk', 'analyst')}"}
    search, tag = "registered-models/search", {"name": "interval", "key": "seen", "value": "yes"}
    with httpx.Client(base_url=f"{endpoint}/mlflow/ajax-api/2.0/mlflow", timeout=60) as http:
        assert http.get(search).status_code == 401
        assert len(http.get(search, headers=analyst).json()["registered_models"]) == 3
        assert http.post("runs/search", json={"experiment_ids": ["1"]}, headers=analyst).json()[
            "runs"
        ]
        assert http.post("registered-models/set-tag", json=tag, headers=analyst).status_code == 403
        assert "Waiting for a person" in http.get(link, follow_redirects=True).text
        elsewhere = {"Origin": "http://127.0.0.1:1"}
        assert (
            http.post("registered-models/set-tag", json=tag, headers=elsewhere).status_code == 403
        )
        assert http.post("registered-models/set-tag", json=tag).status_code == 200
        assert "static-files" in http.get(links.base_url(workspace)).text


def open_ports(up):
    """Prefect's runner is left out: it guards its loopback control channel with a token."""
    return {
        connection.laddr.port
        for each in psutil.Process(up.pid).children(recursive=True)
        if "meterwatch_flows.deployments" not in each.cmdline()
        for connection in each.net_connections()
        if connection.status == "LISTEN"
    }


def test_up_runs_deployments_and_the_inbox_until_ctrl_c(workspace_copy):
    workspace, ports = workspace_copy, [processes.free_port() for _ in range(2)]
    password = (workspace.state / "prefect/password").read_text()  # from an earlier server
    with start(workspace.root, "up", "--port", ports[0], "--prefect-port", ports[1]) as up:
        try:
            link, endpoint, mlflow, prefect = (up.stdout.readline().split()[1] for _ in range(4))
            assert httpx.get(f"{endpoint}/readyz").is_success
            assert mlflow.startswith(f"{endpoint}/mlflow/#/")
            check_mlflow(workspace, link, endpoint)
            assert open_ports(up) == set(ports)
            assert httpx.post(f"{prefect}/api/deployments/filter").status_code == 401

            assert read_json(workspace.state / "prefect/login.json")["password"] == password
            http = httpx.Client(base_url=f"{prefect}/api", auth=tuple(password.split(":")))
            eventually(lambda: len(http.post("/deployments/filter").json()) == 4)
            name = deployment_name(workspace, "train")
            train = http.get(f"/deployments/name/train/{name}").json()["id"]
            parameters = {"parameters": {"models": ["lightgbm"], "trials": 1}}
            http.post(f"/deployments/{train}/create_flow_run", json=parameters).raise_for_status()

            (workspace.inbox / "nonsense.csv").write_text("a,b\n1,2\n")
            (workspace.inbox / "visit.csv").write_text("meter_id,outcome\nSIM-000001,no_access\n")
            eventually(lambda: not list(workspace.inbox.glob("*.csv")), seconds=300)
            eventually(lambda: not has_pending_files(workspace), seconds=300)
            assert len(Store(workspace.store).batch_ids) == 6
            assert len(list(workspace.inbox.glob("refused/*nonsense.csv*"))) == 2
            eventually(lambda: champions.aliases(workspace)["interval"].get("challenger") == 2)
            family = psutil.Process(up.pid).children(recursive=True)
        finally:
            up.send_signal(signal.SIGINT)
        assert "Traceback" not in up.communicate(timeout=60)[1]
    assert up.returncode == 0
    assert all(map(is_gone, family))
