"""The settings in params.yaml."""

from pathlib import Path
from typing import Literal

import yaml
from pydantic import Field, ValidationError, field_validator

from meterwatch.errors import MeterwatchError
from meterwatch.settings.detection import (
    BalanceSettings,
    HistorySettings,
    IndicatorSettings,
    IntervalSettings,
    NetworkSettings,
    TrainingSettings,
)
from meterwatch.settings.operation import (
    ClusterSettings,
    LeadSettings,
    MonitorSettings,
    ReviewSettings,
    ServingSettings,
)
from meterwatch.settings.reading import ReadingSettings, known_zone
from meterwatch.settings.section import Section

KnownEvent = Literal[
    "move_in", "move_out", "meter_swap", "disconnected", "reconnected", "power_outage",
    "power_restored",
]  # fmt: skip


class Settings(Section):
    timezone: str = "UTC"
    """The IANA zone of stamps without an offset, and of the days and hours that models see."""
    exempt_categories: tuple[str, ...] = ("hospital", "school", "government", "state_bank")
    """Meters of these categories, in any letter case, are never leads or training examples."""
    event_codes: dict[str, KnownEvent] = Field(default_factory=dict)
    """Your codes for the events that explain a change, such as `{"3.26.0.85": power_outage}`."""
    reading: ReadingSettings = ReadingSettings()
    training: TrainingSettings = TrainingSettings()
    networks: NetworkSettings = NetworkSettings()
    interval: IntervalSettings = IntervalSettings()
    history: HistorySettings = HistorySettings()
    indicator: IndicatorSettings = IndicatorSettings()
    balance: BalanceSettings = BalanceSettings()
    leads: LeadSettings = LeadSettings()
    review: ReviewSettings = ReviewSettings()
    serving: ServingSettings = ServingSettings()
    monitor: MonitorSettings = MonitorSettings()
    cluster: ClusterSettings = ClusterSettings()

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        return known_zone(name)


def parse_settings(values: object, source: str) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
        raise MeterwatchError(
            f"Correct {source} (docs/settings.md lists every key). {'; '.join(faults)}."
        ) from None


def load_settings(path: Path) -> Settings:
    try:
        values = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise MeterwatchError(f"{path} is not valid YAML: {error}") from None
    return parse_settings(values or {}, str(path))
