"""The log of decisions, against a real MLflow that people also change by hand."""

import random
import sqlite3
from contextlib import closing

import pytest

from benchmarks.endpoint_rig import copy_champion
from meterwatch.errors import MeterwatchError
from meterwatch.registry import champions, promotions
from meterwatch.registry.connection import connected
from meterwatch.registry.versions import open_registry
from meterwatch_flows import api
from meterwatch_serving.following import Follower
from tests.support import eventually

STEPS = [
    "promote",
    "promote",
    "rollback",
    "rollback",
    "retire",
    "reject",
    "move",
    "unset",
    "delete",
]


def champion(workspace):
    return champions.aliases(workspace)["interval"].get("champion")


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.story)])
def test_any_sequence_of_decisions_agrees_with_a_plain_ledger(workspace_copy, seed):
    workspace, root, draw = workspace_copy, workspace_copy.root, random.Random(seed)
    versions = [1, *(int(copy_champion(workspace, "interval")) for _ in range(4))]
    current, line, log = 1, [1], api.decisions(root, "interval")
    with connected(workspace) as mlflow:
        for turn in range(25):
            step, why, before = draw.choice(STEPS), f"turn {turn}", current
            others = [each for each in versions if each != current]
            other, earlier = draw.choice(others), [each for each in line if each in others]
            expected = [("Ann", why)]
            if step == "promote":
                current = api.promote(root, "interval", why, other, True, "Ann").version
            elif step == "rollback" and earlier:
                api.rollback(root, "interval", why, "Ann")
                current, line = earlier[-1], [each for each in line if each != before]
            elif step == "retire" and current:
                api.retire(root, "interval", why, "Ann")
                current, line = None, [each for each in line if each != before]
            elif step == "reject":
                mlflow.set_registered_model_alias("interval", "challenger", str(other))
                api.reject(root, "interval", why, by="Ann")
                line = [each for each in line if each != other]
            elif step == "move":
                mlflow.set_registered_model_alias("interval", "champion", str(current := other))
                expected = [("unknown", "it was made champion in MLflow")]
            elif step == "unset" and current:
                mlflow.delete_registered_model_alias("interval", "champion")
                current, expected = None, [("unknown", "it stopped being champion in MLflow")]
            elif step == "delete" and len(versions) > 3:
                mlflow.delete_model_version("interval", str(other))
                versions.remove(other)
                expected = []
            elif step in ("rollback", "retire"):
                with pytest.raises(MeterwatchError, match="has no"):
                    getattr(api, step)(root, "interval", why)
                expected = []
            else:
                continue
            if current and current != before:
                line = [*(each for each in line if each != current), current]
            now = api.decisions(root, "interval")
            assert now[: len(log)] == log
            assert [(each.by, each.reason) for each in now[len(log) :]] == expected
            assert champion(workspace) == current
            log = now


def test_a_decision_killed_after_the_move_keeps_its_name_and_reason(workspace_copy, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(promotions, "_record", killed)
        api.retire(workspace_copy.root, "interval", "too early", by="Ann")
    last = api.decisions(workspace_copy.root, "interval")[-1]
    assert (last.action, last.by, last.reason) == ("retired", "Ann", "too early")
    assert api.promote(workspace_copy.root, "interval", "after all", 1, force=True).version == 1


def test_a_move_in_mlflow_can_be_signed_afterwards(workspace_copy):
    other = int(copy_champion(workspace_copy, "interval"))
    with open_registry(workspace_copy) as registry:
        registry.set_alias("interval", "champion", other)
    assert api.promote(workspace_copy.root, "interval", "it was me", other).verdict == "ungated"
    assert api.decisions(workspace_copy.root)[-1].reason == "it was me"
    with pytest.raises(MeterwatchError, match="champion already"):
        api.promote(workspace_copy.root, "interval", "again", other)


def test_a_new_version_1_is_not_the_deleted_one_and_a_rejected_one_stays_out(
    workspace_copy, new_version
):
    workspace = workspace_copy
    with closing(Follower(workspace)) as follower:
        with connected(workspace) as mlflow:
            mlflow.delete_registered_model("interval")
            mlflow.delete_experiment(mlflow.get_experiment_by_name("meterwatch").experiment_id)
        assert new_version(workspace, "anew").version == 1
        api.reject(workspace.root, "interval", "not this one")
        assert new_version(workspace, "anew").is_rejected
        assert champions.aliases(workspace)["interval"] == {}

        api.promote(workspace.root, "interval", "this one after all", 1, force=True)
        assert champions.load_champions(workspace)["interval"].card.code == "anew"
        eventually(lambda: "interval" in follower.served.versions)
        eventually(lambda: follower.served.scorer.models["interval"].card.code == "anew")


@pytest.mark.story
def test_a_database_of_an_older_mlflow_is_migrated_after_a_backup(workspace_copy):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    command.downgrade(_get_alembic_config(f"sqlite:///{workspace_copy.registry}"), "-1")
    assert champion(workspace_copy) == 1
    (backup,) = workspace_copy.state.glob("mlflow-*.db")
    with closing(sqlite3.connect(backup)) as database:
        assert database.execute("SELECT count(*) FROM model_versions").fetchone() == (3,)


def test_a_database_of_a_newer_mlflow_is_refused_untouched(workspace_copy):
    with closing(sqlite3.connect(workspace_copy.registry)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'future'")
    before = workspace_copy.registry.read_bytes()
    with pytest.raises(MeterwatchError, match="Upgrade MLflow"):
        api.decisions(workspace_copy.root)
    assert workspace_copy.registry.read_bytes() == before
