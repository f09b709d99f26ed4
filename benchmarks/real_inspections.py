"""The two public sets of real inspections, and the metrics reported on them."""

from pathlib import Path

import polars as pl

from meterwatch.core.arrays import Flags, Floats
from meterwatch.ml import metrics

FIGURES = {
    "ROC-AUC": metrics.roc_auc,
    "PR-AUC": metrics.pr_auc,
    "recall at 1%": lambda scores, thefts: metrics.recall_at(scores[thefts], scores[~thefts]),
    "precision, top 100": lambda scores, thefts: metrics.precision_in_top(scores, thefts, 100),
}


def read_idb(data: Path, part: str) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Return the readings, inspections and meters of `part`: `train` (to 2017) or `test` (2018)."""
    names = (f"readings_{part}", f"inspections_{part}", "meters")
    readings, inspections, meters = (pl.read_parquet(data / f"idb/{n}.parquet") for n in names)
    return readings, inspections, meters.join(inspections, "meter_id", "semi")


def read_sgcc(data: Path) -> pl.DataFrame:
    """Return January 2014 as published, in text: `CONS_NO`, `FLAG` and a column per day."""
    return pl.read_csv(data / "sgcc/january_2014.csv", infer_schema=False)


def get_sgcc_inspections(customers: pl.DataFrame) -> pl.DataFrame:
    """Return one undated inspection per row of `customers`, from its `FLAG`."""
    outcome = pl.col("FLAG").replace_strict({"0": "honest", "1": "theft"})
    return customers.select(meter_id="CONS_NO", date=pl.lit(None, pl.Date), outcome=outcome)


def format_metrics(scores: Floats, thefts: Flags, meter_ids: list[str]) -> list[str]:
    """Format each of `FIGURES` with its 95% interval from resampling `meter_ids`."""
    cells = []
    for figure in FIGURES.values():
        value, low, high = metrics.by_meter(
            lambda rows, figure=figure: figure(scores[rows], thefts[rows]), meter_ids
        )
        cells.append(f"{value:.3f} ({low:.3f}–{high:.3f})")
    return cells
