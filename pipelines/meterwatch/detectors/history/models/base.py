"""What the history models share: attributes, and knowing which meters they can judge."""

import warnings
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from meterwatch.core.arrays import Arrays, Flags, Floats, concatenate, take
from meterwatch.core.files import write_text
from meterwatch.detectors.history.attributes import LATEST, Attributes
from meterwatch.detectors.history.models.losses import Losses
from meterwatch.detectors.history.models.note_inputs import Note, learn_notes
from meterwatch.detectors.history.models.scope import Scope, spans
from meterwatch.detectors.history.notes import PREFIX
from meterwatch.ml.model import Dataset, Fitting, Model, Params, Search

FILE, TYPICAL = "memory.json", "typical.npz"
TYPICAL_ROWS = 5000
USE, ATTRIBUTES = "use", "attributes"
"""Groups of inputs. Each note is a group too, with `notes.PREFIX` before its name."""
CHUNK = 16_384
"""Cases encoded at a time: one partition may hold a third of a million monthly meters."""
REPEATED_BARE = 0.15
"""The share of training rows repeated without attributes, as some requests will come."""


class Memory(BaseModel):
    """What a model keeps from training, beside its trees or weights."""

    source: str
    scope: Scope
    attributes: Attributes
    notes: list[Note] = []
    undated: float = 0
    """The share of its inspections that had no date."""

    @property
    def topics(self) -> list[str]:
        """What each column of `describe` measures."""
        notes = [f"note {note.name}" for note in self.notes for _ in range(note.width)]
        return [*self.attributes.topics, *notes]

    def describe(self, inputs: Arrays, attributes: Floats | None = None) -> Arrays:
        """What the learner reads: its own inputs, and under `attributes` all else that is known."""
        attributes = self.attributes.describe(inputs) if attributes is None else attributes
        described = [attributes, *(note.describe(inputs) for note in self.notes)]
        own = {name: each for name, each in inputs.items() if each.dtype.kind == "f"}
        return own | {"attributes": np.hstack(described, dtype=np.float32)}


