"""A model folder: plain files, and a card that says what they are and how to read their scores."""

import datetime as dt
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from meterwatch.core.arrays import Floats
from meterwatch.core.files import file_hash, write_text
from meterwatch.core.plugins import Pin
from meterwatch.detectors import catalog
from meterwatch.detectors.base import Detector, Judge
from meterwatch.errors import MeterwatchError
from meterwatch.ml.model import Model, Params
from meterwatch.settings import Settings, parse_settings

CARD = "model.json"
REFERENCE = "reference.json"
USUAL_METER_YEARS = 100
"""A detector's usual threshold counts for as much as a replay of this many meter-years."""


class YearlyTail(BaseModel):
    """How often honest validation meters reached each strength, when their nights were replayed."""

    level: float
    rate: float
    """The share of meters that passed `level` in a year."""
    scale: float
    """Above `level`, that share falls by a factor of e with each such step."""
    meter_years: float

    def threshold(self, false_leads: float) -> float:
        return self.level + self.scale * math.log(self.rate / false_leads)


class Calibration(BaseModel):
    slope: float
    intercept: float
    """With `slope`, turns a score into the log of how much likelier theft makes it."""
    false_alarms: list[float]
    thresholds: list[float]
    """The score that each share in `false_alarms` of honest validation cases passed."""
    yearly: YearlyTail | None = None
    """None if there was too little to replay, or the model is from before format 2."""


class Card(BaseModel):
    detector: str
    model: str
    features_version: int
    source: str
    """Whether it learned from `injected` attacks or from `inspected` meters."""
    params: Params
    calibration: Calibration
    settings: dict[str, Any]
    """The sections of params.yaml that shaped it."""
    as_of: dt.date | None = None
    """It learned from nothing later, if this is set."""
    batches: list[str] = []
    data: str = ""
    code: str = ""
    """Hashes of the stored data and of the library that it was trained with."""
    plugin: Pin | None = None
    files: dict[str, str] = {}


@dataclass(frozen=True)
class TrainedModel:
    card: Card
    model: Model
    folder: Path
    version: int | None = None

    @classmethod
    def load(cls, folder: Path, version: int | None = None) -> TrainedModel:
        card = _intact_card(folder)
        needed = catalog.detector_class(card.detector).features_version
        if card.features_version != needed:
            raise MeterwatchError(
                f"The {card.detector} model in {folder} needs features version "
                f"{card.features_version}, and this release computes version {needed}. "
                "Train and promote a new one."
            )
        if card.plugin:
            catalog.check_pin(card.detector, card.model, card.plugin)
        model = catalog.model_class(card.detector, card.model).load(folder)
        return cls(card, model, folder, version)

    def seal(self) -> None:
        """Write the card, with a hash of every file now in the folder."""
        paths = sorted(p for p in self.folder.rglob("*") if p.is_file() and p.name != CARD)
        self.card.files = {p.relative_to(self.folder).as_posix(): file_hash(p) for p in paths}
        write_text(self.folder / CARD, self.card.model_dump_json(indent=1))

    @property
    def detector_class(self) -> type[Detector]:
        return catalog.detector_class(self.card.detector)

    def detector(self, settings: Settings) -> Detector:
        """Its detector, set up as in training so that cases mean what the model learned."""
        name = self.card.detector
        trained = parse_settings({name: self.card.settings[name]}, f"the card in {self.folder}")
        return catalog.detector(name, settings.model_copy(update={name: getattr(trained, name)}))

    def judge(self, false_alarms: float | None = None) -> Judge:
        """The model on the scale of the thresholds below, for budgets up to `false_alarms`."""
        calibration = self.card.calibration
        notable = math.inf if false_alarms is None else self.watch_threshold(false_alarms)
        return Judge(self.model, calibration.slope, calibration.intercept, notable)

    def watch_threshold(self, false_alarms: float) -> float:
        """Unknown thieves can push up the threshold for one look, so that for a lead caps it."""
        return min(self._look_threshold(false_alarms), self.lead_threshold(false_alarms))

    def _look_threshold(self, false_alarms: float) -> float:
        """The score that this share of honest meters passes on any one night."""
        calibration = self.card.calibration
        raw = np.interp(false_alarms, calibration.false_alarms, calibration.thresholds)
        return float(calibration.slope * raw + calibration.intercept)

    def lead_threshold(self, false_leads: float) -> float:
        """The strength that this share of honest meters passes in a year of nights."""
        usual = self.detector_class.usual_threshold(false_leads, self._look_threshold)
        if (tail := self.card.calibration.yearly) is None:
            return usual
        weight = tail.meter_years / (tail.meter_years + USUAL_METER_YEARS)
        return usual + weight * (tail.threshold(false_leads) - usual)


def probability(scores: Floats, prevalence: float) -> Floats:
    """Of tampering, from a `Judge`'s scores, if this share of all meters is tampered with."""
    log_odds = np.asarray(scores, np.float64) + math.log(prevalence / (1 - prevalence))
    return np.exp(-np.logaddexp(0, -log_odds))


def folder_hash(folder: Path) -> str:
    """Names a whole model folder, since its card holds the hash of every other file."""
    return file_hash(folder / CARD)


class DamagedModelError(MeterwatchError):
    pass


def _intact_card(folder: Path) -> Card:
    try:
        card = Card.model_validate_json((folder / CARD).read_bytes())
        changed = [name for name, was in card.files.items() if file_hash(folder / name) != was]
    except (OSError, ValueError) as error:
        changed = [Path(getattr(error, "filename", None) or CARD).name]
    if changed:
        raise DamagedModelError(
            f"The model in {folder} is damaged: {changed[0]} is missing or has changed. "
            "Roll back to an earlier version, or train a new one."
        )
    return card
