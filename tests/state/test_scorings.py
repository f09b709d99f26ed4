from dataclasses import replace

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meterwatch.data.tables import empty
from meterwatch.errors import MeterwatchError
from meterwatch.pages.exports import write_table
from meterwatch.scoring.ranking import ranked
from meterwatch.scoring.results import RANKED, Result, as_frame
from meterwatch.settings.operation import LeadSettings
from meterwatch.state.database import DatabaseError, begin_read, begin_write
from meterwatch.state.inspections import read_inspections
from meterwatch.state.lead_events import read_inspected_leads, read_lead_events, select_lead_meters
from meterwatch.state.lead_queue import IS_OPEN, read_leads, read_open_leads_page
from meterwatch.state.scorings import (
    KEPT_LIST_COUNT,
    listed_meters_table,
    read_latest_summary,
    read_listed_meters,
    start_scoring,
)
from tests.state.support import (
    create_bare_workspace,
    make_clear,
    make_date,
    make_lead,
    publish_results,
    record_outcome,
)


def list_closing_reasons(workspace):
    return read_lead_events(workspace)["why"].drop_nulls().to_list()


def test_a_lead_keeps_its_id_while_it_is_open_and_when_the_same_change_returns(workspace):
    (first,) = publish_results(workspace, [make_lead()])
    assert publish_results(workspace, [make_lead(onset=12, through=40)]) == [first]
    assert publish_results(workspace, [make_clear(through=90)]) == [None]
    assert publish_results(workspace, [make_lead(through=100)]) == [first]
    assert read_lead_events(workspace)["event"].to_list() == ["opened", "closed", "opened"]
    with begin_read(workspace) as connection:
        assert select_lead_meters(connection, [first, "L-0"]) == {first: "A"}


def test_a_change_after_an_inspection_is_a_new_lead(workspace):
    first = publish_results(workspace, [make_lead()])
    record_outcome(workspace, "A", make_date(31), "theft")
    again = publish_results(workspace, [make_lead(onset=40, through=70)])
    assert None not in again != first
    assert list_closing_reasons(workspace) == ["it was inspected, and a newer change is now a lead"]


@pytest.mark.parametrize(
    ("later", "why"),
    [
        ([make_clear(through=90)], "recovered"),
        ([make_clear()], "corrected"),
        ([make_clear("B")], "withdrawn"),
        ([replace(make_clear(), detector="interval", model_version=2)], "version 2"),
        ([replace(make_clear(), status="confirmed", reasons=("found theft",))], "found theft"),
    ],
)
def test_the_reason_that_a_lead_closed_is_kept(workspace, later, why):
    publish_results(workspace, [replace(make_lead(), detector="interval", model_version=1)])
    publish_results(workspace, later)
    (kept,) = list_closing_reasons(workspace)
    assert why in kept
    assert read_listed_meters(workspace).is_empty()


@pytest.mark.parametrize(
    ("visit", "stays"),
    [
        (("A", make_date(31), "honest"), False),
        (("A", None, "theft"), False),
        (("A", make_date(31), "no_access"), True),
        (("A", make_date(9), "honest"), True),
    ],
)
def test_only_a_visit_since_the_onset_settles_a_lead(workspace, visit, stays):
    publish_results(workspace, [make_lead()])
    record_outcome(workspace, *visit)
    assert read_leads(workspace).filter(IS_OPEN).height == stays
    assert read_inspected_leads(workspace, read_inspections(workspace)).height != stays


def test_paging_across_a_new_scoring_skips_nobody(workspace):
    publish_results(workspace, [make_lead(name, lost=lost) for lost, name in enumerate("DCBA", 1)])
    first, cursor = read_open_leads_page(workspace, 0, 2)
    publish_results(workspace, [make_lead(name, lost=lost) for lost, name in enumerate("ABCD", 1)])
    second, end = read_open_leads_page(workspace, cursor, 2)
    assert ([*first["meter_id"], *second["meter_id"]], end) == (list("ABCD"), None)

    for lost in range(KEPT_LIST_COUNT):
        publish_results(workspace, [make_lead(lost=lost)])
    with pytest.raises(MeterwatchError, match="no longer kept"):
        read_open_leads_page(workspace, cursor, 2)


