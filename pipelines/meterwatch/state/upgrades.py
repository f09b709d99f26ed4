"""The workspace formats whose upgrade has put its rows into the database."""

import sqlalchemy as sa

from meterwatch.state.database import metadata

upgrades_table = sa.Table(
    "upgrades", metadata, sa.Column("format", sa.Integer, primary_key=True, autoincrement=False)
)


def register_upgrade(connection: sa.Connection, new_format: int) -> bool:
    """Record the upgrade to `new_format`. Return False if a killed run had already committed it."""
    if connection.scalar(upgrades_table.select().where(upgrades_table.c.format == new_format)):
        return False
    connection.execute(upgrades_table.insert().values(format=new_format))
    return True
