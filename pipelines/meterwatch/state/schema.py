"""Bringing the state database's tables up to date with Alembic.

To change a table, edit its definition, add a script under revisions/versions/, and raise
`LATEST_REVISION`. A test compares the definitions with what the scripts create.
"""

import threading
from pathlib import Path

import sqlalchemy as sa

from meterwatch.errors import MeterwatchError

LATEST_REVISION = "0001"
"""Stated here so that a current database is recognized without importing Alembic."""

_alembic_lock = threading.Lock()  # Alembic keeps its running migration in module globals


def is_schema_current(connection: sa.Connection) -> bool:
    if not sa.inspect(connection).has_table("alembic_version"):
        return False
    return connection.scalar(sa.text("SELECT version_num FROM alembic_version")) == LATEST_REVISION


def upgrade_schema(connection: sa.Connection) -> None:
    """Run the scripts that the database lacks, in the transaction of `connection`."""
    if is_schema_current(connection):
        return
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    directory = str(Path(__file__).with_name("revisions"))
    config.set_main_option("script_location", directory.replace("%", "%%"))
    try:
        with _alembic_lock:
            command.upgrade(config, "head")
    except CommandError as error:
        raise MeterwatchError(
            f"The state database is from a newer release ({error}). Upgrade Meterwatch to open it."
        ) from None
