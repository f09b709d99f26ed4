"""A lead's state follows from scorings, acts and inspections, in whatever order they come."""

import tempfile
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meterwatch.errors import MeterwatchError
from meterwatch.operations import traces
from meterwatch.scoring.results import Result
from meterwatch.state.lead_actions import read_actions, record_action
from meterwatch.state.lead_queue import IS_OPEN, read_leads, read_open_leads_page, read_queue
from meterwatch.state.scorings import (
    read_listed_meters,
)
from tests.state.support import (
    create_bare_workspace,
    make_clear,
    make_date,
    make_lead,
    publish_results,
    record_outcome,
)

METERS = ("A", "B", "C")
STEPS = st.tuples(
    st.sampled_from(
        ["assigned", "unassigned", "dismissed", "reopened", "noted"] * 2
        + ["night", "clears", "returns", "changes", "theft", "no_access"]
    ),
    st.sampled_from(METERS),
)


def read_states(workspace):
    return dict(read_queue(workspace).select("meter_id", "state").rows())


@settings(max_examples=15)
@given(st.lists(STEPS, min_size=6, max_size=14))
def test_any_sequence_of_acts_gives_the_state_that_a_person_would_expect(steps):
    today, onsets = 30, dict.fromkeys(METERS, 10)
    listed, assigned, dismissed, inspected = set(METERS), set(), set(), set()
    with tempfile.TemporaryDirectory() as folder:
        workspace = create_bare_workspace(folder)
        for number, (step, meter) in enumerate([("night", "A"), *steps]):
            before = read_actions(workspace)
            if step in ("night", "clears", "returns", "changes"):
                today += 7
                if step != "night":
                    (listed.discard if step == "clears" else listed.add)(meter)
                if step == "changes":  # a new change starts with a clean slate
                    onsets[meter] = today - 1
                    for each in (assigned, dismissed, inspected):
                        each.discard(meter)
                results = [
                    make_lead(m, onsets[m], today) if m in listed else make_clear(m) for m in METERS
                ]
                publish_results(workspace, results)
            elif step in ("theft", "no_access"):
                record_outcome(workspace, meter, make_date(today), step)
                inspected |= {meter} if step == "theft" else set()
                today += 1  # a second outcome on one date would correct the first
            elif meter in listed:
                row = read_listed_meters(workspace).filter(meter_id=meter)
                record_action(workspace, row, step, f"user {number}", "words")
                assert read_actions(workspace)["by", "act"].row(-1) == (f"user {number}", step)
                target = assigned if "assigned" in step else dismissed
                if step != "noted":
                    (target.add if step in ("assigned", "dismissed") else target.discard)(meter)

            expected = dict.fromkeys(METERS, "new") | dict.fromkeys(assigned, "assigned")
            expected |= dict.fromkeys(dismissed, "dismissed") | dict.fromkeys(
                inspected, "inspected"
            )
            assert read_states(workspace) == {meter: expected[meter] for meter in listed}
            leads = read_leads(workspace)
            for found in (leads.filter(IS_OPEN), read_open_leads_page(workspace, 0, 9)[0]):
                assert set(found["meter_id"]) == listed - dismissed - inspected
            assert (
                set(leads.filter(pl.col("state") != "inspected")["meter_id"]) == listed - inspected
            )
            assert read_actions(workspace).head(before.height).equals(before)


def test_an_undated_lead_stays_dismissed_until_it_is_another_lead(tmp_path):
    def undated(through):
        return [Result("A", "lead", 0.9, "scale", None, 5.0, ("fell",), make_date(through))]

    workspace = create_bare_workspace(tmp_path)
    publish_results(workspace, undated(30))
    record_action(workspace, read_listed_meters(workspace), "dismissed", "desk", "empty")
    publish_results(workspace, undated(200))
    assert read_states(workspace) == {"A": "dismissed"}
    publish_results(workspace, [make_clear(through=210)])
    publish_results(workspace, undated(500))
    assert read_states(workspace) == {"A": "new"}


@pytest.mark.parametrize(("text", "words"), [(" ", "a reason"), ("x" * 1001, "1,000 characters")])
def test_a_dismissal_needs_a_reason_of_some_bounds(tmp_path, text, words):
    workspace = create_bare_workspace(tmp_path)
    publish_results(workspace, [make_lead()])
    with pytest.raises(MeterwatchError, match=words):
        record_action(workspace, read_listed_meters(workspace), "dismissed", "desk", text)
    assert read_leads(workspace).filter(IS_OPEN).height == 1


def test_acts_at_the_same_moment_are_all_kept(tmp_path):
    workspace, about = create_bare_workspace(tmp_path), pl.DataFrame({"meter_id": ["A"]})
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(lambda n: record_action(workspace, about, "noted", "desk", str(n)), range(16))
        )
    assert sorted(map(int, read_actions(workspace)["text"])) == list(range(16))


def test_an_erased_meter_leaves_the_acts_and_other_meters_notes(tmp_path):
    workspace = create_bare_workspace(tmp_path)
    publish_results(workspace, [make_lead("A1"), make_lead("B2")])
    record_action(
        workspace, read_listed_meters(workspace), "noted", "desk", "shares a wall with A1"
    )
    traces.remove(workspace, {"A1"})
    assert read_actions(workspace)["meter_id", "text"].rows() == [
        ("B2", "shares a wall with erased")
    ]
