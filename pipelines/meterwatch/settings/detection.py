"""The sections of params.yaml that shape what the detectors learn and find."""

from typing import Literal

from pydantic import Field

from meterwatch.settings.section import Section


class TrainingSettings(Section):
    seed: int = Field(0, ge=0)
    """Seeds the attacks, the search and the models."""
    trials: int = Field(6, ge=1)
    """Optuna trials per model."""
    tuning_seconds: float = Field(60, gt=0)
    """No trial starts after a model's search has run this long."""
    max_meters: int = Field(2000, ge=10)
    """A larger fleet trains on this many meters, chosen by a hash of their ids."""
    smote: bool = False
    """Balance the training rows with SMOTE. Validation and test rows are never resampled."""


class NetworkSettings(Section):
    seconds: float = Field(75, gt=0)
    """The time that one network may train. A fit that would overrun is wound down early, and its
    result then depends on the machine's speed."""
    patience: int = Field(8, ge=1)
    """Training stops after this many epochs without a lower loss on the validation meters."""
    device: Literal["auto", "cpu"] = "auto"
    """Where networks train: `auto` takes a CUDA device if there is one. Scoring uses the CPU."""
    bfloat16: bool = True
    """Train the image networks in bfloat16 where the hardware has it. Scoring uses float32."""


class IntervalSettings(Section):
    examples: int = Field(150_000, ge=100)
    """The most examples to make. A small fleet gives fewer: two to four per meter and day."""
    history_weeks: int = Field(156, ge=5)
    """Examples come from at most this many of each meter's latest weeks."""
    unproven_days: int = Field(28, ge=0)
    """A meter's latest days are not learned from, as far as twelve weeks remain without them.
    A theft that began in them is still to be found, and must not be learned as honest."""
    leave_out: tuple[str, ...] = ()
    """Attacks to keep out of training, with their variants, to measure recall on the unforeseen."""


class HistorySettings(Section):
    labels: Literal["auto", "inspected", "injected"] = "auto"
    """Its labels. `auto` takes inspections once there are enough; till then it injects."""
    min_inspections: int = Field(50, ge=5)
    """Enough inspections: this many meters found stealing, and as many found honest."""
    injected_examples: int = Field(24_000, ge=100)
    """About how many examples are made, at most, when it learns from injected attacks."""
    ignored_attributes: tuple[str, ...] = ()
    """Columns of meters or bills to keep from the model, such as one filled in after a theft.
    `event` stands for the events."""
    assumed_loss: float = Field(0.25, gt=0)
    """Values a lead with no fall in its use, as this share of a year's use, until there are
    recoveries to learn from."""
    loss: Literal["class-balanced", "plain"] = "class-balanced"
    """The cross-entropy of `cb-lstm`, `rnn` and `mlp`: weighted by class, or not."""


class IndicatorSettings(Section):
    country: str | None = None
    """Whose public holidays are left out: an ISO code such as `CN`, or `AU-NSW` for a region."""
    alarm_codes: tuple[str, ...] = ()
    """The event codes that count as alarms, in any letter case. If empty, all but the routine."""
    routine_codes: tuple[str, ...] = ("power_outage", "power_restored", "clock_sync")
    """The event codes that never count as alarms."""
    min_inspections: int = Field(10, ge=5)
    """It trains once this many meters were found stealing, and as many found honest."""


class BalanceSettings(Section):
    enabled: bool = True
    """Whether `score` checks the feeders whose supply is known. It costs one more pass."""
    min_hidden_share: float = Field(0.1, gt=0, lt=1)
    """A meter is named only if it seems to hide this share of its use, well beyond meter error."""
    max_technical_loss: float = Field(0.1, gt=0, lt=1)
    """The share of supply that wires and transformers may lose. More than this is reported."""
