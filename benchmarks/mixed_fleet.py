"""The main job on a mixed fleet cut from real homes, through the commands.

    python -m benchmarks.mixed_fleet --data DIR

It ingests a year of history, trains and promotes, and then ingests and scores a day's files for
each of 28 nights. Each week, the best leads are inspected. It fails if any night's list differs
from the meters ingested so far. All thefts are injected, and the outcomes follow from them.
"""

import datetime as dt
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, cycle
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.real_weeks import parser_with_data
from benchmarks.stopwatch import Cost, meterwatch
from meterwatch.attacks import ATTACKS, inject
from meterwatch.core.arrays import Floats, Rng
from meterwatch.settings.workspace import Workspace
from meterwatch.simulate.reporting import BILL_DAYS, BILLED, DAILY, HALF_HOURLY, KIND_CYCLE
from meterwatch_flows.orchestration import own_server

FIRST_DAY = np.datetime64("2012-10-29")
HISTORY_DAYS, MAX_NIGHTS = 364, 28
DAY_COUNT = HISTORY_DAYS + MAX_NIGHTS
THIEF_STEP = 10
"""Of each pair of kinds, every tenth home steals, starting with the first."""
WEEKLY_INSPECTIONS = 5
SOURCE_KINDS = {
    48: [(HALF_HOURLY, HALF_HOURLY)] * 8 + [pair for pair in KIND_CYCLE if HALF_HOURLY in pair],
    1: [pair for pair in KIND_CYCLE if HALF_HOURLY not in pair],
}
"""The (initial, final) kinds that homes take in turn, by their source's readings per day."""


@dataclass(frozen=True)
class MixedFleet:
    tables: dict[str, pl.DataFrame]
    """Rows by kind of meter. `day_index` is the day, from `FIRST_DAY`, that delivers the row."""
    truth: pl.DataFrame
    """`meter_id`, `kind` and `is_thief` for each home."""


