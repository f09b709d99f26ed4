"""The schema, and records that move between SQLite and PostgreSQL."""

import shutil

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from meterwatch.errors import MeterwatchError
from meterwatch.settings.workspace import Workspace
from meterwatch.state import database
from meterwatch.state.database import URL_VARIABLE, DatabaseError, begin_read, begin_write
from meterwatch.state.inspections import read_inspections
from meterwatch.state.schema import is_schema_current
from meterwatch_flows import api
from tests.state.support import create_bare_workspace, make_date, record_outcome


def list_inspected(workspace):
    return read_inspections(workspace)["meter_id"].to_list()


def test_revision_scripts_create_the_defined_tables(workspace):
    database.list_tables()
    with begin_read(workspace) as connection:
        assert is_schema_current(connection)
        assert compare_metadata(MigrationContext.configure(connection), database.metadata) == []


def test_database_of_newer_release_is_rejected(tmp_path_factory):
    workspace = create_bare_workspace(tmp_path_factory.mktemp("newer"))
    with begin_write(workspace) as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    copy = shutil.copytree(workspace.root, tmp_path_factory.mktemp("copy") / "workspace")
    with pytest.raises(MeterwatchError, match="Upgrade Meterwatch"):
        list_inspected(Workspace(copy))


def test_damaged_database_is_named(tmp_path):
    workspace = create_bare_workspace(tmp_path)
    workspace.state.mkdir()
    workspace.database.write_text("no database" * 100)
    with pytest.raises(DatabaseError, match=r"state\.db failed.*not a database"):
        list_inspected(workspace)


@pytest.mark.cluster
def test_records_move_to_postgresql_and_back_and_no_empty_database_stands_in(
    postgresql, tmp_path, tmp_path_factory, monkeypatch
):
    workspace = create_bare_workspace(tmp_path)
    record_outcome(workspace, "A", make_date(0), "theft")
    monkeypatch.setenv(URL_VARIABLE, f"postgresql://{postgresql}/postgres")
    record_outcome(workspace, "B", make_date(0), "theft")
    assert list_inspected(workspace) == ["A", "B"]
    assert not workspace.database.exists()
    database.vacuum_database(workspace)
    database.export_database(workspace, tmp_path / "export.db")

    backup = Workspace(api.backup(workspace.root, tmp_path_factory.mktemp("backup")))
    for _ in range(2):
        with pytest.raises(DatabaseError, match="hold records"):
            list_inspected(backup)

    monkeypatch.setenv(URL_VARIABLE, f"postgresql://{postgresql}/optuna")
    with pytest.raises(DatabaseError, match="has no schema"):
        list_inspected(workspace)
    monkeypatch.delenv(URL_VARIABLE)
    with pytest.raises(DatabaseError, match=f"Set {URL_VARIABLE}") as raised:
        list_inspected(workspace)
    assert "hunter2" not in str(raised.value)
    assert list_inspected(backup) == ["A", "B"]

    (tmp_path / "export.db").rename(workspace.database)
    record_outcome(workspace, "C", make_date(0), "theft")
    assert list_inspected(workspace) == ["A", "B", "C"]
    monkeypatch.setenv(URL_VARIABLE, f"postgresql+psycopg://{postgresql}/postgres")
    with pytest.raises(DatabaseError, match="hold records"):
        list_inspected(workspace)
