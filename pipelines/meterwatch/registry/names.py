"""Which registered model is a workspace's own, on an MLflow that several may share.

The first workspace to register a detector gets its plain name, and tags the model with its id.
Each later one gets `DETECTOR-ID`. In the embedded registry, names are always plain.
"""

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from meterwatch.registry.address import shared_uri
from meterwatch.registry.aliases import CHAMPION
from meterwatch.settings.workspace import Workspace
from meterwatch.store import git

OWNER = "workspace"
_INHERITED = "champion_when_claimed"


def own_model(client: MlflowClient, workspace: Workspace, detector: str) -> str | None:
    """None if the workspace has not registered this detector."""
    plain = _tags(client, detector)
    if not shared_uri():
        return None if plain is None else detector
    if _tags(client, suffixed := f"{detector}-{workspace.id}") is not None:
        return suffixed
    if plain is None or plain.get(OWNER) == workspace.id:
        return None if plain is None else detector
    if OWNER in plain and _INHERITED not in plain:
        return None
    return _inherit(client, workspace, detector, plain)


def new_model(client: MlflowClient, workspace: Workspace, detector: str) -> str:
    """Creating a name is atomic, so two workspaces cannot both get the plain one."""
    tags = {OWNER: workspace.id}
    try:
        return str(client.create_registered_model(detector, tags).name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    return str(client.create_registered_model(f"{detector}-{workspace.id}", tags).name)


def _tags(client: MlflowClient, name: str) -> dict[str, str] | None:
    found = client.search_registered_models(f"name = '{name}'")
    return dict(found[0].tags) if found else None


def _inherit(
    client: MlflowClient, workspace: Workspace, detector: str, tags: dict[str, str]
) -> str | None:
    """A model from format 1 has no owner. Of the workspaces that trained its versions, the first
    to ask claims it, and each other one gets a model of its own with the same champion."""
    versions = client.search_model_versions(f"name = '{detector}'")
    commits = {each.tags.get("workspace_commit") for each in versions if OWNER not in each.tags}
    if commits.isdisjoint(git.commits(workspace.root)):
        return None
    if OWNER not in tags:
        champion = client.get_registered_model(detector).aliases.get(CHAMPION, "none")
        client.set_registered_model_tag(detector, _INHERITED, str(champion))
        client.set_registered_model_tag(detector, OWNER, workspace.id)
        return detector
    # Built under another name, so that a kill cannot leave the model without its champion.
    name, unfinished = f"{detector}-{workspace.id}", f"{detector}-{workspace.id}-unfinished"
    if _tags(client, unfinished) is not None:
        client.delete_registered_model(unfinished)
    client.create_registered_model(unfinished, {OWNER: workspace.id})
    for each in versions:
        if str(each.version) == tags[_INHERITED]:
            copy = client.create_model_version(unfinished, str(each.source), each.run_id, each.tags)
            client.set_registered_model_alias(unfinished, CHAMPION, copy.version)
    client.rename_registered_model(unfinished, name)
    return name