def test_older_scoring_never_replaces_newer_one(workspace):
    older_id = start_scoring(workspace)
    (lead_id,) = publish_results(workspace, [make_lead("A")])
    publish_results(workspace, [make_clear("A"), make_lead("B")], older_id)
    assert read_listed_meters(workspace)["lead_id"].to_list() == [lead_id]
    assert read_lead_events(workspace)["meter_id", "event"].rows() == [("A", "opened")]


def test_failed_publication_leaves_previous_scoring_whole(workspace):
    publish_results(workspace, [make_lead("A")])
    before = read_lead_events(workspace).rows(), read_latest_summary(workspace)
    scoring_id = start_scoring(workspace)
    with begin_write(workspace) as connection:  # so that the last insert of the publication fails
        row = {"scoring_id": scoring_id, "rank": 1, "meter_id": "C", "status": "lead"}
        connection.execute(listed_meters_table.insert(), row)
    with pytest.raises(DatabaseError):
        publish_results(workspace, [make_clear("A"), make_lead("B")], scoring_id)
    assert (read_lead_events(workspace).rows(), read_latest_summary(workspace)) == before
    assert read_listed_meters(workspace)["meter_id"].to_list() == ["A"]


@settings(max_examples=15)
@given(
    st.lists(st.dictionaries(st.sampled_from("ABC"), st.sampled_from([10, 20, 200])), max_size=6)
)
def test_the_journal_only_grows_and_its_open_leads_are_the_list(tmp_path_factory, nights):
    workspace = create_bare_workspace(tmp_path_factory.mktemp("leads"))
    before = read_lead_events(workspace)
    for onsets in nights:
        publish_results(
            workspace,
            [make_lead(m, onsets[m], 300) if m in onsets else make_clear(m) for m in "ABC"],
        )
        events = read_lead_events(workspace)
        assert events.head(before.height).equals(before)
        still_open = events.unique("lead_id", keep="last").filter(event="opened")
        assert sorted(still_open["lead_id"]) == sorted(read_listed_meters(workspace)["lead_id"])
        assert sorted(still_open["meter_id"]) == sorted(onsets)
        before = events


def test_leads_rank_by_expected_value_and_come_before_all_others():
    results = [
        Result("none", "insufficient_data"),
        make_clear("clear", probability=0.95),
        make_lead("sure", probability=0.9, lost=10.0),
        make_lead("large", probability=0.5, lost=100.0),
        make_lead("dear", probability=0.5, lost=50.0),
    ]
    meters = pl.DataFrame({"meter_id": ["sure", "large", "dear"], "price_per_kwh": [0.1, 0.1, 0.3]})
    listed = ranked(as_frame(results, RANKED), meters, LeadSettings())
    assert listed["meter_id"].to_list() == ["dear", "large", "sure", "clear", "none"]
    assert listed["expected_value"][0] == pytest.approx(7.5)


def test_the_random_sample_is_marked_and_follows_the_leads():
    results = as_frame([make_lead(), *(make_clear(str(number)) for number in range(2000))], RANKED)
    listed = ranked(results, empty("meters"), LeadSettings(random_sample=0.05))
    drawn = listed.filter("random_sample")
    assert 70 < drawn.height < 130
    assert drawn["rank"].to_list() == list(range(2, drawn.height + 2))
    assert set(drawn["status"]) == {"clear"}


def test_an_id_that_looks_like_a_formula_stays_text_in_a_spreadsheet(tmp_path):
    write_table(as_frame([make_clear("=1+1"), make_clear("007")]), tmp_path / "leads.csv")
    written = pl.read_csv(tmp_path / "leads.csv", infer_schema=False)
    assert written["meter_id"].to_list() == ["'=1+1", "007"]