class HistoryModel(Model):
    """Wraps a `learner` that reads its own encoding of the totals, and numeric `attributes`."""

    learner: ClassVar[type[Model]]

    def __init__(self, learned: Model, memory: Memory, losses: Losses, typical: Arrays) -> None:
        self.learned, self.memory, self.losses = learned, memory, losses
        self.typical = typical
        """The median of each of the learner's inputs over honest meters."""

    def __init_subclass__(cls) -> None:
        cls.defaults, cls.cross_fit = cls.learner.defaults, cls.learner.cross_fit
        cls.max_examples, cls.refit_overrun = cls.learner.max_examples, cls.learner.refit_overrun

    @classmethod
    def encode(cls, cases: Arrays) -> Arrays:
        raw = {name: each for name, each in cases.items() if each.dtype.names}
        return cls.learner.encode(cases) | {"spans": spans(cases)} | raw

    @classmethod
    def search(cls, trial: Search) -> Params:
        return cls.learner.search(trial)

    @classmethod
    def fit(
        cls, train: Dataset, validation: Dataset | None, params: Params, fitting: Fitting
    ) -> Self:
        attributes, scope = Attributes.learn(train), Scope.of(train.inputs["spans"])
        memory = Memory(source=train.truth["source"][0], scope=scope, attributes=attributes)
        memory.notes, seed = learn_notes(train.inputs, train.labels), fitting.settings.training.seed
        memory.undated = int(train.truth["undated"].sum()) / len(train)
        train = Dataset(
            memory.describe(train.inputs, attributes.describe_apart(train)), train.truth
        )
        losses, typical = Losses([], None, None), {}
        if fitting.final:
            typical = _medians(take(train.inputs, np.flatnonzero(~train.labels)[:TYPICAL_ROWS]))
        if fitting.final and memory.source == "inspected":
            thefts = train.where(train.labels)
            losses = Losses.fit(_flat(thefts.inputs), thefts.truth, seed)
        if attributes.each or memory.notes:
            train = _with_bare_rows(train, seed)
        if validation:
            validation = Dataset(memory.describe(validation.inputs), validation.truth)
        return cls(cls.learner.fit(train, validation, params, fitting), memory, losses, typical)

    def predict(self, inputs: Arrays) -> Floats:
        return self.learned.predict(self.memory.describe(inputs))

    def can_judge(self, cases: Arrays) -> Flags:
        return self.memory.scope.covers(cases)

    def judge(self, cases: Arrays) -> Floats:
        starts = range(0, max(len(cases["days"]), 1), CHUNK)
        chunks = (self.memory.scope.cropped(take(cases, slice(at, at + CHUNK))) for at in starts)
        return np.concatenate([self.predict(self.encode(chunk)) for chunk in chunks])

    def diagnose(self, cases: Arrays) -> Arrays:
        table = _flat(self.memory.describe(self.encode(cases)))
        kinds, kwh = self.losses.kinds_of(table), self.losses.recovered_kwh(table)
        return {"attack": np.array(kinds, object), "recovered_kwh": np.array(kwh, object)}

    def influences(self, cases: Arrays) -> dict[str, Floats]:
        """How far each score would fall if its use, its attributes or one note were typical."""
        inputs = self.memory.describe(self.encode(cases))
        if not self.typical:  # a model of format 1
            return {USE: np.ones(len(cases["days"])), ATTRIBUTES: np.ones(len(cases["days"])) / 2}
        typical = {name: np.resize(each, inputs[name].shape) for name, each in self.typical.items()}
        groups = np.array([_group(topic) for topic in self.memory.topics])
        variants = {USE: typical | {"attributes": inputs["attributes"]}}
        for group in dict.fromkeys(groups.tolist()):
            changed = np.where(groups == group, typical["attributes"], inputs["attributes"])
            variants[group] = inputs | {"attributes": changed}
        scores = self.learned.predict(inputs)
        return {group: scores - self.learned.predict(each) for group, each in variants.items()}

    def cautions(self) -> list[str]:
        inputs = dict.fromkeys(
            topic.partition(" ")[2].removeprefix(LATEST)
            for topic in self.memory.topics
            if topic.startswith(("note ", "attribute "))
        )
        if not (self.memory.undated and inputs):
            return []
        return [
            f"{self.memory.undated:.0%} of its inspections have no date, so it saw what came after "
            "them. An inspection may itself have changed a meter's use, or any of: "
            f"{', '.join(inputs)}. Its figures would then be too good. Date the inspections, or "
            "list such columns in history.ignored_attributes."
        ]

    def settled(self) -> Params:
        return self.learned.settled()

    def save(self, folder: Path) -> None:
        self.learned.save(folder)
        self.losses.save(folder)
        np.savez(folder / TYPICAL, allow_pickle=False, **self.typical)
        write_text(folder / FILE, self.memory.model_dump_json())

    @classmethod
    def load(cls, folder: Path) -> Self:
        memory = Memory.model_validate_json((folder / FILE).read_bytes())
        typical = dict(np.load(folder / TYPICAL)) if (folder / TYPICAL).exists() else {}
        return cls(cls.learner.load(folder), memory, Losses.load(folder), typical)


def _group(topic: str) -> str:
    for start in ("note ", f"attribute {LATEST}"):
        if topic.startswith(start):
            return PREFIX + topic.removeprefix(start)
    return ATTRIBUTES


def _flat(inputs: Arrays) -> Floats:
    return np.hstack([each.reshape(len(each), -1) for _, each in sorted(inputs.items())])


def _medians(inputs: Arrays) -> Arrays:
    with warnings.catch_warnings(action="ignore"):  # some columns are always missing
        return {name: np.nanmedian(each, axis=0) for name, each in inputs.items()}


def _with_bare_rows(train: Dataset, seed: int) -> Dataset:
    rows = np.flatnonzero(np.random.default_rng(seed).random(len(train)) < REPEATED_BARE)
    bare = take(train.inputs, rows)
    bare["attributes"][:] = 0
    return Dataset(concatenate([train.inputs, bare]), pl.concat([train.truth, train.truth[rows]]))
