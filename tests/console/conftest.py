import re

import httpx
import polars as pl
import pytest

from meterwatch.state.lead_queue import read_queue
from meterwatch.store import Store, batches
from meterwatch_flows import api
from meterwatch_serving import tokens
from meterwatch_serving.launch import running_endpoint
from tests.registry.conftest import new_version  # noqa: F401
from tests.state.support import (
    delete_reports_and_actions,
)
from tests.support import change_settings, copy_of, take_in
from tests.watch.support import MARKUP


@pytest.fixture(scope="session")
def scored_workspace(promoted_workspace, tmp_path_factory):
    """No thief has been caught yet, and one feeder's supply is a quarter too high."""
    folder = tmp_path_factory.mktemp("console")
    workspace = copy_of(promoted_workspace, folder / "workspace")
    change_settings(workspace.root, leads={"columns": ["address"]})
    store = Store(workspace.store)
    batches.withdraw(
        workspace, next(b.id for b in store.manifest.batches if "inspections" in b.rows)
    )
    supply = store.table("feeders").filter(pl.col("feeder_id") == pl.max("feeder_id"))
    supply.with_columns(pl.col("kwh") * 1.25).write_parquet(folder / "supply.parquet")
    store.table("meters").with_columns(address=pl.lit(MARKUP)).write_parquet(
        folder / "homes.parquet"
    )
    take_in(workspace, [folder / "supply.parquet", folder / "homes.parquet"])
    api.score(workspace.root)
    return workspace


@pytest.fixture(scope="session")
def url(scored_workspace):
    with running_endpoint(scored_workspace) as url:
        yield url


@pytest.fixture(scope="session")
def token_of(scored_workspace):
    return {
        role: tokens.add(scored_workspace, f"the {role}", role) for role in ("analyst", "reviewer")
    }


def listed(workspace):
    return read_queue(workspace)


@pytest.fixture
def leads(scored_workspace):
    """The meters that are leads, best first. What the test does about them is undone."""
    yield listed(scored_workspace).filter(status="lead")["meter_id"].to_list()
    delete_reports_and_actions(scored_workspace)


class Session(httpx.Client):
    def __init__(self, url, token):
        super().__init__(base_url=f"{url}/console", trust_env=False, timeout=120)
        page = self.post("/sign-in", data={"token": token}, follow_redirects=True)
        self.csrf = re.search(r'name="csrf" value="(\w+)"', page.text)[1]

    def submit(self, path, headers=None, **fields):
        return self.post(path, data={"csrf": self.csrf} | fields, headers=headers)


@pytest.fixture
def analyst(url, token_of):
    session = Session(url, token_of["analyst"])
    yield session
    session.close()


@pytest.fixture
def reviewer(url, token_of):
    session = Session(url, token_of["reviewer"])
    yield session
    session.close()
