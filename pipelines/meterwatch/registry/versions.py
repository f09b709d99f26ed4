"""MLflow's registry in our terms: one registered model per detector, with numbered versions."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.entities.model_registry import ModelVersion

from meterwatch.core.files import hash_of
from meterwatch.detectors import catalog
from meterwatch.errors import MeterwatchError
from meterwatch.registry import links, names
from meterwatch.registry.aliases import Version
from meterwatch.registry.connection import connected
from meterwatch.settings.workspace import Workspace
from meterwatch.trained import CARD, folder_hash

_REVIEWS = "reviews"


@dataclass(frozen=True)
class Entry:
    """A detector's registered model."""

    name: str | None  # None if there is none
    aliases: dict[str, Version]
    tags: dict[str, str]


@dataclass(frozen=True)
class Registry:
    client: MlflowClient
    workspace: Workspace

    def name(self, detector: str) -> str | None:
        return names.own_model(self.client, self.workspace, catalog.check_detector(detector))

    def entry(self, detector: str) -> Entry:
        if (name := self.name(detector)) is None:
            return Entry(None, {}, {})
        model = self.client.get_registered_model(name)  # a search may leave aliases out
        aliases = {
            alias: _version_of(self.client.get_model_version(name, number))
            for alias, number in model.aliases.items()
        }
        return Entry(name, aliases, model.tags)

    def versions(self, detector: str) -> list[Version]:
        return sorted(map(_version_of, self._all(detector)))

    def version(self, detector: str, number: int) -> Version:
        return _version_of(self._one(detector, number))

    def set_alias(self, detector: str, alias: str, number: int | None) -> None:
        if number is None:
            self.client.delete_registered_model_alias(self._registered(detector), alias)
        else:
            self.client.set_registered_model_alias(self._registered(detector), alias, str(number))

    def tag_detector(self, detector: str, key: str, value: str) -> None:
        self.client.set_registered_model_tag(self._registered(detector), key, value)

    def tags(self, detector: str, number: int) -> dict[str, str]:
        return dict(self._one(detector, number).tags)

    def tag(self, detector: str, number: int, tags: Mapping[str, str]) -> None:
        name = self._registered(detector)
        for key, value in tags.items():
            self.client.set_model_version_tag(name, str(number), key, value)

    def find(self, detector: str, folder_hash: str) -> Version | None:
        same = (each for each in self._all(detector) if each.tags.get("folder_hash") == folder_hash)
        return next(map(_version_of, same), None)

    def run_page(self, detector: str, number: int) -> str:
        """Where MLflow's pages show the run that trained this version."""
        run = self.client.get_run(str(self._one(detector, number).run_id)).info
        return links.base_url(self.workspace) + links.run(run.experiment_id, run.run_id)

    def attach_review(self, detector: str, number: int, page: Path, verdict: str) -> None:
        """Keep the page with the version's run, and link the version to it."""
        version = self._one(detector, number)
        if not version.run_id:  # it was registered by hand
            return
        run = self.client.get_run(version.run_id).info
        self.client.log_artifact(run.run_id, str(page), _REVIEWS)
        link = links.run(run.experiment_id, run.run_id, f"{_REVIEWS}/{page.name}")
        self.tag(detector, number, {"review_page": f"runs:/{run.run_id}/{_REVIEWS}/{page.name}"})
        if not version.description or version.description.startswith("[Review: "):
            text = f"[Review: {verdict}]({link})"
            self.client.update_model_version(version.name, version.version, text)

    def attached_reviews(self, detector: str, number: int, folder: Path) -> list[Path]:
        """Copies, in `folder`, of the review pages that are kept with a version."""
        run = self._one(detector, number).run_id
        if not run:
            return []
        files = self.client.list_artifacts(run, _REVIEWS)
        return [Path(self.client.download_artifacts(run, file.path, str(folder))) for file in files]

    def replace_review(self, detector: str, number: int, page: Path) -> None:
        self.client.log_artifact(self._one(detector, number).run_id, str(page), _REVIEWS)

    def download(self, detector: str, version: Version, folder: Path) -> None:
        """Put a version's model folder at `folder`, whole or not at all."""
        found = self._one(detector, version.number)
        uri = self.client.get_model_version_download_uri(found.name, found.version)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            fetched = Path(
                download_artifacts(
                    f"{uri}/artifacts/model",
                    dst_path=scratch,
                    tracking_uri=self.client.tracking_uri,
                )
            )
            held = folder_hash(fetched) if (fetched / CARD).exists() else None
            if _version_of(found) != version or found.tags.get("folder_hash", held) != held:
                raise MeterwatchError(
                    f"The registry's files for {detector} version {version.number} are damaged, or "
                    "not those that were registered. Roll back, or train a new version."
                )
            shutil.rmtree(folder, ignore_errors=True)
            fetched.rename(folder)

    def _registered(self, detector: str) -> str:
        if (name := self.name(detector)) is None:
            raise MeterwatchError(f"{detector} is not in the registry. Run `meterwatch train`.")
        return name

    def _all(self, detector: str) -> list[ModelVersion]:
        name = self.name(detector)
        return list(self.client.search_model_versions(f"name = '{name}'")) if name else []

    def _one(self, detector: str, number: int) -> ModelVersion:
        versions = self._all(detector)
        for each in versions:
            if int(each.version) == number:
                return each
        known = ", ".join(map(str, sorted(int(each.version) for each in versions))) or "none"
        raise MeterwatchError(f"{detector} has no version {number}. Its versions: {known}.")


def _version_of(version: ModelVersion) -> Version:
    """One that was made by hand in MLflow has no hash of its folder."""
    files = version.tags.get("folder_hash") or (version.source, version.creation_timestamp)
    return Version(int(version.version), hash_of(files))


@contextmanager
def open_registry(workspace: Workspace) -> Iterator[Registry]:
    with connected(workspace) as client:
        yield Registry(client, workspace)
