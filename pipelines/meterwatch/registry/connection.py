"""Reaching MLflow: the SQLite file in the workspace, or whatever MLFLOW_TRACKING_URI names."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
import sqlalchemy
from alembic.util import CommandError
from mlflow import MlflowClient
from mlflow.db import upgrade
from mlflow.exceptions import MlflowException
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from meterwatch.core.files import copy_sqlite_database, replacing, write_text
from meterwatch.core.progress import say
from meterwatch.errors import MeterwatchError, without_passwords
from meterwatch.registry.address import shared_uri
from meterwatch.settings.workspace import Workspace

EXPERIMENT = "meterwatch"

_ABSOLUTE_PATHS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


def tracking_uri(workspace: Workspace) -> str:
    """The shared registry's URI, or else the embedded one's, which is then ready for use."""
    if shared := shared_uri():
        return shared
    if not workspace.registry.exists():
        _create(workspace)
    _migrate(workspace)
    _follow_move(workspace)
    return f"sqlite:///{workspace.registry}"


@contextmanager
def connected(workspace: Workspace) -> Iterator[MlflowClient]:
    try:
        uri = tracking_uri(workspace)
        if not uri.startswith(("http", "sqlite", "databricks")):
            # MLflow would retry a database that is down for minutes.
            sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).connect().close()
        yield MlflowClient(uri, uri)
    except (MlflowException, sqlalchemy.exc.SQLAlchemyError, sqlite3.Error) as error:
        place = shared_uri() or workspace.registry
        cause = str(error).partition("\n")[0][:200]
        message = f"The model registry at {place} failed: {cause}. Check it, and try again."
        raise MeterwatchError(without_passwords(message)) from None


def experiment_id(client: MlflowClient, workspace: Workspace) -> str:
    """Each workspace has its own, since an experiment says where its artifacts are stored."""
    name = f"{EXPERIMENT}-{workspace.id}" if shared_uri() else EXPERIMENT
    if experiment := client.get_experiment_by_name(name):
        if experiment.lifecycle_stage == "deleted":  # which takes no runs, and keeps its name
            client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)
    if storage := workspace.settings.cluster.storage:
        location: str | None = f"{storage.rstrip('/')}/mlflow"
    else:
        is_server = client.tracking_uri.startswith(("http", "databricks"))
        location = None if is_server else _artifacts(workspace)
    kind = {"mlflow.experimentKind": "custom_model_development"}  # the page then opens on runs
    return client.create_experiment(name, location, kind)


def _artifacts(workspace: Workspace) -> str:
    return (workspace.state / "artifacts").as_uri()


def _create(workspace: Workspace) -> None:
    """MLflow's first migration is many steps, which neither a rival nor a kill may split."""
    with workspace.lock("the registry's set-up", "setup"):
        if not workspace.registry.exists():
            with replacing(workspace.registry) as scratch:
                SqlAlchemyStore(f"sqlite:///{scratch}", _artifacts(workspace)).engine.dispose()


def _migrate(workspace: Workspace) -> None:
    """Bring the database up to the installed MLflow. Its migrations are not transactional, so they
    run on a copy, and the database as it was stays beside it."""
    done = workspace.state / "mlflow.version"
    if done.exists() and done.read_text() == f"{mlflow.__version__} {_schema(workspace.registry)}":
        return
    with workspace.lock("the registry's set-up", "setup"):
        before = _schema(workspace.registry)
        with TemporaryDirectory(dir=workspace.state) as scratch:
            copy = Path(scratch, "mlflow.db")
            copy_sqlite_database(workspace.registry, copy)
            try:
                upgrade.main([f"sqlite:///{copy}"], standalone_mode=False)
            except CommandError:
                raise MeterwatchError(
                    f"{workspace.registry} was written by a newer MLflow than "
                    f"{mlflow.__version__}. Upgrade MLflow to open it."
                ) from None
            if _schema(copy) != before:
                backup = workspace.state / f"mlflow-{before}.db"
                say(f"Upgrading the registry for MLflow {mlflow.__version__}. Backup: {backup}")
                with replacing(backup) as partial:
                    copy_sqlite_database(workspace.registry, partial)
                copy_sqlite_database(copy, workspace.registry)
        write_text(done, f"{mlflow.__version__} {_schema(workspace.registry)}")


def _schema(path: Path) -> str:
    with closing(sqlite3.connect(path, timeout=30)) as database:
        return str(database.execute("SELECT version_num FROM alembic_version").fetchone()[0])


def _follow_move(workspace: Workspace) -> None:
    """MLflow stores absolute paths, so a moved or copied workspace would use the original's."""
    here = _artifacts(workspace)
    with closing(sqlite3.connect(workspace.registry, timeout=30)) as database, database:
        query = "SELECT artifact_location FROM experiments WHERE experiment_id = 0"
        there = database.execute(query).fetchone()[0].removesuffix("/0")
        if there != here:
            for table, column in _ABSOLUTE_PATHS:
                database.execute(
                    f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (there, here)
                )
