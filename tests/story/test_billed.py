"""A utility that has only bills, from the command line to the endpoint."""

import datetime as dt

import polars as pl
import pytest

from meterwatch.settings.workspace import Workspace
from meterwatch_flows import api
from meterwatch_flows.orchestration import orchestrated
from meterwatch_serving.launch import client, running_endpoint
from tests.support import change_settings, run

pytestmark = pytest.mark.story
AS_OF = dt.date(2025, 6, 30)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("billed")
    run(folder, "simulate", "--bills", "--meters", 1500, "--weeks", 156, "--out", "fleet")
    root = api.init(folder / "workspace")
    change_settings(root, leads={"columns": ["district"], "visit_cost": 50})
    with orchestrated(Workspace.open(root), "the tests"):
        api.ingest(root, [folder / "fleet"])
        api.train(root, "history", trials=1, as_of=AS_OF)
        api.promote(root, "history", "first model")
    return root


def test_every_lead_has_a_value_a_reason_and_its_district(root):
    assert "--top left out" in run(root, "score", "--out", "leads.csv", "--top", 20).stdout
    leads = pl.read_csv(root / "leads.csv").select("expected_value", "reasons", "district")
    assert leads.drop_nulls().height == 20
    run(root, "score", "--out", "leads.html")
    assert "Yield, by number of visits" in (root / "leads.html").read_text()


def test_a_model_of_the_past_beats_the_utilitys_own_list(root):
    (root / "own.csv").write_text("\n".join(["Meter", *(f"B{n:06}" for n in range(500))]))
    done = api.backtest(root, first=AS_OF, against=root / "own.csv")
    ours, theirs, _ = done.yields
    assert ours.hits.low > theirs.hits.high and ours.money.value > theirs.money.value
    assert not done.caveats
    done.write(root / "backtest.html")
    assert "has no label" in (root / "backtest.html").read_text()


def test_the_endpoint_agrees_with_score(root):
    lead = api.score(root).leads.row(0, named=True)
    own = pl.col("meter_id") == lead["meter_id"]
    rows = pl.read_parquet(root.parent / "fleet/bills.parquet").filter(own).drop("meter_id")
    bills = rows.cast({"end": pl.String}).to_dicts()
    stranger = {
        "meter_id": "new",
        "bills": bills,
        "attributes": {"district": lead["district"], "price_per_kwh": 0.2},
    }
    meters = [stranger, {"meter_id": lead["meter_id"], "bills": bills[-1:]}]
    with running_endpoint(Workspace.open(root)) as url, client(url) as http:
        results = http.post("/v1/score", json={"meters": meters}).json()["results"]
        refused = http.post(
            "/v1/score", json={"meters": [{"meter_id": "A", "bills": [{"end": "2024-01-01"}]}]}
        )
    for result in results:
        assert (result["status"], result["reasons"]) == ("lead", lead["reasons"])
        assert result["probability"] == pytest.approx(lead["probability"])
    assert refused.status_code == 400 and "needs kwh or new_reading" in refused.text
