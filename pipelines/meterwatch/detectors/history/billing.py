"""A meter's past as a series of bills, however long each was, and what `boosted` reads from it."""

import warnings

import numpy as np

from meterwatch.core.arrays import Arrays, Flags, Floats, Ints
from meterwatch.data.days import DAYS_A_MONTH, MeterDays
from meterwatch.data.readings import DAY
from meterwatch.data.series.rows import STAMPS, owners
from meterwatch.detectors import series_features

BILLS = 72
MIN_SINGLE_DAYS = 3
"""A meter with fewer rows of one day than this may have been billed for them."""
SERIES = ("bill_kwh", "bill_days", "bill_usual")
_PERIOD_FIGURES = 8
TOPICS = (
    *(2 * series_features.TOPICS),
    *("peers" for _ in series_features.TOPICS),
    *("billing periods" for _ in range(_PERIOD_FIGURES)),
)
"""What each column of `billing_features` measures."""


def bill_series(totals: MeterDays, months: Floats) -> Arrays:
    """Each meter's last bills, oldest first, behind NaNs. Months stand in for a daily meter's.

    | `bill_kwh` | NaN where the bill does not tell its use |
    | `bill_days` | its length |
    | `bill_usual` | its peers' kWh a day |
    """
    kwh, days, usual = np.full((3, len(totals), BILLS), np.nan, np.float32)
    kwh[:, -months.shape[1] :] = months
    days[~np.isnan(kwh)] = DAYS_A_MONTH
    if totals.spans is not None:
        is_billed = totals.last_lengths > 1
        totals = _sum_into_periods(totals, is_billed)
        owner = owners(totals)
        kwh[is_billed] = days[is_billed] = np.nan
        column = BILLS + np.arange(len(owner)) - totals.offsets[owner + 1]
        rows = is_billed[owner] & (column >= 0)
        at = owner[rows], column[rows]
        told = (
            totals.kwh
            if totals.estimated is None
            else np.where(totals.estimated, np.nan, totals.kwh)
        )
        kwh[at], days[at] = told[rows], totals.lengths[rows]
        if totals.usual_kwh is not None:
            usual[at] = totals.usual_kwh[rows]
    return dict(zip(SERIES, (kwh, days, usual), strict=True))


def _sum_into_periods(totals: MeterDays, is_billed: Flags) -> MeterDays:
    """Sum the single days of the meters in `is_billed` into periods like their bills.

    A partly covered bill becomes whole again. Longer runs of days are cut into periods as long
    as the meter's longest bill, of which those with under half their days are dropped. Otherwise
    each day would count as a very small bill.
    """
    meters, lengths, known_days = owners(totals), totals.lengths, totals.known_on("UTC")
    estimated = np.zeros(len(meters), bool) if totals.estimated is None else totals.estimated
    is_day = (lengths == 1) & (known_days == totals.days) & ~estimated
    is_mixed = is_billed & (np.bincount(meters[is_day], minlength=len(totals)) >= MIN_SINGLE_DAYS)
    if not is_mixed.any():
        return totals
    is_summed = is_mixed[meters] & ~estimated
    longest = np.full(len(totals), round(DAYS_A_MONTH))
    np.maximum.at(longest, meters, lengths)
    # Each row belongs to the first bill that ends on or after it.
    bill_ends = np.unique((meters * STAMPS + known_days)[is_summed & ~is_day])
    keys = meters * STAMPS + totals.days
    last_keys = (meters * STAMPS + totals.last_seconds()[meters] // DAY)[is_summed]
    bill_ends = np.union1d(bill_ends, last_keys)
    ends = bill_ends[np.searchsorted(bill_ends, keys[is_summed])]
    period_days = longest[meters[is_summed]]
    keys[is_summed] = ends - (ends - keys[is_summed]) // period_days * period_days
    firsts = np.flatnonzero(
        np.append(True, (np.diff(keys) != 0) | ~is_summed[1:] | ~is_summed[:-1])
    )
    spans, usual = np.add.reduceat(lengths, firsts), totals.usual_kwh
    periods = MeterDays(
        totals.meter_ids,
        totals.intervals,
        np.searchsorted(firsts, totals.offsets),
        np.maximum.reduceat(totals.seconds, firsts),
        np.add.reduceat(totals.kwh, firsts),
        estimated[firsts],
        spans=spans,
        usual_kwh=None if usual is None else np.fmax.reduceat(usual, firsts),
    )
    has_bill = np.logical_or.reduceat(~(is_day & is_summed), firsts)
    return periods.where(has_bill | (2 * spans >= longest[meters[firsts]]))


def bill_counts(cases: Arrays) -> Ints:
    return np.count_nonzero(~np.isnan(cases["bill_days"]), axis=1)


def mean_periods(cases: Arrays) -> Floats:
    return np.nansum(cases["bill_days"], axis=1) / np.maximum(bill_counts(cases), 1)


def billing_features(cases: Arrays) -> Floats:
    """The kWh as billed show round and repeated figures, which those per day would hide."""
    kwh, days, usual = (cases[name] for name in SERIES)
    out, width = np.full((len(kwh), len(TOPICS)), np.nan, np.float32), len(series_features.NAMES)
    for place, series in enumerate((kwh, kwh / days, kwh / days / usual)):
        series_features.describe(series, BILLS, 3, 1, out, place * width)
    with warnings.catch_warnings(action="ignore"):  # a meter may have no bill yet
        lengths = [figure(days, axis=1) for figure in (np.nanstd, np.nanmin, np.nanmax, np.nansum)]
    untold = (np.isnan(kwh) & ~np.isnan(days)).sum(1)
    periods = [*lengths, mean_periods(cases), days[:, -1], bill_counts(cases), untold]
    out[:, -_PERIOD_FIGURES:] = np.stack(periods, axis=1)
    return out
