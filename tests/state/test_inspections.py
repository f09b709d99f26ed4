"""Inspections from files and from reports, in any order, against a dictionary."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meterwatch.operations.inspections import InvalidInspectionError
from meterwatch.state.inspections import load_snapshot_fleet, read_inspections, write_snapshot
from meterwatch.store import batches
from tests.state.support import create_bare_workspace, make_date, record_outcome
from tests.support import take_in

KEYS = st.tuples(st.sampled_from("AB"), st.integers(0, 1).map(make_date))
OUTCOMES = st.sampled_from(["theft", "honest", "no_access"])
STEPS = st.one_of(
    st.tuples(st.sampled_from(["report", "report", "ingest"]), KEYS, OUTCOMES),
    st.tuples(st.sampled_from(["report", "withdraw"]), KEYS, st.just("retracted")),
)


def to_dict(inspections):
    return {
        (m, date): outcome for m, date, outcome in inspections["meter_id", "date", "outcome"].rows()
    }


@settings(max_examples=10)
@given(st.lists(STEPS, min_size=5, max_size=10))
def test_last_row_for_meter_and_date_is_in_force(tmp_path_factory, steps):
    directory = tmp_path_factory.mktemp("inspections")
    workspace, log = create_bare_workspace(directory), []

    def get_expected():
        latest = {key: outcome for _, key, outcome in log}
        return {key: outcome for key, outcome in latest.items() if outcome != "retracted"}

    for index, (step, key, outcome) in enumerate(steps):
        if step == "ingest":
            row = {"meter_id": key[0], "date": key[1], "outcome": outcome, "kind": f"k{index}"}
            pl.DataFrame([row]).write_csv(directory / "visit.csv")
            log.append((take_in(workspace, [directory / "visit.csv"])[0].batch_id, key, outcome))
        elif step == "withdraw":
            for entry in [entry for entry in log if entry[0]][-1:]:
                log.remove(entry)
                batches.withdraw(workspace, entry[0])
                batches.refresh(workspace)
        elif outcome == "retracted" and key not in get_expected():
            with pytest.raises(InvalidInspectionError, match="has no inspection of"):
                record_outcome(workspace, *key, outcome)
        else:
            record_outcome(workspace, *key, outcome)
            log.append((None, key, outcome))
        assert to_dict(read_inspections(workspace)) == get_expected()
    write_snapshot(workspace)
    assert to_dict(load_snapshot_fleet(workspace).tables.inspections) == get_expected()


def test_undated_no_access_keeps_undated_theft_and_is_retracted_first(workspace):
    for outcome, expected in [
        ("theft", ["theft"]),
        ("no_access", ["theft", "no_access"]),
        ("retracted", ["theft"]),
        ("honest", ["honest"]),
    ]:
        record_outcome(workspace, " A", None, outcome)
        assert read_inspections(workspace).filter(meter_id="A")["outcome"].to_list() == expected


def test_snapshot_restores_outcomes_to_database_that_lacks_them(tmp_path):
    workspace = create_bare_workspace(tmp_path)
    for meter_id in "AB":
        record_outcome(workspace, meter_id, make_date(0), "theft")
    write_snapshot(workspace)
    workspace.database.unlink()
    record_outcome(workspace, "B", make_date(0), "honest")
    write_snapshot(workspace)
    expected = {("A", make_date(0)): "theft", ("B", make_date(0)): "honest"}
    assert to_dict(read_inspections(workspace)) == expected
    assert to_dict(load_snapshot_fleet(workspace).tables.inspections) == expected
