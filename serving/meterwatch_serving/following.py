"""Keeps up with a workspace while requests go on: its champions, its settings and its data."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Mapping

from meterwatch.detectors import catalog
from meterwatch.errors import MeterwatchError
from meterwatch.operations.directory import Directory
from meterwatch.registry import champions
from meterwatch.registry.aliases import CHAMPION, Version
from meterwatch.scoring.scorer import Scorer
from meterwatch.settings.workspace import Workspace
from meterwatch.store import Store
from meterwatch.trained import TrainedModel
from meterwatch_serving import metrics
from meterwatch_serving.known import KnownFleet
from meterwatch_serving.warming import warm

POLL_SECONDS = 1
RETRY_SECONDS = 5
_REGISTRY = "The registry cannot be read"

log = logging.getLogger(__name__)


class Served:
    """What requests are answered from. A request reads each attribute once, and keeps that."""

    def __init__(self, scorer: Scorer, known: KnownFleet | None) -> None:
        self.known = known
        self.directory: Directory | None = None
        self.problems: dict[str, str] = {}
        self.had_all_champions = bool(scorer.models)
        self.swap(scorer)

    def swap(self, scorer: Scorer) -> None:
        self.scorer = scorer
        for detector in catalog.DETECTORS:
            metrics.MODEL_VERSION.labels(detector).set(self.versions.get(detector) or 0)

    @property
    def versions(self) -> Mapping[str, int | None]:
        return {detector: trained.version for detector, trained in self.scorer.models.items()}

    @property
    def ready(self) -> bool:
        """A missing champion could clear a thief, and missing tables could accuse a school."""
        return self.had_all_champions and bool(self.scorer.models) and self.known is not None


class Follower:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._retry_at: dict[tuple[str, Version], float] = {}
        self._closing = threading.Event()
        self._problems_lock = threading.Lock()
        self.served = Served(Scorer({}, workspace.settings), None)
        self._follow_models()
        if _REGISTRY in self.served.problems:
            with contextlib.suppress(MeterwatchError):
                self._take_last_named()
        self.follow_store()
        # Reading a large fleet's tables must not hold up a rollback, so each has a thread.
        for step in (self._follow_models, self.follow_store):
            threading.Thread(target=self._repeat, args=[step], daemon=True).start()

    def close(self) -> None:
        self._closing.set()

    def follow_store(self) -> None:
        self._attempt("The store cannot be read", self._take_store)

    def _follow_models(self) -> None:
        self._attempt("params.yaml cannot be applied", self._take_settings)
        self._attempt(_REGISTRY, self._take_champions)

    def _repeat(self, step: Callable[[], None]) -> None:
        while not self._closing.wait(POLL_SECONDS):
            step()

    def _take_store(self) -> None:
        store, known = Store(self._workspace.store), self.served.known
        if not store.batch_ids and any(self._workspace.data.glob("[!.]*")):
            raise MeterwatchError("It is empty although data/ is not. `dvc repro read` remakes it.")
        if not (known and known.store and known.store.manifest == store.manifest):
            self.served.directory, self.served.known = (
                Directory(store),
                KnownFleet(self._workspace, store),
            )

    def _take_settings(self) -> None:
        settings = Workspace(self._workspace.root).settings
        if settings != self.served.scorer.settings:
            Store(self._workspace.store).check_settings(settings)
            self.served.swap(Scorer(self.served.scorer.models, settings))

    def _take_champions(self) -> None:
        named = champions.named(self._workspace)
        if self.served.versions and not named:
            raise MeterwatchError("It has lost all its models, or is no longer where it was.")
        wanted = {name: each[CHAMPION] for name, each in named.items() if CHAMPION in each}
        for detector in catalog.DETECTORS:
            self._take_champion(detector, wanted.get(detector))
        self.served.had_all_champions |= bool(wanted) and wanted == self._loaded()

    def _loaded(self) -> dict[str, Version]:
        models = self.served.scorer.models
        return {name: champions.version_of(trained) for name, trained in models.items()}

    def _take_champion(self, detector: str, version: Version | None) -> None:
        topic = f"The {detector} champion cannot be loaded"
        if version == self._loaded().get(detector):
            self._report(topic, None)
        elif version is None:
            self._replace(detector, None)
        elif time.monotonic() >= self._retry_at.get((detector, version), 0):
            self._attempt(topic, self._take_version, detector, version)
            if topic in self.served.problems:
                self._retry_at[detector, version] = time.monotonic() + RETRY_SECONDS

    def _take_last_named(self) -> None:
        """A registry that is down need not stop a restart, as it doesn't stop `score`."""
        for detector, trained in champions.load_champions(self._workspace).items():
            self._replace(detector, trained)
        self.served.had_all_champions = True

    def _take_version(self, detector: str, version: Version) -> None:
        self._replace(detector, champions.load_version(self._workspace, detector, version))

    def _replace(self, detector: str, trained: TrainedModel | None) -> None:
        if trained:
            warm(trained, self.served.scorer.settings)
        models = {**self.served.scorer.models, detector: trained}
        kept = {name: model for name, model in models.items() if model}
        self.served.swap(Scorer(kept, self.served.scorer.settings))
        log.info("Serving %s %s.", detector, f"version {trained.version}" if trained else "no more")

    def _attempt(self, topic: str, step: Callable[..., None], *arguments: object) -> None:
        """Whatever goes wrong here, what is already loaded goes on answering."""
        try:
            step(*arguments)
        except MeterwatchError as error:
            self._report(topic, f"{topic}. {error}")
        except Exception as error:
            # A library's message might quote data or a password.
            self._report(topic, f"{topic} ({type(error).__name__}).")
        else:
            self._report(topic, None)

    def _report(self, topic: str, problem: str | None) -> None:
        with self._problems_lock:
            problems = dict(self.served.problems)
            if problem == problems.pop(topic, None):
                return
            if problem:
                still = " Still serving what was loaded before." if self.served.ready else ""
                log.warning("%s%s", problem, still)
                problems[topic] = problem
            else:
                log.info("No longer so: %s.", topic)
            self.served.problems = problems
            metrics.PROBLEMS.set(len(problems))
