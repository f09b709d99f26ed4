"""A model's first answer loads or compiles its code. No caller should wait for that."""

from meterwatch.scoring.context import ScoringContext
from meterwatch.scoring.scorer import Scorer
from meterwatch.settings import Settings
from meterwatch.simulate import simulate_fleet
from meterwatch.trained import TrainedModel


def warm(trained: TrainedModel, settings: Settings) -> None:
    """Raises if the model cannot answer. The thieves make it explain some leads too."""
    fleet = simulate_fleet(meters=10, weeks=13, thieves=0.5)
    ScoringContext(fleet, Scorer({trained.card.detector: trained}, settings)).score(fleet.readings)
