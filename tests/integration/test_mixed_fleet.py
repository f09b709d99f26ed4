"""Random sequences of operations on a mixed fleet, checked against `FleetModel` after each one."""

import datetime as dt
import os
import shutil
import tempfile
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from polars import selectors
from polars.testing import assert_frame_equal

from meterwatch.core.clock import date_of
from meterwatch.operations.contexts import load_context
from meterwatch.settings.workspace import Workspace
from meterwatch.simulate import write_fleet
from meterwatch.state import lead_actions, lead_events, lead_queue
from meterwatch.state.inspections import load_fleet
from meterwatch.store import batches
from meterwatch_flows import api
from tests.integration.fleet_model import (
    BILLED,
    CATEGORY,
    DAILY,
    HALF_HOURLY,
    INSPECTION,
    Entry,
    FleetModel,
)
from tests.registry.conftest import new_version  # noqa: F401
from tests.support import change_settings, copy_of, run, take_in

pytestmark = pytest.mark.story

SEQUENCE_COUNT = int(os.environ.get("METERWATCH_SEQUENCES", 4))
DAY = dt.timedelta(days=1)
METER_COUNT, WEEK_COUNT = 40, 30
FIRST_DATE = dt.date(2026, 1, 5)
HISTORY_END = FIRST_DATE + (14 * 7 - 1) * DAY
"""The last date that is loaded at the start. Some meters change kind before it, and some after."""
FUTURE_DATE = dt.date(2052, 3, 1)
FILE_NAMES = {HALF_HOURLY: "readings", DAILY: "daily_readings", BILLED: "bills"}


def format_meter_ids(*numbers):
    return [f"SIM-{number:06}" for number in numbers]


THEFT_ONSETS = dict(
    zip(
        format_meter_ids(1, 2, 30),  # daily, billed and half-hourly
        [HISTORY_END - days * DAY for days in (35, 120, 28)],
        strict=True,
    )
)
REPORTED_SHARE = 0.1
OUTCOMES = ("theft", "honest", "fault", "no_access")
NEW_METER_IDS = format_meter_ids(39, 40)
"""They are in no table until their first delivery."""
HONEST_IDS = format_meter_ids(*range(3, 13), 31, 32)
"""One of each pair of kinds, and more. Together they are still a minority of the fleet."""

thief_ids = st.sampled_from(list(THEFT_ONSETS))
honest_ids = st.sampled_from(HONEST_IDS)
inspected_ids = st.sampled_from([*THEFT_ONSETS, HONEST_IDS[0]])


def select_rows(tables, *conditions):
    return {kind: rows.filter(*conditions) for kind, rows in tables.items()}


def apply_thefts(tables):
    onset = pl.col("meter_id").replace_strict(THEFT_ONSETS, default=None)
    share = pl.when(pl.col("date") >= onset).then(REPORTED_SHARE).otherwise(1)
    return {
        kind: rows.with_columns((pl.col("kwh") * share).round(3)) for kind, rows in tables.items()
    }


def to_model_rows(kind, rows):
    """Return the `rows` of one `kind` of use in the form of `Entry.rows`."""
    if kind == BILLED:
        bills = rows.select("meter_id", "start", "date", "kwh").iter_rows()
        return {(kind, meter_id, end): (start, kwh) for meter_id, start, end, kwh in bills}
    totals = rows.group_by("meter_id", "date").agg((pl.col("kwh") * 1000).round().sum() / 1000)
    return {(kind, meter_id, date): kwh for meter_id, date, kwh in totals.iter_rows()}


def to_export(kind, rows):
    """Return the columns of `rows` that a utility exports for that `kind` of use."""
    end = pl.col("date").alias("end")
    time_columns = {HALF_HOURLY: ["timestamp"], DAILY: ["date"], BILLED: ["start", end]}
    return rows.select("meter_id", *time_columns[kind], "kwh")


def read_true_use(directory):
    """Return the simulated rows by kind, each with the `date` that delivers it. Days are whole."""
    tables = {
        kind: pl.read_parquet(directory / f"{name}.parquet") for kind, name in FILE_NAMES.items()
    }
    date = pl.col("timestamp").dt.date()
    return {
        HALF_HOURLY: tables[HALF_HOURLY]
        .with_columns(date=date)
        .filter(pl.len().over("meter_id", "date") == 48),
        DAILY: tables[DAILY].with_columns(date=date),
        BILLED: tables[BILLED].filter(pl.col("start") < pl.col("end")).rename({"end": "date"}),
    }


