"""Whatever the cache holds, a night's results are those of a run from nothing."""

import datetime as dt
import shutil

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from meterwatch.data.frames import readings_to_frame
from meterwatch.detectors.interval.looks import Looks
from meterwatch.readers import ReadOptions
from meterwatch.registry.champions import load_champions
from meterwatch.scoring import nightly
from meterwatch.scoring.context import ScoringContext
from meterwatch.scoring.scorer import Scorer
from meterwatch.settings.workspace import Workspace
from meterwatch.simulate import simulate_fleet
from meterwatch.store import Store, batches
from meterwatch_flows import api
from tests.support import take_in

pytestmark = pytest.mark.story
DAY = dt.timedelta(days=1)
STAMP = pl.col("timestamp")


class Utility:
    """A workspace with over a year of readings, and more to come."""

    def __init__(self, folder, champions, seed, timezone="UTC"):
        self.workspace = Workspace.open(api.init(folder / "workspace", timezone))
        self.champions, self.models = champions, {"interval": champions["interval"]}
        self.rng, self.files = np.random.default_rng(seed), 0
        fleet = simulate_fleet(24, 76, seed, thieves=0.3)
        self.truth, self.ids = readings_to_frame(fleet.readings), fleet.readings.meter_ids
        self.today = self.truth["timestamp"].min() + 62 * 7 * DAY
        for meter_id, days_ago in zip(self.ids, (200, 100, 30, 0, -20), strict=False):
            steals = (pl.col("meter_id") == meter_id) & (self.today - days_ago * DAY < STAMP)
            share = pl.when(steals).then(0.3).otherwise(1)
            self.truth = self.truth.with_columns((pl.col("kwh") * share).round(3))
        self.add(self.truth.filter(self.today > STAMP))

    def add(self, rows, options=None):
        self.files += 1
        rows.write_parquet(path := self.workspace.root.with_name(f"{self.files}.parquet"))
        take_in(self.workspace, [path], options)

    def some(self, count):
        return pl.col("meter_id").is_in(self.rng.choice(self.ids, count, replace=False).tolist())

    def earlier(self):
        return self.today - int(self.rng.choice([2, 5, 20, 100, 300])) * DAY

    def next_days(self, days=None, change=lambda rows: rows):
        start, self.today = self.today, self.today + (days or int(self.rng.integers(1, 6))) * DAY
        self.add(change(self.truth.filter(STAMP.is_between(start, self.today, "left"))))

    def some_are_late(self):
        self.next_days(change=lambda rows: rows.filter(~self.some(3)))

    def blackout(self):
        cut = pl.when(self.some(14) & (self.today + DAY / 3 > STAMP)).then(0.0)
        self.next_days(1, lambda rows: rows.with_columns(kwh=cut.otherwise("kwh")))

    def correction(self):
        start, factor = self.earlier(), self.rng.choice([0.0, 0.3, 1.0])
        span = STAMP.is_between(start, min(start + 30 * DAY, self.today), "left")
        rows = self.truth.filter(span, self.some(2))
        self.add(rows.with_columns(pl.col("kwh") * factor), ReadOptions(any_scale=True))

    def event(self):
        code = self.rng.choice(["move_in", "power_outage", "meter_swap", "disconnected"])
        rows = pl.DataFrame({"meter_id": self.ids}).filter(self.some(4))
        self.add(rows.with_columns(timestamp=self.earlier(), code=pl.lit(str(code))))

    def inspection(self):
        rows = pl.DataFrame({"meter_id": self.ids}).filter(self.some(6))
        self.add(rows.with_columns(date=self.earlier().date(), outcome=pl.lit("honest")))

    def withdrawal(self):
        if later := Store(self.workspace.store).batch_ids[1:]:
            batches.withdraw(self.workspace, str(self.rng.choice(later)))
            batches.refresh(self.workspace)

    def promotion(self):
        self.models = (
            self.champions if len(self.models) == 1 else {"interval": self.models["interval"]}
        )

    def interruption(self):
        self.next_days(7)
        parts = self._parts()
        next(parts)
        parts.close()

    def lost_segments(self):
        shutil.rmtree(self.workspace.cache / "segments", ignore_errors=True)

    def tonight(self):
        return pl.concat(self._parts()).sort("meter_id")

    def from_nothing(self):
        """Through another path to the store, beside which there is no cache."""
        link = self.workspace.root.with_name("store")
        if not link.exists():
            link.symlink_to(self.workspace.store)
        return self._make_context(Store(link)).score_fleet().sort("meter_id")

    def _parts(self):
        store = Store(self.workspace.store)
        return nightly.score_nightly(self.workspace, "a", store, self._make_context(store))

    def _make_context(self, store):
        return ScoringContext(store, Scorer(self.models, self.workspace.settings))


