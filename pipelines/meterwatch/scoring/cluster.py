"""Scoring a stored fleet on a Dask cluster, a partition per task."""

import datetime as dt
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from uuid import UUID, uuid4

import polars as pl

from meterwatch.core.clock import day_of
from meterwatch.core.executors import executor_for
from meterwatch.data.billed import without_readings
from meterwatch.data.fleet import FleetWith
from meterwatch.detectors.balance.detector import Balance
from meterwatch.scoring.context import ScoringContext
from meterwatch.scoring.results import RANKED, as_frame
from meterwatch.scoring.scorer import Scorer
from meterwatch.settings import Settings
from meterwatch.store import Store
from meterwatch.store.manifest import Manifest
from meterwatch.trained import TrainedModel


@dataclass(frozen=True)
class _SerializedContext:
    """What a worker needs to rebuild a `ScoringContext`. The store and the models are URIs."""

    store_uri: str
    manifest_json: str
    models: tuple[tuple[str, int | None, str], ...]  # detector, version, URI
    settings_json: str
    as_of: dt.date | None
    balance: Balance | None = field(compare=False)
    inspections: pl.DataFrame = field(compare=False)
    run_id: UUID = field(default_factory=uuid4)  # keeps a worker from reusing another run's


def score_on_cluster(
    store: Store, as_of: dt.date | None, context: ScoringContext
) -> Iterator[pl.DataFrame]:
    """A `FleetExecutor`, once given the `store` and the date `as_of` behind `context.fleet`."""
    with executor_for(**context.settings.cluster.model_dump()) as cluster, ExitStack() as shared:
        serialized = _SerializedContext(
            shared.enter_context(cluster.share(Path(store.folder))),
            store.manifest.model_dump_json(),
            tuple(
                (name, model.version, shared.enter_context(cluster.share(model.folder)))
                for name, model in context.scorer.models.items()
            ),
            context.settings.model_dump_json(exclude={"monitor"}),
            as_of,
            context.balance,
            context.fleet.tables.inspections,
        )
        yield from cluster.map(partial(_score_partition, serialized), store.partition_keys())
    # Bills are few beside readings, and are scored here.
    yield from context.score_partitions(without_readings(store.unread_meter_ids))


def _score_partition(serialized: _SerializedContext, key: list[int]) -> pl.DataFrame:
    context, store = _load_context(serialized)
    readings = store.partition(key)
    if serialized.as_of:
        readings = readings.ended_by(day_of(serialized.as_of), context.settings.timezone)
    return as_frame(context.score(readings), RANKED)


@lru_cache(maxsize=1)
def _load_context(serialized: _SerializedContext) -> tuple[ScoringContext, Store]:
    import fsspec

    models = {}
    for name, version, uri in serialized.models:
        with tempfile.TemporaryDirectory() as directory:
            fsspec.get_mapper(directory).update(fsspec.get_mapper(uri))
            models[name] = TrainedModel.load(Path(directory), version)
    settings = Settings.model_validate_json(serialized.settings_json)
    store = Store(serialized.store_uri, Manifest.model_validate_json(serialized.manifest_json))
    fleet = FleetWith(store, replace(store.tables, inspections=serialized.inspections))
    past_fleet = fleet.as_of(serialized.as_of, settings.timezone)
    return ScoringContext(past_fleet, Scorer(models, settings), serialized.balance), store
