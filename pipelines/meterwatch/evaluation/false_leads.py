"""How many honest test meters a model would have made leads, had it scored them every night."""

from dataclasses import dataclass, replace

import polars as pl

from meterwatch.data.fleet import Fleet, FleetWith
from meterwatch.data.tables import empty
from meterwatch.ml.metrics import Estimate
from meterwatch.scoring.context import ScoringContext
from meterwatch.scoring.scorer import Scorer
from meterwatch.settings import Settings
from meterwatch.trained import TrainedModel
from meterwatch.training.replay import LOOKS_A_FOLD, honest_meters


@dataclass(frozen=True)
class FalseLeads:
    leads: int
    meter_years: float
    thieves: float
    """How many of the meters may be stealing unnoticed, by `leads.prevalence`."""

    @property
    def a_year(self) -> Estimate:
        """Per meter, with an exact Poisson interval whose lower end allows for those thieves."""
        from scipy.special import gammaincinv

        years = max(self.meter_years, 1e-9)
        low = float(gammaincinv(self.leads, 0.025)) if self.leads else 0.0
        high = float(gammaincinv(self.leads + 1, 0.975))
        return Estimate(self.leads / years, max(low - self.thieves, 0) / years, high / years)


def false_leads(
    fleet: Fleet, trained: TrainedModel, truth: pl.DataFrame, settings: Settings
) -> FalseLeads:
    """Replays the meters behind these honest cases, through the rule that serves the model."""
    scorer = Scorer({trained.card.detector: trained}, settings)
    # A visit that found a meter honest would hide the very lead that is being counted.
    tables = replace(fleet.tables, inspections=empty("inspections"))
    context = ScoringContext(FleetWith(fleet, tables), scorer)
    meter_ids = honest_meters(fleet, truth, LOOKS_A_FOLD)
    leads, years = 0, len(meter_ids) * trained.detector_class.head_start_days / 365
    for readings in fleet.partitions(meter_ids):
        episodes, judged = context.run_backtest(readings, trained.detector(settings))
        leads, years = leads + episodes.filter(status="lead")["meter_id"].n_unique(), years + judged
    uninspected = len(meter_ids) if (truth["source"] == "injected").all() else 0
    return FalseLeads(leads, years, settings.leads.prevalence * uninspected)
