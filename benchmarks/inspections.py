"""The history detector on real inspections: trained on them, and trained on injected attacks.

    python -m benchmarks.inspections [--data DIR] [--sets idb sgcc] [--labels inspected injected]

Workspaces are kept in --out, so an interrupted run resumes. Empty it after a change.
"""

import argparse
from pathlib import Path

import polars as pl

from benchmarks import real_inspections as real
from benchmarks.commands import BenchmarkWorkspace, InputFiles
from benchmarks.real_weeks import OUT, parser_with_data, print_table
from meterwatch.data import split

FOLDS = 5


def train_history(
    name: str, files: InputFiles, labels: str, options: argparse.Namespace
) -> BenchmarkWorkspace:
    directory = options.out / f"{name}-{labels}-{options.trials or 'default'}"
    return BenchmarkWorkspace.train_champion(
        directory, files, "history", "boosted", options.trials, history={"labels": labels}
    )


def measure_idb(labels: str, options: argparse.Namespace) -> list[list[str]]:
    names = ("readings.parquet", "inspections.parquet", "meters.parquet")
    files = dict(zip(names, real.read_idb(options.data, "train"), strict=True))
    workspace = train_history("idb", files, labels, options)
    readings, inspections, meters = real.read_idb(options.data, "test")
    results = workspace.score_files({"readings.parquet": readings, "meters.parquet": meters})
    rows = [["IDB 2018", labels, *format_cells(results, inspections)]]
    if labels == "inspected":
        # A missing zone, and a short history, go with theft in this set. Either may be a leak.
        month_counts = readings.filter(pl.col("kwh") >= 0).group_by("meter_id").len()
        complete = inspections.join(month_counts.filter(len=12), "meter_id", "semi").join(
            meters.drop_nulls("zone"), "meter_id", "semi"
        )
        readings_only = workspace.score_files({"readings.parquet": readings})
        rows += [
            ["… with a zone and 12 months", labels, *format_cells(results, complete)],
            ["… scored without attributes", labels, *format_cells(readings_only, inspections)],
        ]
        importances = workspace.load_champion("history").model.reliance()
        shares = sorted(importances.items(), key=lambda item: -item[1])
        print("IDB feature importance:", ", ".join(f"{name} {share:.0%}" for name, share in shares))
    return rows


def measure_sgcc(labels: str, options: argparse.Namespace) -> list[list[str]]:
    """Cross-validate over folds that are independent of the product's own split."""
    customers, results = real.read_sgcc(options.data), []
    folds = (split.lottery(customers["CONS_NO"], "benchmark") * FOLDS).astype(int)
    for fold in range(FOLDS):
        files = {"train.csv": customers.filter(folds != fold)}
        workspace = train_history(f"sgcc-{fold}", files, labels, options)
        held_out = customers.filter(folds == fold).drop("FLAG")
        results.append(workspace.score_files({"test.csv": held_out}))
    cells = format_cells(pl.concat(results), real.get_sgcc_inspections(customers))
    return [[f"SGCC January, {FOLDS} folds", labels, *cells]]


def format_cells(results: pl.DataFrame, inspections: pl.DataFrame) -> list[str]:
    """Format the metrics of `results` against `inspections`. An unscored meter ranks last."""
    cases = inspections.join(results, "meter_id", "left", validate="1:1").sort("meter_id")
    scores, thefts = cases["probability"].fill_null(0), cases["outcome"] == "theft"
    lead_share = cases.filter(~thefts)["status"].eq_missing("lead").mean()
    return [
        *real.format_metrics(scores.to_numpy(), thefts.to_numpy(), cases["meter_id"].to_list()),
        f"{lead_share:.2%}",
        f"{cases['probability'].is_null().mean():.2%}",
    ]


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--sets", nargs="+", choices=["idb", "sgcc"], default=["idb", "sgcc"])
    parser.add_argument("--labels", nargs="+", default=["inspected", "injected"])
    parser.add_argument("--trials", type=int, help="in place of the default budget")
    parser.add_argument("--out", type=Path, default=OUT / "inspections")
    options = parser.parse_args()
    rows = []
    for name in options.sets:
        for labels in options.labels:
            rows += {"idb": measure_idb, "sgcc": measure_sgcc}[name](labels, options)
    header = ["tested on inspections of", "trained on labels", *real.FIGURES]
    print_table([*header, "honest called leads", "not scored"], rows)


if __name__ == "__main__":
    main()
