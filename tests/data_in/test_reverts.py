"""A file that was ingested before is a duplicate only while all of its rows are in force."""

import datetime as dt
import random
import shutil

import pytest

from meterwatch.state.inspections import read_inspections
from meterwatch.store import Store
from meterwatch.store.batches import list_batches, refresh
from meterwatch_flows import api
from tests.data_in.support import START, frame_of, rows_of
from tests.support import take_in

VERSIONS = {
    "meters": ("meter_id,feeder_id\nA,{}\n", "feeder_id", "F1", "F2"),
    "inspections": ("meter_id,date,outcome\nA,2024-01-05,{}\n", "outcome", "theft", "honest"),
    "bills": ("meter_id,end,months,kwh\nA,2024-01-31,1,{}\n", "kwh", 100, 200),
    "readings": (rows_of(["{}", 3, 1]), "kwh", 1, 2),
}


def list_new(workspace, *paths):
    return [admission.new for admission in take_in(workspace, paths)]


def read_value(workspace, table, column):
    store = Store(workspace.store)
    return (frame_of(store.partitions()) if table == "readings" else store.table(table))[column][0]


@pytest.mark.parametrize("table", VERSIONS)
def test_a_file_sent_again_reverts_its_correction(workspace, write, table):
    template, column, first, second = VERSIONS[table]
    for value in (first, second, first):
        assert list_new(workspace, path := write(template.format(value), "export.csv")) == [True]
        assert read_value(workspace, table, column) == value
    assert list_new(workspace, path) == [False]
    assert len({batch.key for batch in list_batches(workspace)}) == 3

    shutil.rmtree(workspace.store)
    refresh(workspace)
    assert len({batch.key for batch in list_batches(workspace)}) == 3
    assert read_value(workspace, table, column) == first


def test_an_inspections_file_reverts_an_outcome_recorded_after_it(workspace, write):
    path = write("meter_id,date,outcome\nA,2024-01-05,theft\n", "inspections.csv")
    take_in(workspace, [path])
    for date, is_new in (("2024-01-04", False), ("2024-01-05", True)):
        report = {"meter_id": "A", "date": date, "outcome": "honest"}
        api.record_inspections(workspace.root, [report], by="Ann")
        assert list_new(workspace, path) == [is_new]
    assert read_inspections(workspace).sort("date")["outcome"].to_list() == ["honest", "theft"]
    assert list_new(workspace, path) == [False]


def test_other_days_and_other_meters_leave_a_file_a_duplicate(workspace, write):
    first = write(rows_of([1, 2]), "first.csv")
    next_day = write(rows_of([1, 2], start=START + dt.timedelta(days=1)), "next.csv")
    take_in(workspace, [first, next_day, write(rows_of([2, 1]).replace("A,", "B,"), "other.csv")])
    assert list_new(workspace, first) == [False]


def test_a_growing_directory_does_not_undo_a_correction_from_elsewhere(workspace, write):
    template = VERSIONS["meters"][0]
    directory = write(template.format("F1"), "drop/1.csv").parent
    write(template.format("F2"), "drop/2.csv")
    assert list_new(workspace, directory) == [True, True]
    write(template.format("F1"), "drop/3.csv")
    assert list_new(workspace, directory) == [False, False, True]
    assert read_value(workspace, "meters", "feeder_id") == "F1"

    take_in(workspace, [write(template.format("F9"), "correction.csv")])
    assert list_new(workspace, directory) == [False, False, False]
    assert read_value(workspace, "meters", "feeder_id") == "F9"


def test_commands_equal_their_files_applied_in_order_and_repeat_without_change(workspace, write):
    generator, expected = random.Random(0), {}
    contents = [{"A": "F1", "B": "F1"}, {"B": "F2", "C": "F2"}, {"C": "F3"}, {"A": "F4"}]
    paths = [
        write("meter_id,feeder_id\n" + "\n".join(map(",".join, rows.items())), f"{index}.csv")
        for index, rows in enumerate(contents)
    ]
    for _ in range(6):
        indexes = generator.choices(range(len(paths)), k=generator.randint(1, 4))
        command = [paths[index] for index in indexes]
        take_in(workspace, command)
        for index in indexes:
            expected |= contents[index]
        meters = Store(workspace.store).table("meters")
        assert dict(meters.select("meter_id", "feeder_id").rows()) == expected
        assert not any(list_new(workspace, *command))
