"""`meterwatch erase`. Each step finds its work afresh, so a repeat finishes a killed one."""

import datetime as dt
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from meterwatch.core.executors import remove_abandoned_copies
from meterwatch.core.files import hash_of, read_json, write_json
from meterwatch.core.mentions import redacted
from meterwatch.core.progress import say
from meterwatch.data import split
from meterwatch.errors import MeterwatchError
from meterwatch.operations import traces
from meterwatch.operations.accountability import signature
from meterwatch.registry import champions
from meterwatch.registry.versions import open_registry
from meterwatch.settings.workspace import Workspace
from meterwatch.state.ingest_attempts import redact_attempts
from meterwatch.store import batches, data_folder, dvc, git, remainder, traffic
from meterwatch.store.deliveries import delete_deliveries
from meterwatch.store.erasures import Erasure, Erasures
from meterwatch.store.manifest import StoredBatch
from meterwatch.store.versioning import writing
from meterwatch.trained import CARD


@dataclass(frozen=True)
class Plan:
    meters: int
    steps: list[str]
    models: list[str]
    """The registered versions whose training data held the meters."""
    left: list[str]
    """What may name the meters, and is not ours to change."""


def erase(
    workspace: Workspace,
    meter_ids: Collection[str],
    reason: str,
    confirm: Callable[[Plan], bool] = lambda plan: True,
    by: str | None = None,
) -> Plan | None:
    """Gives what was done, or None if `confirm` said no."""
    meters, signed = set(meter_ids), signature(workspace, reason, by)
    if isinstance(meter_ids, str) or not meters or not all(each.strip() for each in meters):
        raise MeterwatchError("Give a list of the ids of the meters to erase.")
    if redacted(reason, meters) != reason:
        raise MeterwatchError("The reason stays on record, so leave the meter's id out of it.")
    with writing(workspace, "`meterwatch erase`"):
        erasures = Erasures.of(workspace)
        if all(each.finished for each in erasures.log):  # else an erasure has changed data/ itself
            dvc.check_data_is_whole(workspace.root)
        hashes = set(map(erasures.hash, meters))
        earlier = [each for each in erasures.log if hashes & set(each.hashes)]
        plan = _plan(workspace, meters, erasures.among(meters), earlier)
        if not confirm(plan):
            return None
        unfinished = (each for each in earlier if not each.finished and set(each.hashes) == hashes)
        if (entry := next(unfinished, None)) is None:
            entry = Erasure.model_validate(
                signed | {"hashes": sorted(hashes), "models": plan.models}
            )
            erasures.log = [*erasures.log, entry]
            erasures.save(workspace)  # from here on, nothing lets the meters in again
        _carry_out(workspace, meters)
        for each in (entry, *earlier):
            each.finished |= hashes >= set(each.hashes)
        erasures.save(workspace)
        git.commit(workspace.root, "Finish an erasure")
    return plan


def _plan(workspace: Workspace, meters: set[str], erased: set[str], earlier: list[Erasure]) -> Plan:
    stored = [each for _, each in batches.in_data(workspace)]
    held = {each.id: meters.intersection(remainder.meters_in(workspace, each)) for each in stored}
    holding = [each for each in stored if held[each.id]]
    withdrawn = dvc.withdrawn_files(workspace.root)
    tables, pages = (
        traces.find_recorded_meters(workspace, meters),
        traces.reports_with(workspace, meters),
    )
    recorded = traffic.recorded_meters(workspace, meters)
    found = erased.union(recorded, *held.values(), *tables.values())
    if (unknown := sorted(meters - found)) and not withdrawn:
        raise MeterwatchError(f"The workspace holds nothing of {unknown[0]!r}. Check the id.")
    steps = [
        *(f"find no {each!r}, unless it is in a withdrawn batch: check the id" for each in unknown),
        *(
            f"replace {each.file}, batch {each.id}, with what was read from it for other meters"
            for each in holding
        ),
        "delete those files from DVC's cache and remotes",
        *([f"delete there too the {withdrawn:,} files of all withdrawn batches"] * bool(withdrawn)),
        "remake the store, and delete the training examples",
        *(["delete their requests from the endpoint's traffic"] if recorded else []),
        *(f"delete their rows from the state database's {name}" for name in tables),
        *(f"delete {path.relative_to(workspace.root)}" for path in pages),
        "take their ids out of the Data Docs and the reviews, in MLflow too",
        "delete the inbox's copies of all files that it has read",
        "keep them out of later ingests",
    ]
    unread = [f"batch {each.id}, which can't be read" for each in stored if _is_unread(each)]
    models = [*(m for each in earlier for m in each.models), *_learners(workspace, meters, held)]
    left = [*unread, *map(str, traces.users_files_with(workspace, meters))]
    return Plan(len(meters), steps, sorted(set(models)), left)


def _is_unread(stored: StoredBatch) -> bool:
    return bool(stored.doubt) and not stored.rows


def _learners(workspace: Workspace, meters: set[str], held: dict[str, set[str]]) -> list[str]:
    """A batch that is now withdrawn may have held any of them. Test meters teach nothing."""
    taught = {each for each in meters if not split.is_test([each])[0]}
    learners = []
    if detectors := champions.named(workspace):
        with open_registry(workspace) as registry:
            versions = [(name, each) for name in detectors for each in registry.versions(name)]
        for detector, version in versions:
            card = champions.folder_of(workspace, version) / CARD
            if not card.exists():
                with suppress(MeterwatchError, OSError):
                    champions.fetch(workspace, detector, version)
            # A version without files can't be cleared of it.
            used = read_json(card)["batches"] if card.exists() else [""]
            if any(taught & held.get(batch, taught) for batch in used):
                learners.append(f"{detector} version {version.number}")
    return learners


def _carry_out(workspace: Workspace, meters: set[str]) -> None:
    say("Erasing from data/ and the store")
    data_folder.adopt_loose_files(workspace)
    for batch, stored in batches.in_data(workspace):
        remainder.sweep(batch)
        if not meters.isdisjoint(remainder.meters_in(workspace, stored)):
            remainder.cut_out(workspace, batch, stored, meters)
    batches.refresh(workspace)
    batches.discard_earlier_folders(workspace)
    with (
        workspace.lock("`meterwatch erase`", "notes"),
        workspace.lock("`meterwatch erase`", "segments"),
    ):
        if workspace.cache.exists():
            shutil.rmtree(workspace.cache)
    for examples in workspace.build.glob("*/examples"):
        shutil.rmtree(examples)
    _forget_suspects(workspace, meters)

    say("Erasing from traffic, leads and reports")
    traffic.forget(workspace, meters)
    redact_attempts(workspace, meters)
    traces.remove(workspace, meters)  # which vacuums the database
    # All of them, since an id cannot be found in a compressed file.
    delete_deliveries(workspace, retention=dt.timedelta(0))

    say("Erasing from DVC's cache and remotes")
    dvc.version_data(workspace.root)
    git.commit(workspace.root, "Erase meters")
    dvc.purge_earlier_data(workspace.root)
    if storage := workspace.settings.cluster.storage:
        remove_abandoned_copies(storage)


def _forget_suspects(workspace: Workspace, meters: set[str]) -> None:
    if workspace.request.exists():
        request, hashes = read_json(workspace.request), set(map(hash_of, meters))
        kept = [each for each in request["open_leads"] if each not in hashes]
        write_json(workspace.request, request | {"open_leads": kept})
