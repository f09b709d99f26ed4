"""Why a meter's history makes it a lead: what moved the model's score, in words and numbers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from meterwatch.core.arrays import Arrays, take
from meterwatch.data.tables import Tables, narrowed
from meterwatch.detectors.base import Explanation
from meterwatch.detectors.falls import Past, fall_in
from meterwatch.detectors.history import notes
from meterwatch.detectors.history.attributes import Attribute, value_of
from meterwatch.detectors.history.models.base import ATTRIBUTES, USE, HistoryModel
from meterwatch.detectors.history.models.note_inputs import Note
from meterwatch.settings import Settings

MIN_RUN = 3
MIN_MISSING = 0.1
MIN_INFLUENCE = 0.3
"""A reason must have moved the score by this share of what the main reason did."""
RISKY = 1.5
"""An attribute's value is a reason if theft went with it this many times as often."""
LOW_ON_PEERS = 0.6
_NOTE_NAMES = {
    "use": "kWh billed",
    "dial_gap": "jump in the dial between bills",
    "disagreement": "kWh billed beyond the dials",
    "new_reading": "dial reading",
    "old_reading": "opening dial reading",
}


def pasts(cases: Arrays) -> Iterator[Past]:
    for days, months, last_day in zip(
        cases["days"], cases["months"], cases["last_day"], strict=True
    ):
        daily = np.count_nonzero(~np.isnan(days)) >= MIN_RUN
        yield Past.of(days, last_day, "day") if daily else Past.of(months, last_day, "month")


def explanations(
    cases: Arrays, model: HistoryModel, meter_ids: list[str], tables: Tables, settings: Settings
) -> list[Explanation]:
    """A fall in use gives an onset and a loss only if the model was moved by the use."""
    cases, out = model.memory.scope.cropped(cases), []
    influences, found = model.influences(cases), model.diagnose(cases)
    spellings = _spellings(meter_ids, tables, settings.timezone)
    for case, past in enumerate(pasts(cases)):
        own, moved = take(cases, slice(case, case + 1)), {g: v[case] for g, v in influences.items()}
        groups = sorted(moved, key=moved.__getitem__, reverse=True)
        groups = [
            groups[0],
            *(g for g in groups[1:] if moved[g] > max(MIN_INFLUENCE * moved[groups[0]], 0)),
        ]
        fall = fall_in(past) if USE in groups else Explanation()
        said = {
            USE: [*fall.reasons, *_oddities(_as_read(past, own)), *_on_peers(own)]
            or [_likeness(past)]
        }
        said[ATTRIBUTES] = _riskiest(model.memory.attributes.each, own, spellings)
        for note in (each for each in model.memory.notes if notes.PREFIX + each.name in groups):
            said[notes.PREFIX + note.name] = [_noted(note, own, spellings)]
        firsts = [reason for group in groups for reason in said.get(group, [])[:1]]
        reasons = [*firsts, *(said[USE][1:] if USE in groups else [])] or [_likeness(past)]
        if model.memory.source == "injected":
            reasons[2:] = ["judged by likeness to injected attacks, not to inspected thefts"]
        worth = found["recovered_kwh"][case]
        if worth is None and fall.lost_kwh is None and len(past.kwh):
            worth = settings.history.assumed_loss * _a_year(past)
        out.append(
            replace(fall, attack=found["attack"][case], reasons=tuple(reasons[:3]), worth_kwh=worth)
        )
    return out


def _as_read(past: Past, own: Arrays) -> Past:
    """A bill of three months fills three of them alike, which is no sign of a stuck meter."""
    return past if past.unit == "day" else Past.of(own["bill_kwh"][0], past.last_day, "bill")


def _a_year(past: Past) -> float:
    return float(past.kwh.mean()) * (365 if past.unit == "day" else 12)


def _spellings(meter_ids: list[str], tables: Tables, timezone: str) -> dict[int, str]:
    """These meters' values by their codes, which are all that a case or a model holds."""
    meters = narrowed(tables.meters, "meter_id", meter_ids).drop("meter_id")
    texts = {str(value) for column in meters for value in column.to_list()}
    spellings = {value_of(text)[0]: text for text in texts}
    for rows in notes.dated_rows(meter_ids, tables, timezone):
        for column in rows.drop("meter_id", "__day").select(pl.col(pl.String)):
            values = column.unique(maintain_order=True)
            spellings |= dict(zip(notes.coded(values)[0].tolist(), values.to_list(), strict=True))
    return spellings


