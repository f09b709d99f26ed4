"""What a training run found out about each model that it tried. It holds no readings."""

from typing import Any

from pydantic import BaseModel

from meterwatch.ml.metrics import Estimate


class TrialRecord(BaseModel):
    number: int
    params: dict[str, Any]
    validation_pr_auc: float | None  # None if it was pruned
    validation_losses: dict[int, float]
    started: float  # Unix time
    seconds: float

    def __str__(self) -> str:
        score = self.validation_pr_auc
        outcome = "pruned" if score is None else f"validation PR-AUC {score:.3f}"
        return f"trial {self.number}: {outcome} in {self.seconds:.0f} s"


class ModelReport(BaseModel):
    model: str
    source: str
    params: dict[str, Any]
    validation_pr_auc: float
    trials: list[TrialRecord]
    started: float  # Unix time
    seconds: float  # of tuning, fitting and testing
    meters: dict[str, int]
    """How many meters gave examples, and how many of those were test meters."""
    test: dict[str, Estimate]
    recall_curve: list[tuple[float, float]]
    """False alarms and recall, on the test meters."""


class Report(BaseModel):
    contenders: list[ModelReport] = []
    """Best first, by validation PR-AUC."""
    obstacle: str | None = None
    """Why there are none."""