@dataclass(frozen=True)
class InitialState:
    workspace: Workspace
    true_use: dict
    entries: list


@pytest.fixture
def initial_state(promoted_workspace, new_version, tmp_path):  # noqa: F811
    """An honest history, a champion for `history`, and two versions of `interval`."""
    write_fleet(tmp_path / "fleet", METER_COUNT, WEEK_COUNT, thieves=0, mixed=True)
    true_use = read_true_use(tmp_path / "fleet")
    is_old = ~pl.col("meter_id").is_in(NEW_METER_IDS)
    history = select_rows(true_use, is_old, pl.col("date") <= HISTORY_END)
    meters = pl.read_parquet(tmp_path / "fleet/meters.parquet").filter(is_old)
    exports = {"meters": meters} | {kind: to_export(kind, rows) for kind, rows in history.items()}
    for name, rows in exports.items():
        rows.write_parquet(tmp_path / f"{name}.parquet")

    root = api.init(tmp_path / "workspace")
    # Thresholds from so few meters are high. This budget also makes leads of some honest meters.
    change_settings(root, history={"injected_examples": 3000}, leads={"false_alarms": 0.2})
    workspace = Workspace.open(root)
    take_in(workspace, [tmp_path / f"{name}.parquet" for name in exports])
    api.train(root, "history", trials=1)
    for label, shift in (("first", 0), ("second", 0.1)):
        new_version(workspace, label, shift=shift)
    for detector in ("interval", "history"):
        api.promote(root, detector, "first model", version=1, force=True)
    entries = [Entry(to_model_rows(kind, rows)) for kind, rows in history.items()]
    categories = {(CATEGORY, row["meter_id"]): row["category"] for row in meters.to_dicts()}
    return InitialState(workspace, true_use, [*entries, Entry(categories)])