STEPS = {
    Utility.next_days: 8,
    Utility.some_are_late: 2,
    Utility.blackout: 2,
    Utility.correction: 3,
    Utility.event: 2,
    Utility.inspection: 1,
    Utility.withdrawal: 2,
    Utility.promotion: 1,
    Utility.interruption: 1,
    Utility.lost_segments: 1,
}


@pytest.mark.parametrize(("seed", "timezone"), [(0, "UTC"), (1, "America/Sao_Paulo")])
def test_any_sequence_of_nights_ends_as_a_run_from_nothing(
    promoted_workspace, tmp_path, monkeypatch, seed, timezone
):
    monkeypatch.setattr(nightly, "READINGS_PER_PAGE", 80_000)
    utility = Utility(tmp_path, load_champions(promoted_workspace), seed, timezone)
    steps = [step for step, count in STEPS.items() for _ in range(count)]
    seen = set(utility.tonight()["status"])
    for place in utility.rng.permutation(len(steps)):
        steps[place](utility)
        results = utility.tonight()
        assert_frame_equal(results, utility.from_nothing(), rel_tol=1e-4)
        seen |= set(results["status"])
    assert {"lead", "watch", "clear"} <= seen


def test_daily_meters_are_scored_beside_an_interval_champion(promoted_workspace, tmp_path):
    utility = Utility(tmp_path, load_champions(promoted_workspace), 3)
    utility.models = utility.champions
    daily_totals = (
        utility.truth.filter(utility.today > STAMP, pl.col("meter_id").is_in(utility.ids[:4]))
        .group_by(pl.col("meter_id") + "-daily", STAMP.dt.truncate("1d"))
        .agg(pl.sum("kwh"))
    )
    utility.add(daily_totals)
    for _ in ("without checkpoints", "with checkpoints"):
        results = utility.tonight()
        assert set(results["meter_id"]) == {*utility.ids, *daily_totals["meter_id"]}
        assert_frame_equal(results, utility.from_nothing(), rel_tol=1e-4)


def test_meters_that_change_resolution_score_as_in_a_run_from_nothing(promoted_workspace, tmp_path):
    utility = Utility(tmp_path, load_champions(promoted_workspace), 4)
    utility.models, changed_ids = utility.champions, utility.ids[-8:]
    is_changed = pl.col("meter_id").is_in(changed_ids)

    def sum_changed_by_day(rows):
        totals = rows.filter(is_changed).group_by("meter_id", STAMP.dt.truncate("1d"))
        return pl.concat([rows.filter(~is_changed), totals.agg(pl.sum("kwh"))], how="diagonal")

    def score_changed():
        results = utility.tonight()
        assert_frame_equal(results, utility.from_nothing(), rel_tol=1e-4)
        return results.filter(is_changed)

    assert "interval" in score_changed()["detector"]
    for day_count in (1, 1, 20, 70):
        utility.next_days(day_count, sum_changed_by_day)
        results = score_changed()
        assert results["scored_through"].max() == (utility.today - DAY).date()
    assert set(results["detector"].drop_nulls()) <= {"history", "indicator"}
    assert results["probability"].count() >= 6
    utility.next_days(1)
    score_changed()


def test_a_night_looks_at_each_meter_a_few_times_however_long_its_history(
    promoted_workspace, tmp_path, monkeypatch
):
    utility, looked = Utility(tmp_path, load_champions(promoted_workspace), 2), []
    utility.tonight()
    scores = Looks.scores

    def counted(self, meters, *others, **options):
        looked.append(len(meters))
        return scores(self, meters, *others, **options)

    monkeypatch.setattr(Looks, "scores", counted)
    for _ in range(7):
        utility.next_days(1)
        utility.tonight()
    assert 7 <= sum(looked) / len(utility.ids) < 21
