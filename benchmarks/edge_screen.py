"""The traffic that the edge screen saves, against the injected attacks that it never sends on."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.real_weeks import parser_with_data, real_readings
from meterwatch.attacks import ATTACKS, inject
from meterwatch.core.arrays import Flags, Floats
from meterwatch.data import split
from meterwatch.detectors.interval.augmentation import MeterGrid
from meterwatch_serving.edge import CALIBRATED_LIMIT, rules

WATCHED_DAYS = 7
DAYS = rules.BASELINE_DAYS + WATCHED_DAYS
WINDOWS_PER_HOME = 12
HONEST = "honest"


def windows(data: Path) -> Iterator[tuple[str, Floats]]:
    """Five weeks at a time, spread over each home's span, with nine readings in ten present."""
    readings = real_readings(data)
    for meter in np.flatnonzero(readings.counts):
        kwh = MeterGrid.of(readings, meter, "UTC", max_days=2000).kwh
        blocks = [kwh[end - DAYS : end] for end in range(DAYS, len(kwh), DAYS)]
        blocks = [block for block in blocks if np.isnan(block).mean() < 0.1]
        for block in blocks[-WINDOWS_PER_HOME:]:
            yield readings.meter_ids[meter], block


def by_paper(kwh: Floats) -> Flags:
    """For each reading of the watched days, whether it would be escalated."""
    weeks = sliding_window_view(kwh, rules.WEEK_DAYS + 1, axis=0)[-WATCHED_DAYS:]
    return rules.paper_escalates(weeks) & ~np.isnan(weeks).any(axis=-1)


def falls(kwh: Floats) -> list[float]:
    """The calibrated rule's measure on each watched day."""
    read = np.flatnonzero(~np.isnan(kwh))
    seconds = read * (rules.DAY // kwh.shape[1])
    levels = rules.day_levels(seconds, kwh.ravel()[read])
    return [rules.fall(levels[: len(levels) - back]) for back in range(WATCHED_DAYS)]


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument(
        "--calibration", action="store_true", help="use the half of the homes that set the limit"
    )
    options = parser.parse_args()

    rng, homes = np.random.default_rng(0), set()
    paper, calibrated = defaultdict(list), defaultdict(list)
    for meter_id, block in windows(options.data):
        if (split.lottery([meter_id], "edge")[0] < 0.5) != options.calibration:
            continue
        homes.add(meter_id)
        onset = rules.BASELINE_DAYS * block.shape[1]
        attacked = {name: inject(block, attack, onset, rng) for name, attack in ATTACKS.items()}
        cases = {HONEST: block} | {name: each.kwh for name, each in attacked.items() if each}
        for name, kwh in cases.items():
            paper[name].append(by_paper(kwh))
            calibrated[name].append(falls(kwh))

    screens = {"paper": {name: np.any(each, axis=-1) for name, each in paper.items()}}
    for limit in (CALIBRATED_LIMIT - 0.5, CALIBRATED_LIMIT, CALIBRATED_LIMIT + 1):
        days = {name: np.greater(each, limit) for name, each in calibrated.items()}
        screens[f"calibrated, limit {limit:g}"] = days
    print(f"{len(homes)} real homes, {len(paper[HONEST])} weeks, injected attacks.")
    print(f"The paper's rule escalates {np.mean(paper[HONEST]):.0%} of honest readings.")
    print(f"A tenth of honest days pass a limit of {np.quantile(calibrated[HONEST], 0.9):.2f}.\n")
    print_table(screens)


def print_table(screens: dict[str, dict[str, Flags]]) -> None:
    header = ["rule", "requests saved", "attacks lost", "by chance", *(f"`{a}`" for a in ATTACKS)]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for rule, days in screens.items():
        saved = 1 - days[HONEST].mean()
        lost = [1 - days[attack].any(axis=1).mean() for attack in ATTACKS]
        shares = [saved, np.mean(lost), saved**WATCHED_DAYS, *lost]
        print(f"| {rule} | {' | '.join(f'{share:.1%}' for share in shares)} |")


if __name__ == "__main__":
    main()
