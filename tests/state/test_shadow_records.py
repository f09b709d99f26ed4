import datetime as dt
import random

import polars as pl

from meterwatch.evaluation import shadow
from meterwatch.registry.aliases import Version
from meterwatch.state import shadow as shadow_state
from meterwatch.state.database import begin_read, read_frame


def build_leads(meter_ids, date):
    leads = pl.DataFrame({"meter_id": sorted(meter_ids)}, {"meter_id": pl.String})
    return leads.with_columns(
        status=pl.lit("lead"), attack=pl.lit(None, pl.String), scored_through=date
    )


def test_random_runs_match_in_memory_model_and_store_only_changes(workspace):
    rng, expected, change_count = random.Random(0), {}, 0
    versions = Version(2, "b"), Version(1, "a")
    pair = shadow_state.VersionPair("interval", "b", "a")
    for day in range(1, 29):
        date, source = dt.date(2026, 2, day), rng.choice(["fleet", "traffic"])
        new, old = (set(rng.sample("ABCDE", rng.randint(0, 4))) for _ in range(2))
        shadow.record(
            workspace, "interval", versions, source, build_leads(new, date), build_leads(old, date)
        )
        for meter_id in new | old:
            change = "drop" if meter_id not in new else "keep" if meter_id in old else "add"
            if expected.get((source, meter_id), [None])[0] != change:
                expected[source, meter_id], change_count = (change, date), change_count + 1
        with begin_read(workspace) as connection:
            leads = shadow_state.select_leads(connection, pair).to_dicts()
            row_count = read_frame(connection, shadow_state.leads_table.select()).height
        actual = {(row["source"], row["meter_id"]): (row["change"], row["since"]) for row in leads}
        assert (actual, row_count) == (expected, change_count)

    leads = build_leads("A", date)
    shadow.record(workspace, "interval", (Version(3, "c"), None), "fleet", leads, leads)
    assert shadow.results(workspace, "interval", *versions) is None
