"""A work-order system pages the leads and reports what its crews found."""

import pytest

from benchmarks.endpoint_rig import as_meters
from meterwatch.state.database import begin_read
from meterwatch.state.inspections import read_inspections, select_recorded_rows
from meterwatch.state.lead_actions import read_actions
from meterwatch.store import Store
from meterwatch_flows import api
from tests.state.support import (
    delete_reports_and_actions,
)


@pytest.fixture(scope="module")
def listed(served_workspace):
    return api.score(served_workspace.root).leads.filter(status="lead")


@pytest.fixture
def count_recorded(served_workspace):
    def count_recorded():
        with begin_read(served_workspace) as connection:
            return select_recorded_rows(connection).height

    yield count_recorded
    delete_reports_and_actions(served_workspace)


def all_leads(http):
    leads, after = [], 0
    while after is not None:
        page = http.get("/v1/leads", params={"after": after, "limit": 1}).json()
        leads, after = leads + page["leads"], page["next"]
    return leads


def test_pages_hold_each_lead_once_in_order(http, listed):
    assert len(listed) > 1
    assert [lead["lead_id"] for lead in all_leads(http)] == listed["lead_id"].to_list()


def test_outcome_is_in_force_when_acknowledged(
    http, score, listed, count_recorded, served_workspace
):
    lead_id, meter_id, day = listed.select("lead_id", "meter_id", "scored_through").row(0)
    reports = [
        {"lead_id": lead_id, "date": str(day), "outcome": "theft"},
        {"meter_id": "007", "outcome": "no_access"},
    ]

    response = http.post("/v1/inspections", json={"inspections": reports})

    assert (response.status_code, response.json()) == (
        202,
        {"queued": 2, "unknown_meters": ["007"]},
    )
    assert read_actions(served_workspace)["by", "meter_id"].row(-1) == ("api-token", "007")
    in_force = read_inspections(served_workspace)["meter_id", "date", "outcome"].rows()
    assert {(meter_id, day, "theft"), ("007", None, "no_access")} <= set(in_force)
    assert lead_id not in [lead["lead_id"] for lead in all_leads(http)]
    (meter,) = as_meters(next(Store(served_workspace.store).partitions([meter_id])), 1)
    assert score(meter, record=False)[0]["status"] == "confirmed"

    retraction = reports[0] | {"outcome": "retracted"}
    assert http.post("/v1/inspections", json={"inspections": [retraction]}).status_code == 202
    assert lead_id in [lead["lead_id"] for lead in all_leads(http)]
    assert score(meter, record=False)[0]["status"] != "confirmed"
    assert count_recorded() == 3


@pytest.mark.parametrize(
    ("report", "field"),
    [
        ({"meter_id": "A", "outcome": "guilty"}, ["outcome"]),
        ({"meter_id": "A", "outcome": "theft", "date": "2150-01-01"}, ["date"]),
        ({"lead_id": "L-unknown", "outcome": "theft"}, ["lead_id"]),
        ({"outcome": "theft"}, []),
        ({"meter_id": "1.23E+12", "outcome": "theft"}, ["meter_id"]),
        ({"meter_id": "A\u0000", "outcome": "theft"}, ["meter_id"]),
        ({"meter_id": "A" * 129, "outcome": "theft"}, ["meter_id"]),
        ({"meter_id": " ", "outcome": "theft"}, ["meter_id"]),
        ({"meter_id": "A", "outcome": "retracted"}, ["date"]),
    ],
)
def test_one_bad_report_records_nothing(http, count_recorded, report, field):
    reports = [{"meter_id": "B", "outcome": "honest"}, report]
    response = http.post("/v1/inspections", json={"inspections": reports})
    assert response.status_code == 400
    assert response.json()["detail"][0]["loc"] == ["inspections", 1, *field]
    assert count_recorded() == 0


def test_a_lead_and_a_meter_must_agree(http, listed, count_recorded):
    report = {"lead_id": listed["lead_id"][0], "meter_id": "other", "outcome": "theft"}
    assert http.post("/v1/inspections", json={"inspections": [report]}).status_code == 400
    assert count_recorded() == 0
