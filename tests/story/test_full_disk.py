"""Commands on a small file system that really fills up."""

import re
import shutil
import subprocess

import pytest
from polars.testing import assert_frame_equal

from meterwatch.simulate import write_fleet
from meterwatch_flows import api
from tests.support import copy_of, run

pytestmark = pytest.mark.faults


@pytest.fixture
def disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=300m", "tmpfs", folder]).returncode:
        pytest.skip("mounting a file system needs root")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize(
    ("words", "free_kilobytes"),
    [
        (["score", "--out", "leads.csv"], [0, 8]),
        (["ingest", "../../new/readings.parquet"], [0, 500, 3000]),
        (["train", "--model", "lightgbm"], [100, 600]),
    ],
    ids=["score", "ingest", "train"],
)
def test_a_full_disk_is_named_and_harms_nothing(promoted_workspace, disk, words, free_kilobytes):
    write_fleet(disk.parent / "new", 200, 12, prefix="SIM-NEW")
    root, ballast = copy_of(promoted_workspace, disk / "workspace").root, disk / "ballast"
    shutil.rmtree(root / "build")  # or retraining would free the room that it needs
    sample = [next((root / "data").glob("*/readings.parquet"))]
    before = api.score(root, sample, "interval").leads
    for free in free_kilobytes:
        ballast.write_bytes(bytes(shutil.disk_usage(disk).free - 1024 * free))
        assert re.search(
            "disk is full|disk has room|No space", run(root, *words, fails=True).stderr
        )
        ballast.unlink()
        assert not (root / "leads.csv").exists()
        assert_frame_equal(api.score(root, sample, "interval").leads, before)
    run(root, *words)
