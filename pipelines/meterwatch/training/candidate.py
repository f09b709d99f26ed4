"""One model of one detector, under given settings."""

from dataclasses import dataclass

from meterwatch.detectors import catalog
from meterwatch.ml.model import Fitting, Model, Params
from meterwatch.settings import Settings
from meterwatch.training.examples import Sides


@dataclass(frozen=True)
class Candidate:
    detector: str
    model: str
    settings: Settings

    @property
    def model_class(self) -> type[Model]:
        return catalog.model_class(self.detector, self.model)

    @property
    def shaping_settings(self) -> dict[str, object]:
        """The settings that a fit depends on. They hold no address and no secret."""
        sections = {"timezone", "exempt_categories", "training", "networks", self.detector}
        return self.settings.model_dump(mode="json", include=sections)

    def fit(self, sides: Sides, held_out: int | None, params: Params, fitting: Fitting) -> Model:
        """A model fitted without the test meters, and validated on the fold `held_out`."""
        train = sides.train(held_out)
        if self.settings.training.smote:
            from meterwatch.ml.smote import oversampled

            train = oversampled(train, self.settings.training.seed)
        validation = None if held_out is None else sides.fold(held_out)
        return self.model_class.fit(train, validation, params, fitting)
