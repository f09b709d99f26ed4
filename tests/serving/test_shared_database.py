"""Two servers on one PostgreSQL database."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from meterwatch.state.database import URL_VARIABLE
from meterwatch.state.inspections import read_inspections
from meterwatch_flows import api
from meterwatch_serving import tokens
from meterwatch_serving.launch import running_endpoint

pytestmark = pytest.mark.cluster


def test_two_servers_share_leads_outcomes_tokens_and_sessions(
    workspace_copy, postgresql, monkeypatch
):
    workspace = workspace_copy
    monkeypatch.setenv(URL_VARIABLE, f"postgresql://{postgresql}/postgres")
    leads = api.score(workspace.root).leads.filter(status="lead")
    assert [decision.action for decision in api.decisions(workspace.root, "interval")] == [
        "promoted"
    ]
    token = tokens.add(workspace, "desk", "analyst")
    headers = {"Authorization": f"Bearer {token}"}
    with (
        running_endpoint(workspace) as first_url,
        running_endpoint(workspace) as second_url,
        httpx.Client(trust_env=False, timeout=60) as http,
    ):

        def post_report(url, **report):
            body = {"inspections": [report]}
            return http.post(f"{url}/v1/inspections", json=body, headers=headers).status_code

        def list_lead_ids(url):
            page = http.get(f"{url}/v1/leads", headers=headers).json()
            return [lead["lead_id"] for lead in page["leads"]]

        lead_ids = leads["lead_id"].to_list()
        assert list_lead_ids(first_url) == list_lead_ids(second_url) == lead_ids
        assert post_report(first_url, lead_id=lead_ids[0], outcome="theft") == 202
        assert list_lead_ids(second_url) == lead_ids[1:]
        assert post_report(second_url, lead_id=lead_ids[0], outcome="retracted") == 202
        assert list_lead_ids(first_url) == lead_ids

        def post_outcome(index):
            url = (first_url, second_url)[index % 2]
            return post_report(url, meter_id=f"NEW-{index}", outcome="honest")

        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(post_outcome, range(40))) == {202}
        assert read_inspections(workspace)["meter_id"].str.starts_with("NEW-").sum() == 40

        http.post(f"{first_url}/console/sign-in", data={"token": token})
        assert leads["meter_id"][0] in http.get(f"{second_url}/console/leads").text
        tokens.revoke(workspace, "desk")
        for url in (first_url, second_url):
            assert http.get(f"{url}/console/leads").status_code == 401
            assert post_report(url, meter_id="A", outcome="theft") == 401
    assert not workspace.database.exists()