def read_homes(data_directory: Path, max_homes: int) -> Iterator[tuple[str, Floats]]:
    """Yield ids and kWh as (`DAY_COUNT`, slots), for up to `max_homes` homes of each file."""
    seen_ids = set()
    for name, slot_count in (("london", 48), ("nsw", 48), ("london_daily", 1)):
        rows = pl.read_parquet(data_directory / "homes" / f"{name}.parquet").drop_nulls()
        elapsed = pl.col("timestamp") - FIRST_DAY.astype("datetime64[ms]").item()
        rows = rows.with_columns(index=elapsed.dt.total_seconds() // (86_400 // slot_count))
        rows = rows.filter(
            pl.col("index").is_between(0, DAY_COUNT * slot_count - 1),
            ~pl.col("meter_id").is_in(list(seen_ids)),
        )
        for home in rows.sort("meter_id").partition_by("meter_id")[:max_homes]:
            kwh = np.full(DAY_COUNT * slot_count, np.nan)
            kwh[home["index"]] = home["kwh"]
            seen_ids.add(home["meter_id"][0])
            yield home["meter_id"][0], kwh.reshape(DAY_COUNT, slot_count)


def cut_fleet(data_directory: Path, max_homes: int, rng: Rng) -> MixedFleet:
    """Give each home its kinds and perhaps a theft. Some change kind during the nights."""
    kind_cycles = {slot_count: cycle(pairs) for slot_count, pairs in SOURCE_KINDS.items()}
    frames, truth = {HALF_HOURLY: [], DAILY: [], BILLED: []}, []
    home_counters = defaultdict(count)
    for meter_id, kwh in read_homes(data_directory, max_homes):
        initial_kind, final_kind = next(kind_cycles[kwh.shape[1]])
        injection = None
        if next(home_counters[initial_kind, final_kind]) % THIEF_STEP == 0:
            onset = HISTORY_DAYS - rng.integers(*((60, 150) if final_kind == BILLED else (0, 28)))
            attack = ATTACKS[rng.choice(list(ATTACKS))]
            injection = inject(kwh, attack, onset * kwh.shape[1], rng)
        kwh = injection.kwh if injection else kwh
        change_day = rng.integers(HISTORY_DAYS - 120, DAY_COUNT - 7)
        day_kinds = np.where(np.arange(DAY_COUNT) < change_day, initial_kind, final_kind)
        for kind in dict.fromkeys([initial_kind, final_kind]):
            rows = report_use(kwh, kind, np.flatnonzero(day_kinds == kind), rng)
            frames[kind].append(rows.select(pl.lit(meter_id).alias("meter_id"), pl.all()))
        label = " to ".join(dict.fromkeys([initial_kind, final_kind]))
        truth.append({"meter_id": meter_id, "kind": label, "is_thief": injection is not None})
    return MixedFleet({kind: pl.concat(rows) for kind, rows in frames.items()}, pl.DataFrame(truth))


def report_use(kwh: Floats, kind: str, day_indices: np.ndarray, rng: Rng) -> pl.DataFrame:
    """Return the rows that a meter of `kind` sends for `day_indices` of `kwh` (days, slots)."""
    if kind == HALF_HOURLY:
        offsets = np.arange(48) * np.timedelta64(30, "m")
        timestamps = ((FIRST_DAY + day_indices)[:, None] + offsets).astype("datetime64[ms]")
        columns = {"timestamp": timestamps.ravel(), "kwh": kwh[day_indices].ravel()}
        return pl.DataFrame(columns | {"day_index": day_indices.repeat(48)}).drop_nans()
    columns = {"date": FIRST_DAY + day_indices, "kwh": kwh[day_indices].sum(1).round(3)}
    days = pl.DataFrame(columns | {"day_index": day_indices})
    if kind == DAILY:
        return days.drop_nans()
    # A dial also counts the days that the source lacks: they get the period's mean.
    period = (pl.col("day_index") + rng.integers(BILL_DAYS)) // BILL_DAYS
    bills = days.group_by(period=period, maintain_order=True).agg(
        start=pl.min("date"),
        end=pl.max("date"),
        kwh=(pl.col("kwh").drop_nans().mean() * pl.len()).round(),
        day_index=pl.max("day_index"),
    )
    return bills.drop("period").drop_nulls().filter(pl.col("day_index") < DAY_COUNT - 1)


def write_delivery(fleet: MixedFleet, directory: Path, first: int, last: int) -> set[str]:
    """Write the rows of day indices `first` to `last` as a CSV per kind. Return their meter ids."""
    directory.mkdir()
    meter_ids = set()
    for kind, rows in fleet.tables.items():
        rows = rows.filter(pl.col("day_index").is_between(first, last)).drop("day_index")
        if rows.height:
            rows.write_csv(directory / f"{kind}.csv", datetime_format="%Y-%m-%d %H:%M")
            meter_ids.update(rows["meter_id"])
    return meter_ids


def run_nights(
    fleet: MixedFleet, root: Path, known_ids: set[str], night_count: int
) -> tuple[pl.DataFrame, dict[str, list[Cost]]]:
    """Ingest and score each night. Return all the lists, with `night`, and the commands' costs."""
    lists, costs, confirmed_ids = [], {"ingest": [], "score": []}, set()
    for night in range(night_count):
        directory, day_index = root.with_name(f"night-{night}"), HISTORY_DAYS + night
        known_ids = known_ids | write_delivery(fleet, directory, day_index, day_index)
        if night % 7 == 1:
            leads = lists[-1].filter(status="lead").head(WEEKLY_INSPECTIONS)
            inspections = leads.select(
                "meter_id",
                date=pl.lit(FIRST_DAY.item() + dt.timedelta(days=day_index)),
                outcome=pl.when("is_thief").then(pl.lit("theft")).otherwise(pl.lit("honest")),
            )
            if inspections.height:
                inspections.write_csv(directory / "inspections.csv")
            confirmed_ids.update(leads.filter("is_thief")["meter_id"])
        costs["ingest"].append(meterwatch(root, "ingest", directory))
        costs["score"].append(meterwatch(root, "score", "--out", "leads.parquet"))
        listed = pl.read_parquet(root / "leads.parquet", columns=["meter_id", "status"])
        assert sorted(listed["meter_id"]) == sorted(known_ids), (
            f"night {night}: {len(known_ids)} meters in and {listed.height} rows out; "
            f"unmatched ids: {sorted(known_ids ^ set(listed['meter_id']))}"
        )
        assert set(listed.filter(status="confirmed")["meter_id"]) <= confirmed_ids, night
        counts = dict(listed["status"].value_counts().sort("status").rows())
        print(f"night {night + 1}: {len(known_ids)} in, {listed.height} out: {counts}", flush=True)
        listed = listed.join(fleet.truth, "meter_id", maintain_order="left")
        lists.append(listed.with_columns(night=night))
    return pl.concat(lists), costs


def summarize_by_kind(lists: pl.DataFrame) -> pl.DataFrame:
    """Count the meters that were a lead on any night, and the statuses of the last night."""
    meters = lists.group_by("meter_id", "kind", "is_thief").agg(
        was_lead=(pl.col("status") == "lead").any(), status=pl.last("status")
    )
    is_thief, was_lead = pl.col("is_thief"), pl.col("was_lead")
    counts = meters.group_by("kind").agg(
        meters=pl.len(),
        thieves=is_thief.sum(),
        true_leads=(was_lead & is_thief).sum(),
        false_leads=(was_lead & ~is_thief).sum(),
        **{
            status: (pl.col("status") == status).sum()
            for status in ("confirmed", "check_meter", "insufficient_data")
        },
    )
    return counts.sort("kind")


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--max-homes", type=int, default=1000, help="of each of the three files")
    parser.add_argument("--nights", type=int, default=MAX_NIGHTS, choices=range(1, MAX_NIGHTS + 1))
    parser.add_argument("--params", type=Path, help="a params.yaml to use instead of the default")
    arguments = parser.parse_args()
    fleet = cut_fleet(arguments.data, arguments.max_homes, np.random.default_rng(0))
    with tempfile.TemporaryDirectory(prefix="meterwatch-mixed-") as name:
        root, history = Path(name, "workspace"), Path(name, "history")
        meterwatch(root.parent, "init", root)
        if arguments.params:
            arguments.params.copy(root / "params.yaml")
        known_ids = write_delivery(fleet, history, 0, HISTORY_DAYS - 1)
        with own_server(Workspace.open(root)):  # the commands inherit its address
            print(f"ingest of the history: {meterwatch(root, 'ingest', history)}", flush=True)
            print(f"train: {meterwatch(root, 'train')}", flush=True)
            for detector in ("interval", "history"):
                meterwatch(root, "promote", detector, "--reason", "first model", "--force")
            lists, costs = run_nights(fleet, root, known_ids, arguments.nights)
    for command, nightly_costs in costs.items():
        median_seconds = statistics.median(cost.seconds for cost in nightly_costs)
        print(f"{command}, median night: {median_seconds:.1f} s")
    options = {"tbl_hide_column_data_types": True, "tbl_hide_dataframe_shape": True}
    with pl.Config(tbl_formatting="MARKDOWN", tbl_rows=-1, tbl_width_chars=200, **options):
        print(summarize_by_kind(lists))


if __name__ == "__main__":
    main()
