"""The sections of params.yaml for daily running: leads, reviews, serving and monitoring."""

from typing import Literal, Self, get_args

from pydantic import Field, model_validator

from meterwatch.settings.section import Section

Role = Literal["caller", "analyst", "reviewer"]
ROLES: tuple[Role, ...] = get_args(Role)
"""Each may do all that those before it may: score, then work leads, then decide on models."""


class LeadSettings(Section):
    false_alarms: float = Field(0.01, gt=0, lt=0.5)
    """The share of honest meters that may become a lead in a year, over all sources together."""
    prevalence: float = Field(0.02, gt=0, lt=1)
    """The share of meters assumed to be tampered with. Probabilities are calibrated to it."""
    price_per_kwh: float = Field(1.0, gt=0)
    """Values the lost energy of meters whose own price is unknown, if no meter has a price."""
    random_sample: float = Field(0.0, ge=0, le=0.1)
    """The share of clear meters to mark for inspection at random."""
    visit_cost: float = Field(0.0, ge=0)
    """What a crew's visit costs. A lead is `worth_visit` if it should recover at least this."""
    columns: tuple[str, ...] = ()
    """Columns of the meters table to put on the list, such as `[district, address]`."""


class ReviewSettings(Section):
    auto_promote: bool = False
    """Promote a challenger whose gate has passed, without waiting for a person."""
    shadow: bool = True
    """Score the fleet and a sample of the traffic with each waiting challenger too."""
    min_meters: int = Field(10, ge=2)
    """With fewer test meters than this, honest or tampered with, a review is `inconclusive`."""
    max_examples: int = Field(4000, ge=200)
    """A review scores about this many cases at most, spread over the test meters."""
    max_meters: int = Field(1000, ge=10)
    """To show which leads would change, both models score at most this many meters."""
    margin: float = Field(0.02, ge=0, lt=1)
    """A challenger fails if it is surely more than this below the champion overall."""
    attack_margin: float = Field(0.05, ge=0, lt=1)
    """The same for recall on any one attack."""


class ServingSettings(Section):
    max_concurrency: int = Field(32, ge=1)
    """Requests in progress at once. One more is refused with 429."""
    record: bool = True
    """Keep the readings and results of scored requests, which `monitor` checks for drift."""
    retention_days: float = Field(28, gt=0)
    """Recorded requests are deleted this long after they arrived."""
    max_recorded_mb: float = Field(512, ge=1)
    """Past this size, the oldest recorded requests are deleted early."""
    user_header: str | None = Field(None, pattern=r"^[A-Za-z0-9-]+$")
    """The header in which a single sign-on proxy names the user, such as `X-Forwarded-User`."""
    user_roles: dict[str, Role] = Field(default_factory=dict)
    """The role of each user whom that proxy names. `"*"` stands for all others."""


_CRON = r"^\S+( \S+){4}$"


class MonitorSettings(Section):
    traffic_hours: float = Field(24, gt=0)
    """A check examines the endpoint traffic that arrived within this many hours."""
    min_meters: int = Field(20, ge=10)
    """With fewer distinct meters than this, the verdict is `too_little_data`."""
    max_meters: int = Field(2000, ge=100)
    """A check examines at most this many meters per source, chosen by a hash of their ids."""
    tolerance: float = Field(1.0, gt=0)
    """Multiplies the smallest change that counts as drift. Faults keep their own limits."""
    cooldown_hours: float = Field(24, ge=0)
    """After the monitor has retrained, it does not retrain again for this long."""
    silent_days: float | None = Field(None, gt=0)
    """A feed that sends nothing for this long has stopped. By default, twice its longest pause."""
    keep_reports_days: float = Field(90, gt=0)
    """Each check deletes the pages of checks and reviews that are older than this."""
    webhook_url: str | None = Field(None, pattern=r"^https?://")
    """Receives a JSON POST on drift, on a data fault and when a review is waiting."""
    scoring_cron: str = Field("0 2 * * *", pattern=_CRON)
    """When `meterwatch up` scores the fleet, in the workspace's time zone."""
    monitor_cron: str = Field("0 */6 * * *", pattern=_CRON)
    """When `meterwatch up` checks for drift, in the workspace's time zone."""


class ClusterSettings(Section):
    scheduler: str | None = None
    """A Dask scheduler's address. Its workers then run the trials and score the partitions."""
    storage: str | None = None
    """A folder or `s3://` URI that the workers can reach, for the data they work on."""

    @model_validator(mode="after")
    def _workers_can_reach_data(self) -> Self:
        if self.scheduler and not self.storage:
            raise ValueError("a scheduler also needs `storage`, where its workers find the data")
        return self