def _spelled(code: int, spellings: dict[int, str]) -> str:
    text = spellings.get(code) or f"{notes.number_of(code):g}"
    return repr(text.removesuffix(".0").replace(";", ",")[:40])


def _riskiest(known: list[Attribute], own: Arrays, spellings: dict[int, str]) -> list[str]:
    """The attribute whose value went most with theft, if one did."""
    lifts = [each.describe(each.values(own))[0][0] for each in known]
    if max(lifts, default=0) < np.log(RISKY):
        return []
    attribute = known[int(np.argmax(lifts))]
    code = int(attribute.values(own)["code"][0])
    count, thefts = attribute.tallies[code]
    value = _spelled(code, spellings) if code else "not recorded"
    return [
        f"{thefts / count:.0%} of {count:,} inspected meters with {attribute.name} {value} were "
        f"stealing, against {attribute.base_rate:.0%} of all"
    ]


def _noted(note: Note, own: Arrays, spellings: dict[int, str]) -> str:
    summary, name = note.summaries(own)[0], _NOTE_NAMES.get(note.name, note.name)
    count, distinct, changes, age = summary["stats"][:4].astype(int)
    if not count:
        return f"it has no {name} on record"
    seen = dict(zip(note.counted, note.tallies(own)[0][0].astype(int), strict=True))
    code = next((each for each in note.risky if seen[each]), None)
    if code is not None or note.name == notes.EVENT:
        code = code or int(summary["codes"][0])
        times = seen.get(code) or int(summary["counts"][0])
        if note.name == notes.EVENT:
            return f"{times} of its {count} events were {_spelled(code, spellings)}"
        if note.name == "estimated":
            how = "estimated" if notes.number_of(code) else "read"
            return f"{times} of its {count} bills were {how}"
        return f"its {name} was {_spelled(code, spellings)} on {times} of its bills"
    latest = _spelled(int(summary["codes"][0]), spellings)
    low, high = summary["stats"][[notes.Stat.LOWEST, notes.Stat.HIGHEST]]
    if distinct > MIN_RUN and low < high and note.name != "serial":
        return f"its {name} ranged from {low:,.0f} to {high:,.0f} over {count} bills"
    if changes:
        how_often = "once" if changes == 1 else f"{changes} times"
        return (
            f"its {name} changed {how_often}, last to {latest} {age:,} days before its latest bill"
        )
    return f"its {name} is {latest}"


def _on_peers(own: Arrays) -> Iterator[str]:
    kwh, usual = own["bill_kwh"][0, -3:], (own["bill_usual"] * own["bill_days"])[0, -3:]
    both = ~np.isnan(kwh + usual)
    if both.any() and (share := kwh[both].sum() / usual[both].sum()) < LOW_ON_PEERS:
        yield f"its latest bills are {share:.0%} of its peers' for the same months"


def _oddities(past: Past) -> Iterator[str]:
    facts, units = past.facts, f"{past.unit}s"
    if facts["last_zeros"] >= MIN_RUN:
        yield f"it read zero for the last {facts['last_zeros']:.0f} {units}, which may be a fault"
    elif facts["zeros"] * len(past.kwh) >= MIN_RUN:
        yield f"it read zero in {facts['zeros'] * len(past.kwh):.0f} of {len(past.kwh)} {units}"
    if (alike := facts["longest_repeats"] + 1) >= MIN_RUN:
        yield f"it read the same for {alike:.0f} {units} running, which may be a fault"
    if facts["missing"] >= MIN_MISSING:
        yield f"{facts['missing']:.0%} of its last {facts['span']:.0f} {units} were not read"


def _likeness(past: Past) -> str:
    if not len(past.kwh):
        return "none of its bills tells its use"
    return (
        f"its {len(past.kwh)} {past.unit}s of use, from {past.kwh.min():,.1f} to "
        f"{past.kwh.max():,.1f} kWh, resemble the thefts that the model learned from"
    )