class MixedFleetMachine(RuleBasedStateMachine):
    """Each rule changes the workspace and the model alike."""

    def __init__(self, initial_state, parent_directory):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp(dir=parent_directory))
        self.workspace = copy_of(initial_state.workspace, self.directory / "workspace")
        self.root, self.file_numbers = self.workspace.root, count()
        self.true_use, self.today = initial_state.true_use, HISTORY_END
        self.true_rows = {
            key: value
            for table in self.true_use.items()
            for key, value in to_model_rows(*table).items()
        }
        self.tampered_use = apply_thefts(self.true_use)
        self.model = FleetModel(list(initial_state.entries), {"interval": 1, "history": 1})
        self.deliveries = []
        """The batch ids of each operation that can be withdrawn."""
        self.lead_ids, self.results, self.seen_statuses = {}, None, set()
        for meter_id in THEFT_ONSETS:
            self.resend_theft_period(meter_id, self.tampered_use)
        self.deliveries.clear()

    def teardown(self):
        shutil.rmtree(self.directory)

    def ingest(self, *files):
        """Ingest `files`, each a frame and its model rows, as one delivery."""
        # The reader tells bills from readings with a start and an end by the file's name.
        stems = ["bills" if "end" in frame.columns else "export" for frame, _ in files]
        paths = [self.directory / f"{stem}-{next(self.file_numbers)}.parquet" for stem in stems]
        for path, (frame, _) in zip(paths, files, strict=True):
            frame.write_parquet(path)
        batch_ids = []
        for admission, (_, rows) in zip(take_in(self.workspace, paths), files, strict=True):
            if admission.new:
                self.model.entries.append(Entry(rows, admission.batch_id))
                batch_ids.append(admission.batch_id)
            else:
                assert rows.items() <= self.model.merge_rows().items(), "a change was skipped"
        if batch_ids:
            self.deliveries.append(batch_ids)

    def ingest_use(self, tables):
        tables = {kind: rows for kind, rows in tables.items() if rows.height}
        self.ingest(*((to_export(*table), to_model_rows(*table)) for table in tables.items()))

    def resend_theft_period(self, meter_id, tables):
        period = pl.col("date").is_between(THEFT_ONSETS[meter_id], self.today)
        self.ingest_use(select_rows(tables, period, pl.col("meter_id") == meter_id))

    @rule(day_count=st.sampled_from([7, 1, 10]), late_ids=st.lists(honest_ids, max_size=2))
    def deliver_days(self, day_count, late_ids):
        """The meters in `late_ids` send no readings for these days."""
        first_date, self.today = self.today + DAY, self.today + day_count * DAY
        tables = select_rows(self.tampered_use, pl.col("date").is_between(first_date, self.today))
        on_time = select_rows(tables, ~pl.col("meter_id").is_in(late_ids))
        self.ingest_use(on_time | {BILLED: tables[BILLED]})

    @rule(meter_id=thief_ids)
    def correct_theft(self, meter_id):
        self.resend_theft_period(meter_id, self.true_use)

    @rule(meter_id=thief_ids)
    def revert_correction(self, meter_id):
        """Send the true readings, and then the tampered ones again."""
        self.correct_theft(meter_id)
        self.check_against_model()
        self.resend_theft_period(meter_id, self.tampered_use)

    @rule(meter_id=honest_ids, age_days=st.sampled_from([10, 40, 90]))
    def send_other_resolution(self, meter_id, age_days):
        """Send five earlier days again: half-hours as daily totals, or daily totals as half-hours.

        The totals differ by 2%, which shows whose kWh are in force.
        """
        first_date = self.today - age_days * DAY
        period = pl.col("date").is_between(first_date, first_date + 4 * DAY)
        tables = select_rows(self.true_use, period, pl.col("meter_id") == meter_id)
        totals = tables[HALF_HOURLY].group_by("meter_id", "date", maintain_order=True)
        offsets = pl.DataFrame({"offset": [index * DAY / 48 for index in range(48)]})
        half_hours = tables[DAILY].join(offsets, how="cross", maintain_order="left_right")
        variation = 0.8 + 0.4 * (pl.col("offset").dt.total_hours() % 2)
        resent = {
            DAILY: totals.agg((pl.sum("kwh") * 1.02).round(3)),
            HALF_HOURLY: half_hours.with_columns(
                timestamp=pl.col("timestamp") + pl.col("offset"),
                kwh=(pl.col("kwh") * 1.02 / 48 * variation).round(3),
            ),
        }
        self.ingest_use(resent)

    @rule(meter_ids=st.lists(honest_ids, min_size=5, unique=True))
    def send_future_timestamps(self, meter_ids):
        """Each meter's last row arrives again, dated decades ahead. The model ignores it."""
        last_dates = self.model.compute_last_dates()
        is_last = pl.col("date") == pl.col("meter_id").replace_strict(last_dates, default=None)
        files = []
        for kind, rows in select_rows(self.true_use, is_last).items():
            rows = rows.filter(pl.col("meter_id").is_in(meter_ids)).unique("meter_id", keep="last")
            shift = pl.lit(FUTURE_DATE) - pl.col("date")
            rows = rows.sort("meter_id").with_columns(selectors.temporal() + shift)
            files += [(to_export(kind, rows), {})] if rows.height else []
        self.ingest(*files)

    @rule(meter_id=inspected_ids, change_count=st.sampled_from([4, 3, 1]))
    def toggle_exemption(self, meter_id, change_count):
        """From the third change on, each file repeats an earlier one byte for byte."""
        for _ in range(change_count):
            is_exempt = self.model.compute_categories()[meter_id] == "school"
            category = "residential" if is_exempt else "school"
            rows = pl.DataFrame({"meter_id": [meter_id], "category": [category]})
            self.ingest((rows, {(CATEGORY, meter_id): category}))

    @precondition(lambda self: self.deliveries)
    @rule(age=st.integers(0, 3))
    def withdraw_delivery(self, age):
        batch_ids = self.deliveries.pop(-1 - age % len(self.deliveries))
        for batch_id in batch_ids:
            batches.withdraw(self.workspace, batch_id)
        batches.refresh(self.workspace)
        self.model.entries = [e for e in self.model.entries if e.batch_id not in batch_ids]

    @rule(
        meter_id=inspected_ids,
        outcomes=st.lists(st.sampled_from(OUTCOMES), min_size=1, max_size=3),
        channel=st.sampled_from(["dated", "undated", "file"]),
    )
    def report_outcomes(self, meter_id, outcomes, channel):
        """Report `outcomes` one after the other, for the watermark's date."""
        date = self.model.compute_watermark()
        key = (INSPECTION, meter_id, date, channel != "undated")
        for outcome in outcomes:
            row = {"meter_id": meter_id, "outcome": outcome}
            if channel == "file":
                self.ingest((pl.DataFrame([row | {"date": date}]), {key: outcome}))
                continue
            api.record_inspections(self.root, [row | {"date": date} if key[3] else row])
            if channel == "dated" or outcome != "no_access":  # undated, it is another visit
                self.model.entries.append(Entry({key: outcome}))

    def list_dated_inspections(self):
        rows = self.model.merge_rows(INSPECTION)
        return [key for key, outcome in rows.items() if key[3] and outcome != "retracted"]

    @precondition(list_dated_inspections)
    @rule()
    def retract_outcome(self):
        _, meter_id, date, _ = key = self.list_dated_inspections()[-1]
        row = {"meter_id": meter_id, "date": date, "outcome": "retracted"}
        api.record_inspections(self.root, [row])
        self.model.entries.append(Entry({key: "retracted"}))

    @rule(meter_id=thief_ids)
    def toggle_dismissal(self, meter_id):
        lead = lead_queue.read_leads(self.workspace).filter(meter_id=meter_id)
        if lead.is_empty():
            return
        if self.model.dismissed_through.pop(meter_id, None):
            lead_actions.record_action(self.workspace, lead, "reopened", "an analyst")
        else:
            lead_actions.record_action(self.workspace, lead, "dismissed", "an analyst", "empty")
            self.model.dismissed_through[meter_id] = lead["scored_through"].item()

    @rule()
    def promote_or_roll_back(self):
        if self.model.champions["interval"] == 1:
            api.promote(self.root, "interval", "a test", version=2, force=True)
            self.model.champions["interval"] = 2
        else:
            api.rollback(self.root, "interval", "a test")
            self.model.champions["interval"] = 1

    @rule(drops_cache=st.booleans())
    def restart(self, drops_cache):
        """A new process, with or without the cache, lists what this one did."""
        if drops_cache:
            shutil.rmtree(self.workspace.cache, ignore_errors=True)
        run(self.root, "score", "--out", self.directory / "leads.parquet")
        results = pl.read_parquet(self.directory / "leads.parquet")
        assert_frame_equal(results, self.results, rel_tol=1e-4)

    @invariant()
    def check_against_model(self):
        self.results = api.score(self.root).leads
        assert sorted(self.results["meter_id"]) == self.model.list_meter_ids()
        self.check_stored_data()
        self.check_statuses()
        self.check_planted_thieves()
        self.check_lead_records()
        self.seen_statuses.update(self.results["status"])

    def check_stored_data(self):
        fleet = load_fleet(self.workspace)
        assert date_of(fleet.watermark_day) == self.model.compute_watermark()
        categories = dict(fleet.tables.meters.select("meter_id", "category").rows())
        assert categories == self.model.compute_categories()

        context, periods = load_context(self.workspace, fleet), {}
        for readings in fleet.partitions():
            days = context.prepare_inputs(readings).days.measured()
            meter_ids = np.repeat(days.meter_ids, days.counts).tolist()
            keys = zip(meter_ids, map(date_of, days.days), strict=True)
            periods |= dict(zip(keys, zip(days.lengths, days.kwh, strict=True), strict=True))
        expected = self.model.compute_periods()
        for key in self.model.list_isolated_totals():  # see "One history per meter" in inputs.md
            if key not in periods:
                del expected[key]
        assert sorted(periods.keys() ^ expected.keys()) == []
        for key, (day_count, kwh) in expected.items():
            assert abs(periods[key][1] - kwh) < 1e-3, key
            # Without a bill before it, a bill's `start` may be the date of the previous reading.
            assert periods[key][0] in (day_count, max(day_count - 1, 1)), key

    def check_statuses(self):
        last_dates, categories = self.model.compute_last_dates(), self.model.compute_categories()
        inspections = self.model.compute_inspections_in_force()
        for result in self.results.to_dicts():
            meter_id, status = result["meter_id"], result["status"]
            assert result["scored_through"] == last_dates[meter_id], result
            assert (status == "exempt") == (categories.get(meter_id) == "school"), result
            assert status != "check_meter", result  # no meter is dead, stuck or silent
            if status == "insufficient_data":
                assert meter_id in NEW_METER_IDS, result
            if result["detector"]:
                assert result["model_version"] == self.model.champions[result["detector"]], result
            date, outcome = inspections.get(meter_id, (None, None))
            has_newer_change = date and result["onset"] and result["onset"] > date
            if status != "exempt" and not has_newer_change:
                assert (status == "confirmed") == (outcome in ("theft", "fault")), result
                assert status == "clear" or outcome != "honest", result
            if status == "dismissed":
                assert meter_id in self.model.dismissed_through, result

    def check_planted_thieves(self):
        """While all its readings since the onset are tampered with, a thief is the same lead."""
        stored_rows = self.model.merge_rows(HALF_HOURLY, DAILY, BILLED)
        inspections, categories = (
            self.model.compute_inspections_in_force(),
            self.model.compute_categories(),
        )
        for meter_id, onset in THEFT_ONSETS.items():
            is_tampered = {
                value != self.true_rows[key]
                for key, value in stored_rows.items()
                if key[1] == meter_id and key[2] >= onset
            }
            result = self.results.row(by_predicate=pl.col("meter_id") == meter_id, named=True)
            if is_tampered == {False}:
                assert result["status"] not in ("lead", "dismissed"), result
            elif (
                is_tampered == {True}
                and meter_id not in inspections
                and categories[meter_id] != "school"
            ):
                is_dismissed = meter_id in self.model.dismissed_through
                assert result["status"] == ("dismissed" if is_dismissed else "lead"), result
                assert result["lead_id"] == self.lead_ids.get(meter_id, result["lead_id"]), result
            if result["lead_id"]:
                self.lead_ids[meter_id] = result["lead_id"]

    def check_lead_records(self):
        """The published list, the count in `status` and the lead events agree with the results."""
        lead_ids = self.results.filter(status="lead")["lead_id"].to_list()
        page, next_cursor = lead_queue.read_open_leads_page(self.workspace, 0, METER_COUNT)
        assert (page["lead_id"].to_list(), next_cursor) == (lead_ids, None)
        status = api.status(self.root)
        assert status["open_leads"] == len(lead_ids)
        for detector, version in self.model.champions.items():
            assert status["detectors"][detector]["champion"] == version

        unclosed_ids = set()
        for lead_id, event in lead_events.read_lead_events(self.workspace)[
            "lead_id", "event"
        ].rows():
            assert event == ("closed" if lead_id in unclosed_ids else "opened"), lead_id
            unclosed_ids ^= {lead_id}
        listed = self.results.filter(pl.col("status").is_in(["lead", "dismissed"]))
        assert unclosed_ids == set(listed["lead_id"])


