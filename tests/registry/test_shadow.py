import datetime as dt

import polars as pl
from polars.testing import assert_frame_equal

from meterwatch.registry import champions
from meterwatch.simulate import simulate_fleet
from meterwatch.store.traffic import Exchange, record
from meterwatch_flows import api
from tests.support import change_settings, take_in
from tests.watch.support import Page


def test_a_timid_challenger_drops_leads_in_shadow_and_changes_none(
    workspace_copy, new_version, tmp_path
):
    workspace, root = workspace_copy, workspace_copy.root
    change_settings(root, review={"max_examples": 200, "max_meters": 20})
    for other in ("history", "indicator"):
        api.retire(root, other, "one is enough")
    before = api.score(root).leads
    new_version(workspace, "timid", shift=-100)
    assert api.shadow(root, "interval") is None
    sent = simulate_fleet(12, 16, seed=1, prefix="NEW", thieves=1.0).readings
    results = [{"meter_id": each} for each in sent.meter_ids]
    record(workspace, [Exchange(dt.datetime.now(dt.UTC), sent, results)])

    assert_frame_equal(api.score(root).leads, before)
    shadow = api.shadow(root, "interval")
    dropped = shadow.leads.filter(source="fleet", change="drop")["meter_id"].to_list()
    assert set(dropped) <= set(before.filter(status="lead")["meter_id"])
    assert shadow.leads.filter(source="traffic", change="drop").height
    assert list(shadow.runs["traffic"].values()) == [12]

    visits = {"meter_id": dropped[0], "date": [dt.date(2026, 12, 1)], "outcome": "theft"}
    pl.DataFrame(visits).write_csv(tmp_path / "visits.csv")
    take_in(workspace, [tmp_path / "visits.csv"])
    api.score(root)
    tally = api.shadow(root, "interval").tally().filter(source="fleet", change="drop")
    assert tally.select("leads", "theft", "honest").row(0) == (len(dropped), 1, 0)
    page = Page(api.review(root, "interval").page.read_text())
    assert f"{dropped[0]} fleet" in page.text.partition("It would drop")[2]
    assert page.is_inert()


def test_a_broken_challenger_does_not_cost_the_list(workspace_copy, capsys, tmp_path):
    from meterwatch.registry.versions import open_registry

    with open_registry(workspace_copy) as registry:
        broken = registry.client.create_model_version("interval", tmp_path.as_uri()).version
        registry.set_alias("interval", "challenger", broken)
    assert api.score(workspace_copy.root).leads.height == 150
    assert "Shadow scoring was skipped" in capsys.readouterr().err
    assert champions.aliases(workspace_copy)["interval"]["champion"] == 1
