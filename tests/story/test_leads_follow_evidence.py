"""Sequences of ingests, withdrawals and scorings on a real workspace."""

import datetime as dt

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from meterwatch.data.frames import readings_to_frame
from meterwatch.state.lead_events import read_lead_events
from meterwatch.store import Store, batches
from meterwatch_flows import api
from tests.support import copy_of, run, take_in
from tests.watch.support import Page

pytestmark = pytest.mark.story


def withdraw(workspace, batch):
    batches.withdraw(workspace, batch)
    batches.refresh(workspace)


def add(workspace, rows):
    path = workspace.root.with_name(f"{len(Store(workspace.store).batch_ids)}.csv")
    rows.write_csv(path)
    return take_in(workspace, [path])[0].batch_id


def visit(workspace, meter_id, outcome, date=None):
    row = {"meter_id": meter_id, "outcome": outcome} | ({"date": date} if date else {})
    return add(workspace, pl.DataFrame([row]))


def result(workspace, meter_id):
    return api.score(workspace.root).leads.row(
        by_predicate=pl.col("meter_id") == meter_id, named=True
    )


@pytest.fixture(scope="module")
def scored(promoted_workspace, tmp_path_factory):
    """Without its inspections, so that its thieves are leads."""
    workspace = copy_of(promoted_workspace, tmp_path_factory.mktemp("scored") / "workspace")
    (batch,) = [each for each in batches.list_batches(workspace) if "inspections" in each.rows]
    withdraw(workspace, batch.id)
    return workspace, api.score(workspace.root).leads


@pytest.fixture
def workspace(scored, tmp_path):
    return copy_of(scored[0], tmp_path / "workspace")


@pytest.fixture
def lead(scored):
    return scored[1].filter(status="lead", detector="interval").row(0, named=True)


def test_inspections_ingested_before_the_first_scoring_count(workspace_copy):
    leads = api.score(workspace_copy.root).leads
    thieves = Store(workspace_copy.store).tables.inspections.filter(outcome="theft")
    assert set(leads.join(thieves, "meter_id")["status"]) == {"confirmed"}


@pytest.mark.parametrize("dated", [True, False])
def test_outcomes_can_be_corrected_and_withdrawn(workspace, lead, dated):
    meter_id, date = lead["meter_id"], lead["scored_through"] if dated else None
    first = visit(workspace, meter_id, "honest", date)
    assert result(workspace, meter_id)["status"] == "clear"
    second = visit(workspace, meter_id, "theft", date)
    assert result(workspace, meter_id)["status"] == "confirmed"
    withdraw(workspace, second)
    withdraw(workspace, first)
    assert result(workspace, meter_id) == lead


def test_a_head_ends_zeros_are_one_finding_and_leave_no_trace(workspace, scored):
    meter_ids = scored[1].filter(status="clear")["meter_id"].sort().head(28).to_list()
    rows = pl.concat(map(readings_to_frame, Store(workspace.store).partitions(meter_ids)))
    true = rows.filter(pl.col("timestamp") > pl.col("timestamp").max() - dt.timedelta(days=20))
    add(workspace, true.with_columns(kwh=0.0))
    listing = api.score(workspace.root)
    assert set(listing.leads.filter(pl.col("meter_id").is_in(meter_ids))["status"]) <= {
        "clear",
        "watch",
    }
    assert listing.common_causes["meters"].to_list() == [28]
    add(workspace, true)
    assert_frame_equal(api.score(workspace.root).leads, scored[1])


@settings(max_examples=2, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    steps=st.lists(
        st.sampled_from(["theft", "honest", "halve", "withdraw"]), min_size=3, max_size=4
    )
)
def test_verdicts_do_not_depend_on_how_often_scoring_ran(scored, lead, tmp_path_factory, steps):
    nightly, once = (copy_of(scored[0], tmp_path_factory.mktemp("w") / "workspace") for _ in "ab")
    rows = readings_to_frame(next(Store(once.store).partitions([lead["meter_id"]]))).head(3000)
    for workspace in (nightly, once):
        added = []
        for step in steps:
            if step == "halve":
                added.append(add(workspace, rows.with_columns(pl.col("kwh") / 2)))
            elif step != "withdraw":
                added.append(visit(workspace, lead["meter_id"], step))
            elif added and added[-1] in Store(workspace.store).batch_ids:
                withdraw(workspace, added.pop())
            if workspace is nightly:
                api.score(workspace.root)
    assert_frame_equal(*(api.score(each.root).leads.drop("lead_id") for each in (nightly, once)))


def test_backtest_ends_on_tonights_list_and_records_nothing(workspace, scored):
    before = read_lead_events(workspace)
    said = run(workspace.root, "backtest", "--out", "episodes.parquet").stdout
    assert "learned from readings" in said
    still_open = pl.read_parquet(workspace.root / "episodes.parquet").filter(
        pl.col("closed").is_null()
    )
    listed = scored[1].filter(pl.col("status").is_in(["lead", "check_meter"]))
    columns = ["meter_id", "status", "attack", "onset", "lost_kwh"]
    assert_frame_equal(still_open[columns], listed[columns], check_row_order=False)
    assert read_lead_events(workspace).equals(before)

    api.backtest(workspace.root, last=dt.date(2026, 4, 20)).write(workspace.root / "page.html")
    page = Page((workspace.root / "page.html").read_text())
    assert page.is_inert()
    assert "Leads opened, by month" in page.text


def test_explain_shows_any_meter(workspace, scored, lead):
    visit(workspace, lead["meter_id"], "no_access", lead["scored_through"])
    said = run(workspace.root, "explain", lead["meter_id"], "--out", "meter.html").stdout
    page = Page((workspace.root / "meter.html").read_text())
    assert page.is_inert()
    for text in (said, page.text):
        for part in (lead["reasons"].split("; ")[0], lead["lead_id"], "no_access", "history"):
            assert part in text
    assert "its feeder, scaled to this meter" in page.text

    honest = scored[1].filter(status="clear")["meter_id"][-1]
    assert api.explain(workspace.root, honest).verdict.status == "clear"
    assert "no readings of meter 'X'" in run(workspace.root, "explain", "X", fails=True).stderr
