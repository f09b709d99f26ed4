"""The log of erasures, which also keeps erased meters out of later ingests.

It holds keyed hashes in place of ids. Git tracks it, so that a clone keeps them out too.
"""

import datetime as dt
import hashlib
import secrets
from collections.abc import Iterable

import polars as pl
from pydantic import BaseModel, Field

from meterwatch.core.files import write_text
from meterwatch.settings.workspace import Workspace

FILE = "erasures.json"


class Erasure(BaseModel):
    at: dt.datetime = Field(default_factory=lambda: dt.datetime.now(dt.UTC))
    by: str
    reason: str
    hashes: list[str]
    models: list[str]
    """The registered versions that learned from the meters."""
    finished: bool = False


class Erasures(BaseModel):
    key: str = Field(default_factory=lambda: secrets.token_hex(16))
    log: list[Erasure] = []

    @classmethod
    def of(cls, workspace: Workspace) -> Erasures:
        path = workspace.root / FILE
        return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()

    def save(self, workspace: Workspace) -> None:
        write_text(workspace.root / FILE, self.model_dump_json(indent=1) + "\n")

    def hash(self, meter_id: str) -> str:
        return hashlib.blake2b(meter_id.encode(), digest_size=16, key=self.key.encode()).hexdigest()

    def among(self, meter_ids: Iterable[str]) -> set[str]:
        """Those that have been erased. With no erasure on record, the ids are not even read."""
        hashes = {each for erasure in self.log for each in erasure.hashes}
        return {each for each in meter_ids if self.hash(each) in hashes} if hashes else set()


def without_erased(workspace: Workspace, rows: pl.DataFrame) -> pl.DataFrame:
    """For results about to be kept, since a meter may have been erased while they were made."""
    erased = Erasures.of(workspace).among(rows["meter_id"])
    return rows.filter(~pl.col("meter_id").is_in(list(erased))) if erased else rows
