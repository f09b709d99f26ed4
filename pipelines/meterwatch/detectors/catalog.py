"""Every detector and its models, by name. Each is imported only when it is used."""

import re
from importlib.metadata import EntryPoint
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from meterwatch.core import plugins
from meterwatch.errors import MeterwatchError, unknown

if TYPE_CHECKING:
    from meterwatch.detectors.base import Detector
    from meterwatch.ml.model import Model
    from meterwatch.settings import Settings

DETECTORS = {
    "interval": "IntervalDetector",
    "history": "HistoryDetector",
    "indicator": "IndicatorDetector",
}
"""Each has a package of its name, with this class in `detector.py`."""

MODELS = {
    "interval": {
        "onset": "models.onset:Onset",
        "lightgbm": "models.weekly_trees:WeeklyTrees",
        "svm": "models.svm:WeeklySvm",
        "lstm": "models.sequences:Lstm",
        "cnn-tcn": "models.sequences:CnnTcn",
        "resnet": "models.resnets:ResNet",
        "bi-resnet": "models.resnets:BiResNet",
        "ts-bi-resnet": "models.resnets:TsBiResNet",
    },
    "history": {
        "boosted": "models.boosted:Boosted",
        "cb-lstm": "models.sequences:CbLstm",
        "rnn": "models.sequences:Rnn",
        "mlp": "models.sequences:Mlp",
    },
    "indicator": {
        "hybrid-dnn": "models:HybridDnn",
        "svm": "models:IndicatorSvm",
        "random-forest": "models:RandomForest",
    },
}
"""Where each model is in its detector's package. The first is the detector's default."""


def package_of(detector: str) -> str:
    return f"meterwatch.detectors.{check_detector(detector)}"


def modules_of(detector: str) -> list[str]:
    """The modules that this catalog may import for a detector."""
    inner = ["detector", *(place.partition(":")[0] for place in MODELS[detector].values())]
    return [f"{package_of(detector)}.{module}" for module in inner]


def check_detector(name: str) -> str:
    if name not in DETECTORS:
        raise unknown("detector", name, DETECTORS)
    return name


def detector_class(name: str) -> type[Detector]:
    return resolve_name(f"{package_of(name)}.detector:{DETECTORS[name]}")


def detector(name: str, settings: Settings) -> Detector:
    return detector_class(name)(settings)


def default_model(detector: str) -> str:
    return next(iter(MODELS[detector]))


def added_models(detector: str) -> dict[str, EntryPoint]:
    """Those of plug-ins, whose entry points are named `DETECTOR.MODEL`."""
    ours = [f"{name}.{model}" for name in MODELS for model in MODELS[name]]
    added = {}
    for name, entry in plugins.offered(plugins.MODELS, ours).items():
        if not (parts := re.fullmatch(rf"({'|'.join(DETECTORS)})\.([\w-]+)", name)):
            raise MeterwatchError(
                f"{plugins.requirement(entry)} names a model {name!r}. Name its entry point "
                f"DETECTOR.MODEL, with one of: {', '.join(DETECTORS)}."
            )
        if parts[1] == detector:
            added[parts[2]] = entry
    return added


def models_of(detector: str) -> list[str]:
    return [*MODELS[detector], *added_models(detector)]


def model_class(detector: str, name: str) -> type[Model]:
    from meterwatch.ml.model import Model

    if name in MODELS[detector]:
        return resolve_name(f"{package_of(detector)}.{MODELS[detector][name]}")
    if (entry := added_models(detector).get(name)) is None:
        raise unknown(f"{detector} model", name, models_of(detector))
    found = plugins.load(entry)
    if not (isinstance(found, type) and issubclass(found, Model)):
        raise MeterwatchError(f"{entry.value} is not a subclass of meterwatch.ml.model.Model.")
    return found


def pin_of(detector: str, name: str) -> plugins.Pin | None:
    """None unless an installed plug-in adds this model."""
    if name in MODELS[detector] or (entry := added_models(detector).get(name)) is None:
        return None
    features = model_class(detector, name).features_version
    return plugins.Pin(requirement=plugins.requirement(entry), features_version=features)


def check_pin(detector: str, name: str, pin: plugins.Pin) -> None:
    """Refuse a stored model whose plug-in is missing, or now computes other features."""
    installed = pin_of(detector, name)
    if installed is None or installed.features_version != pin.features_version:
        state = f"{installed.requirement} computes other features" if installed else "it is missing"
        raise MeterwatchError(
            f"The {detector} model {name!r} was trained with the plug-in {pin.requirement}, and "
            f"{state}. Install that package, or train and promote a new model."
        )


def choose(detector: str | None, models: list[str]) -> dict[str, list[str]]:
    """The models to train for each detector. Naming only models picks the detectors they fit."""
    detectors = [check_detector(detector)] if detector else list(DETECTORS)
    if not models:
        return {name: [default_model(name)] for name in detectors}
    known = {model for name in detectors for model in models_of(name)}
    for model in models:
        if model not in known:
            raise unknown(f"{detector} model" if detector else "model", model, known)
    order = {name: [m for m in dict.fromkeys(models) if m in models_of(name)] for name in detectors}
    for name, chosen in order.items():
        if set(chosen) == set(models):
            return {name: chosen}
    return {name: chosen for name, chosen in order.items() if chosen}
