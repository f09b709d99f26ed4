"""Detection of bills that share a key but are parts of one bill, not corrections of it."""

from dataclasses import dataclass

import polars as pl

from meterwatch.data.tables import KEYS, SCHEMAS

MIN_BULK_ROWS = 4
"""Fewer replaced rows than this are taken for corrections, as they are in readings."""
MAX_METER_SHARE, MAX_FILE_SHARE, MAX_LABELLED_SHARE = 0.35, 0.1, 0.25
"""The largest shares of replaced rows that are taken for corrections."""


@dataclass(frozen=True)
class BillConflict:
    replaced_count: int
    row_count: int
    label_column: str | None
    """The evidence column that distinguishes rows with equal keys, such as a rate or a register."""

    def __str__(self) -> str:
        return (
            f"{self.replaced_count:,} of {self.row_count:,} bills would be replaced by a different "
            "row with the same meter, end and serial"
        )


def find_bill_conflict(bills: pl.DataFrame) -> BillConflict | None:
    """Return the conflict if rows of `bills` replace one another in bulk, and None otherwise.

    Exact duplicates count once. Replacement is in bulk if `MIN_BULK_ROWS` rows are replaced and
    they exceed `MAX_FILE_SHARE` of all rows or `MAX_METER_SHARE` of one meter's. Where a column
    labels the rows, either `MIN_BULK_ROWS` or `MAX_LABELLED_SHARE` is enough. So is
    `MAX_FILE_SHARE` of rows replaced by one without kWh, such as a demand charge or a reversal.
    """
    key = pl.struct(KEYS["bills"])
    conflicting = bills.filter(key.is_duplicated()).unique(maintain_order=True)
    conflicting = conflicting.filter(key.is_duplicated())
    if conflicting.is_empty():
        return None
    replaced = conflicting.filter(~key.is_last_distinct())
    kept = bills.unique(KEYS["bills"])
    row_count = kept.height + replaced.height
    counts = (
        replaced.group_by("meter_id")
        .len("replaced")
        .join(kept.group_by("meter_id").len("kept"), "meter_id")
        .filter(pl.col("replaced") >= MIN_BULK_ROWS)
    )
    meter_shares = counts["replaced"] / (counts["replaced"] + counts["kept"])
    label_column, labelled_count = _find_label_column(conflicting)
    zeroed_count = conflicting.filter(pl.col("kwh") > 0, pl.col("kwh").last().over(key) <= 0).height
    is_bulk = (
        (replaced.height >= MIN_BULK_ROWS and replaced.height > MAX_FILE_SHARE * row_count)
        or (meter_shares > MAX_METER_SHARE).any()
        or zeroed_count > MAX_FILE_SHARE * row_count
        or labelled_count >= MIN_BULK_ROWS
        or labelled_count > MAX_LABELLED_SHARE * row_count
    )
    return BillConflict(replaced.height, row_count, label_column) if is_bulk else None


def _find_label_column(conflicting: pl.DataFrame) -> tuple[str | None, int]:
    """Return the evidence column that distinguishes most of the rows, and how many it would keep.

    A label's values recur from bill to bill, unlike invoice numbers, and are not amounts.
    """
    candidates = []
    for name in (name for name in conflicting.columns if name not in SCHEMAS["bills"]):
        rows = conflicting.unique([*KEYS["bills"], name])
        rows = rows.filter(pl.struct(KEYS["bills"]).is_duplicated())
        bill_count, value_count = rows.n_unique(KEYS["bills"]), rows[name].n_unique()
        is_amount = rows[name].cast(pl.String).str.contains(r"^\W*\d*[.,]\d+\W*$").any()
        if bill_count and not is_amount and (bill_count == 1 or value_count < 0.9 * rows.height):
            candidates.append((rows.height - bill_count, -value_count, name))
    labelled_count, _, label_column = max(candidates, default=(0, 0, None))
    return label_column, labelled_count
