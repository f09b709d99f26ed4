"""The one definition of a meter's day, the tables derived from it, and `as_of`."""

import datetime as dt
import shutil

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from meterwatch.core.files import write_json
from meterwatch.data.days import days_table
from meterwatch.data.fleet import MemoryFleet
from meterwatch.data.frames import readings_from_frame, readings_to_frame
from meterwatch.data.tables import SCHEMAS, Tables
from meterwatch.settings.workspace import FORMAT, MARKER, Workspace
from meterwatch.simulate import simulate_fleet
from meterwatch.store import Store, batches
from meterwatch.store.meter_days import EVER
from tests.interval.homes import as_readings
from tests.support import take_in

FLEET = simulate_fleet(12, 6, thieves=0)
START = dt.datetime(2026, 1, 5, tzinfo=dt.UTC)


def test_a_day_needs_most_of_its_readings_and_no_estimate_counts():
    block, estimated = np.ones((3, 48)), np.zeros((3, 48), bool)
    block[0, :8], block[2, 4:10], estimated[1, :12] = np.nan, 0, True
    days = days_table(as_readings(block, estimated=estimated), "UTC")
    assert days["date"].dt.day().to_list() == [5, 7]
    assert days["kwh"].to_list() == [48, 42]
    assert days["zeros"].to_list() == [0, 0b1111110000]


def test_as_of_hides_a_bill_until_its_month_is_over_and_restricts_the_tables():
    months = pl.datetime_range(dt.date(2025, 1, 1), dt.date(2025, 8, 1), "1mo", eager=True)
    bills = readings_from_frame(pl.DataFrame({"meter_id": "A", "timestamp": months, "kwh": 300.0}))
    visit = pl.DataFrame(
        [("A", dt.date(2025, 6, 2), "theft")], SCHEMAS["inspections"], orient="row"
    )
    fleet = MemoryFleet(bills, Tables(inspections=visit))
    known = [fleet.as_of(dt.date(2025, 6, day), "UTC") for day in (1, 29, 30)]
    assert [each.census()["readings"].item() for each in known] == [5, 5, 6]
    assert [each.tables.inspections.height for each in known] == [0, 1, 1]


def derived(workspace):
    store = Store(workspace.store)
    days = pl.concat([pl.DataFrame(schema=SCHEMAS["meter_days"]), *store.meter_days(*EVER)])
    return days.sort("meter_id", "date"), store.tables.feeder_days, store.tables.peers.table


spans = st.tuples(st.integers(0, 40), st.floats(0.6, 25), st.sampled_from([0, 0.5, 1]))


@settings(max_examples=4)
@given(st.lists(spans | st.just("withdraw"), min_size=3, max_size=4))
def test_renewing_only_what_changed_equals_starting_afresh(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("days")
    write_json(folder / MARKER, {"format": FORMAT})
    (folder / "params.yaml").write_text("timezone: Europe/Paris")
    workspace, rows = Workspace(folder), readings_to_frame(FLEET.readings)
    for name, table in {"m": FLEET.tables.meters, "f": FLEET.tables.feeders, "r": rows}.items():
        table.write_parquet(folder / f"{name}.parquet")
    take_in(workspace, sorted(folder.glob("*.parquet")))
    for number, step in enumerate(steps):
        if step == "withdraw":
            batches.withdraw(workspace, Store(workspace.store).batch_ids[-1])
            batches.refresh(workspace)
            if len(Store(workspace.store).batch_ids) < 2:
                break
        else:
            first, last = (START + dt.timedelta(days) for days in (step[0], step[0] + step[1]))
            some = rows.filter(pl.col("timestamp").is_between(first, last))
            some.with_columns(pl.col("kwh") * step[2]).write_parquet(folder / f"{number}.parquet")
            take_in(workspace, [folder / f"{number}.parquet"])
    renewed = derived(workspace)
    shutil.rmtree(workspace.store)
    batches.refresh(workspace)
    for ours, afresh in zip(renewed, derived(workspace), strict=True):
        assert_frame_equal(ours, afresh)