def run_every_operation(machine):
    """Run a fixed sequence, since a few random ones would miss some operations and statuses."""
    daily_id, billed_id, half_hourly_id = THEFT_ONSETS
    steps = [
        (machine.deliver_days, 7, HONEST_IDS[:2]),
        (machine.send_future_timestamps, HONEST_IDS),
        (machine.report_outcomes, daily_id, ["theft", "no_access"], "undated"),
        (machine.toggle_dismissal, billed_id),
        (machine.deliver_days, 1, []),
        (machine.report_outcomes, half_hourly_id, ["theft", "honest", "theft"], "file"),
        (machine.retract_outcome,),
        (machine.promote_or_roll_back,),
        (machine.revert_correction, half_hourly_id),
        (machine.toggle_dismissal, billed_id),
        (machine.send_other_resolution, HONEST_IDS[1], 90),
        (machine.send_other_resolution, HONEST_IDS[2], 10),
        (machine.correct_theft, billed_id),
        (machine.withdraw_delivery, 0),
        (machine.toggle_exemption, billed_id, 3),
        (machine.deliver_days, 10, []),
        (machine.report_outcomes, half_hourly_id, ["theft", "honest"], "dated"),
        (machine.promote_or_roll_back,),
        (machine.restart, True),
    ]
    machine.check_against_model()
    for operation, *arguments in steps:
        operation(*arguments)
        machine.check_against_model()


def test_operation_sequences_on_a_mixed_fleet_match_the_model(initial_state, tmp_path):
    machine = MixedFleetMachine(initial_state, tmp_path)
    run_every_operation(machine)
    assert {"lead", "clear", "confirmed", "dismissed", "exempt"} <= machine.seen_statuses

    @seed(0)
    def create_machine():
        return MixedFleetMachine(initial_state, tmp_path)

    options = settings(
        max_examples=SEQUENCE_COUNT,
        stateful_step_count=10,
        phases=[Phase.generate],  # shrinking would replay minutes of steps
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(create_machine, settings=options)
