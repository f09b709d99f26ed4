"""The history detector on bills, beside a LightGBM script with 17 summaries of each meter.

    python -m benchmarks.bills [--data DIR]

london  real homes' days, cut into bills of one to six months, with simulated theft and remarks
idb     real inspections, with each monthly reading given as a bill
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl

from benchmarks import real_inspections as real
from benchmarks.commands import BenchmarkWorkspace
from benchmarks.real_weeks import parser_with_data, print_table
from meterwatch.core.arrays import Floats
from meterwatch.data import split
from meterwatch.data.tables import Tables, combine
from meterwatch.ml.metrics import roc_auc
from meterwatch.simulate.bills import tables_from

COPIES = 8
"""Each home is billed this many times over, on other days. Its copies stay on one side."""


def london(data: Path) -> tuple[Tables, Tables]:
    days = pl.read_parquet(data / "homes" / "london_daily.parquet").sort("meter_id", "timestamp")
    homes = {}
    for (meter_id,), home in days.partition_by("meter_id", as_dict=True).items():
        day = home["timestamp"].dt.date().to_physical().to_numpy()
        kwh = np.interp(np.arange(day[0], day[-1] + 1), day, home["kwh"])
        if len(kwh) >= 365:
            homes |= {f"{meter_id}/{copy}": (int(day[0]), kwh) for copy in range(COPIES)}
    tables = tables_from(homes, np.random.default_rng(0))
    ids = tables.meters["meter_id"]
    tested = split.lottery(ids.str.split("/").list.first(), "benchmark") < 0.3
    return _only(tables, ids.filter(~tested)), _only(tables, ids.filter(tested))


def _only(tables: Tables, meter_ids: pl.Series) -> Tables:
    own = pl.col("meter_id").is_in(meter_ids.to_list())
    return replace(
        tables, bills=tables.bills.filter(own), inspections=tables.inspections.filter(own)
    )


def idb(data: Path) -> tuple[Tables, Tables]:
    def part(name: str) -> Tables:
        start = pl.col("timestamp").dt.date()
        readings, inspections, meters = real.read_idb(data, name)
        bills = readings.drop_nulls().select(
            "meter_id", "kwh", start=start, end=start.dt.month_end()
        )
        return Tables(combine("meters", [meters]), inspections, bills=combine("bills", [bills]))

    return part("train"), part("test")


def before_visits(tables: Tables) -> Tables:
    """The inspected meters, as they were known before the crew came."""
    bills = tables.bills.join(tables.inspections.select("meter_id", "date"), "meter_id")
    return replace(tables, bills=bills.filter(pl.col("end") < pl.col("date")).drop("date"))


def summaries(tables: Tables) -> pl.DataFrame:
    dials = (pl.col("new_reading") - pl.col("old_reading")).clip(0)
    bills = pl.concat(
        [tables.bills, pl.DataFrame(schema={"remark": pl.String, "tariff": pl.String})],
        how="diagonal",
    )
    kwh, gap = pl.coalesce("kwh", dials), pl.col("end").diff().dt.total_days()
    rate = kwh / gap
    figures = [
        *(kwh.mean(), kwh.std(), kwh.min(), kwh.max(), (kwh == 0).mean()),
        *(rate.mean(), rate.std(), rate.tail(2).mean() / rate.mean()),
        *(pl.len(), gap.mean(), pl.col("estimated").sum(), pl.col("serial").n_unique()),
        *(pl.col("remark").count(), pl.col("remark").n_unique()),
        (pl.col("remark") == "seal broken").sum(),
        *(pl.col("tariff").n_unique(), (pl.col("tariff") == "farm").sum()),
    ]
    named = (figure.cast(pl.Float64).alias(f"f{i}") for i, figure in enumerate(figures))
    rows = bills.sort("end").group_by("meter_id").agg(named)
    attributes = tables.meters.with_columns(pl.col(pl.String).exclude("meter_id").rank("dense"))
    return tables.inspections.select("meter_id").join(
        rows.join(attributes, "meter_id"), "meter_id", "left", maintain_order="left"
    )


def script(train: Tables, test: Tables) -> Floats:
    known, asked = (summaries(before_visits(t)).drop("meter_id").to_numpy() for t in (train, test))
    options = {"objective": "binary", "learning_rate": 0.03, "num_leaves": 15, "verbosity": -1}
    thefts = (train.inspections["outcome"] == "theft").to_numpy()
    return np.asarray(lightgbm.train(options, lightgbm.Dataset(known, thefts), 300).predict(asked))


def to_files(tables: Tables, *names: str) -> dict[str, pl.DataFrame]:
    """Return the tables in `names` as input files, without their empty columns."""
    return {
        f"{name}.parquet": pl.DataFrame([c for c in getattr(tables, name) if c.count()])
        for name in names
    }


def row(name: str, train: Tables, test: Tables) -> list[str]:
    started, blind = time.perf_counter(), before_visits(test)
    with tempfile.TemporaryDirectory() as directory:
        files = to_files(train, "bills", "meters", "inspections")
        workspace = BenchmarkWorkspace.train_champion(Path(directory), files, "history", "boosted")
        seconds = time.perf_counter() - started
        results = workspace.score_files(to_files(blind, "bills", "meters"))
    chances = dict(results.select("meter_id", "probability").drop_nulls().rows())
    ours = np.array([chances.get(each, 0) for each in test.inspections["meter_id"]])
    thefts = (test.inspections["outcome"] == "theft").to_numpy()
    four = blind.bills.group_by("meter_id").len().filter(pl.col("len") >= 4)["meter_id"]
    judged = np.mean([each in chances for each in four])
    aucs = (f"{roc_auc(scores, thefts):.3f}" for scores in (ours, script(train, test)))
    return [name, f"{len(thefts):,}", *aucs, f"{judged:.1%}", f"{seconds:.0f}"]


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("sets", nargs="*", default=["london", "idb"])
    options = parser.parse_args()
    rows = [row(name, *{"london": london, "idb": idb}[name](options.data)) for name in options.sets]
    header = ["bills", "tested", "ROC-AUC", "the script's", "judged, of those with four bills"]
    print_table([*header, "seconds from init to promote"], rows)


if __name__ == "__main__":
    main()
