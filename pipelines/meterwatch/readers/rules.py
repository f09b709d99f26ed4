"""What a batch must satisfy. `ingest` runs these rules as suites of Great Expectations."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from meterwatch.data.tables import KEYS
from meterwatch.errors import MeterwatchError
from meterwatch.readers.options import ReadOptions


@dataclass(frozen=True, eq=False)
class Rule:
    """A statistic of one figure per meter, or per record, must lie within limits."""

    name: str
    figure: pl.Expr
    statistic: Literal["mean", "median", "min", "max", "sum"]
    wanted: str  # the rule in plain words
    fault: str
    low: float | None = None
    high: float | None = None

    def value(self, rows: pl.DataFrame) -> float | None:
        value: float | None = getattr(figures(rows, [self])[self.name], self.statistic)()
        return value

    def holds(self, rows: pl.DataFrame) -> bool:
        """For `check` and `score`, which should not wait seconds for Great Expectations to load."""
        value = self.value(rows)
        too_low = value is not None and self.low is not None and value < self.low
        too_high = value is not None and self.high is not None and value > self.high
        return not (too_low or too_high)


def figures(rows: pl.DataFrame, rules: list[Rule]) -> pl.DataFrame:
    return rows.select(rule.figure.cast(pl.Float64).alias(rule.name) for rule in rules)


def _share(*counted: str) -> pl.Expr:
    """Of a meter's rows that have a value."""
    filled = pl.col("rows") - pl.col("empty")
    return pl.when(filled > 0).then(pl.sum_horizontal(counted) / filled)


IDS = [
    Rule(
        "ids_length",
        pl.col("meter_id").str.len_chars(),
        "max",
        "No id is over 128 characters long.",
        "an id is over 128 characters long. Check the quotes, or give --column meter_id=HEADER",
        high=128,
    ),
    Rule(
        "ids_garbled",
        pl.col("meter_id").str.contains(r"^\d[.,]\d+[eE]\+\d\d$|\p{Cc}"),
        "sum",
        "No id holds a control character, or was rounded by a spreadsheet.",
        "an id holds a control character, or a spreadsheet rounded it, as in 1.23E+12. "
        "Export the ids as text",
        high=0,
    ),
]
RANGE = Rule(
    "range_impossible",
    _share("negative", "too_large"),
    "mean",
    "At most a fifth of the average meter's values are negative or impossibly large.",
    "over a fifth of the values are negative or above reading.max_kw. Check --unit, or give "
    "--values net if negative values are energy fed into the grid",
    high=0.2,
)
SIGNED = Rule(
    "range_signed",
    (pl.col("varying_negative") >= 2) & (_share("negative") > 0.005),
    "mean",
    "At most one meter in a hundred has negative values that look like export.",
    "many values are negative. Give --values net if they are energy fed into the grid, or "
    "--values interval to set them aside",
    high=0.01,
)
COUNTS_UP = Rule(
    "range_counts_up",
    pl.when(pl.col("varying") > 0).then(pl.col("counting_up") > 0),
    "mean",
    "Fewer than half of the meters only count up, as a register does.",
    "the values only count up, as a register does. Give --values register, or "
    "--values interval if they are the use in each interval",
    high=0.49,
)
FALLS = Rule(
    "range_register_falls",
    _share("register_resets") * (pl.col("register_resets") > 2),
    "mean",
    "Registers seldom fall.",
    "the values often fall, as no register does. If they are use, give --values interval",
    high=0.3,
)
INTERVAL = Rule(
    "interval_off_grid",
    _share("off_grid"),
    "mean",
    "At most a fifth of the average meter's stamps are off its interval.",
    "over a fifth of the stamps keep to no regular interval. Sum the readings to one",
    high=0.2,
)
DUPLICATES = Rule(
    "duplicates_that_differ",
    _share("corrected") * (pl.col("corrected") >= 4),
    "mean",
    "At most 35% of the average meter's rows are contradicted by a later row.",
    "most stamps have several different values, and no column tells them apart. If they are "
    "channels, or use and export, ask for a file that says so. Only if later rows correct "
    "earlier ones, give --corrections",
    high=0.35,
)
COVERAGE = Rule(
    "coverage",
    pl.col("stored"),
    "sum",
    "There is a usable reading.",
    "it has no usable reading",
    low=1,
)


_RISES = pl.col("kwh").diff().over("meter_id", order_by="end")
BILL_RULES = [
    Rule(
        "coverage",
        pl.col("kwh").is_not_null() | pl.col("new_reading").is_not_null(),
        "mean",
        "Most bills have kWh or a dial reading.",
        "most bills have neither kWh nor a dial reading. Check --column kwh=HEADER",
        low=0.5,
    ),
    Rule(
        "range_counts_up",
        pl.when((_RISES != 0).sum() >= 20, _RISES != 0, pl.len().over("meter_id") > 4).then(
            _RISES > 0
        ),
        "mean",
        "The kWh of a meter's bills do not only rise, as a dial does.",
        "the kWh only count up, as a dial does. Give --column new_reading=HEADER",
        high=0.95,
    ),
]


def scale_rule(limit: float) -> Rule:
    fault = (
        f"its meters read over {limit:g} times more, or less, than in earlier batches, so the "
        "unit is likely wrong. Give --unit, or --any-scale if the change is real"
    )
    wanted = f"The median meter reads within {limit:g} times of what it did in earlier batches."
    return Rule("scale", pl.col("scale"), "median", wanted, fault, low=1 / limit, high=limit)


def series_rules(options: ReadOptions) -> list[Rule]:
    return [*IDS, RANGE, *_misread_rules(options), COVERAGE]


def _misread_rules(options: ReadOptions) -> list[Rule]:
    signed = [] if options.values or options.lenient or options.logged else [SIGNED]
    return [*signed, COUNTS_UP, FALLS, INTERVAL, *([] if options.corrections else [DUPLICATES])]


def record_rules(table: str) -> list[Rule]:
    rules = [*IDS]
    if table == "meters":
        contradicts = (
            pl.struct(pl.all()).is_first_distinct() & ~pl.col(KEYS[table]).is_first_distinct()
        )
        fault = "most meters have several different rows. If this is another table, give --table"
        rules.append(
            Rule("duplicates", contradicts, "mean", "Most meters have one row.", fault, high=0.45)
        )
        fault = "a price is negative. Correct or empty the cell"
        rules.append(
            Rule("range", pl.col("price_per_kwh"), "min", "No price is negative.", fault, low=0)
        )
    return [*rules, *BILL_RULES] if table == "bills" else rules


def refusal(name: str, broken: list[Rule]) -> MeterwatchError:
    faults = " Also, ".join(f"{rule.fault} (check {rule.name!r})." for rule in broken)
    return MeterwatchError(f"{name} is refused: {faults}")


def refuse_if_misread(name: str, counted: pl.DataFrame, options: ReadOptions) -> None:
    """Scoring takes poor data as it comes, but not data that means something else."""
    if broken := [rule for rule in _misread_rules(options) if not rule.holds(counted)]:
        raise refusal(name, broken)
