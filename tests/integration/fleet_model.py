"""What a workspace should hold after a sequence of inputs, in dicts. It imports no product code."""

import datetime as dt
from dataclasses import dataclass, field
from statistics import median_low

HALF_HOURLY, DAILY, BILLED = "half-hourly", "daily", "billed"
CATEGORY, INSPECTION = "category", "inspection"


@dataclass
class Entry:
    """One ingested file, or one outcome that was recorded directly.

    | key of `rows` | value |
    |---|---|
    | (HALF_HOURLY or DAILY, meter_id, date) | the day's kWh |
    | (BILLED, meter_id, last date) | (first date, kWh) |
    | (CATEGORY, meter_id) | the category |
    | (INSPECTION, meter_id, date, whether the crew gave that date) | the outcome |
    """

    rows: dict
    batch_id: str | None = None
    """None if the entry cannot be withdrawn."""


@dataclass
class FleetModel:
    entries: list
    champions: dict
    """detector -> its champion's version."""
    dismissed_through: dict = field(default_factory=dict)
    """meter_id -> the last date that had been scored when its lead was dismissed."""

    def merge_rows(self, *row_types):
        """Return the rows in force of `row_types`, by default of all, in order of arrival."""
        rows = {}
        for entry in self.entries:
            for key, value in entry.rows.items():
                if not row_types or key[0] in row_types:
                    rows.pop(key, None)
                    rows[key] = value
        return rows

    def list_meter_ids(self):
        return sorted({key[1] for key in self.merge_rows(HALF_HOURLY, DAILY, BILLED, CATEGORY)})

    def compute_categories(self):
        return {meter_id: value for (_, meter_id), value in self.merge_rows(CATEGORY).items()}

    def compute_periods(self):
        """Return (meter_id, last date) -> (day count, kWh) for each bill and each day.

        Half-hours outrank a daily total, whichever came last. Bills overlap neither.
        """
        bills = {
            (meter_id, end): ((end - start).days + 1, kwh)
            for (_, meter_id, end), (start, kwh) in self.merge_rows(BILLED).items()
        }
        return bills | {
            key[1:]: (1, kwh)
            for kind in (DAILY, HALF_HOURLY)
            for key, kwh in self.merge_rows(kind).items()
        }

    def list_isolated_totals(self):
        """Return (meter_id, date) of the daily totals with no reading in the five days around.

        Their period is unknown if their file had only one row for the meter.
        """
        days = {key[1:] for key in self.merge_rows(HALF_HOURLY, DAILY)}
        offsets = [dt.timedelta(days=count) for count in range(-5, 6) if count]
        return [
            (meter_id, date)
            for _, meter_id, date in self.merge_rows(DAILY)
            if not any((meter_id, date + offset) in days for offset in offsets)
        ]

    def compute_last_dates(self, kinds=(HALF_HOURLY, DAILY, BILLED)):
        """Return meter_id -> the last date that its data of `kinds` covers."""
        return dict(sorted(key[1:] for key in self.merge_rows(*kinds)))

    def compute_watermark(self):
        """Return the last date that most of the meters with readings have reached."""
        return median_low(self.compute_last_dates([HALF_HOURLY, DAILY]).values())

    def compute_inspections_in_force(self):
        """Return meter_id -> (date, outcome) of its latest inspection that settled something."""
        rows = sorted(self.merge_rows(INSPECTION).items(), key=lambda row: row[0][2])
        return {
            meter_id: (date, outcome)
            for (_, meter_id, date, _), outcome in rows
            if outcome not in ("no_access", "retracted")
        }
