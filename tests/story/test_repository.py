"""The repository as a newcomer gets it: its own pipeline, and the wheel that it builds."""

import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import run

REPOSITORY = Path(__file__).parents[2]
DVC = str(Path(sys.executable).with_name("dvc"))


@pytest.mark.story
def test_dvc_repro_reads_the_pinned_sample_fleet(tmp_path):
    run(tmp_path, "init", program="git")
    (tmp_path / ".dvc").mkdir()
    for name in (".dvc/config", ".gitignore", "data.dvc", "dvc.yaml", "params.yaml"):
        shutil.copy(REPOSITORY / name, tmp_path / name)
    run(tmp_path, "simulate", "--out", "data")
    run(tmp_path, "repro", "examples@indicator", program=DVC)
    assert (tmp_path / "data.dvc").read_text() == (REPOSITORY / "data.dvc").read_text()
    assert (tmp_path / "build/indicator/examples/hybrid-dnn/truth.parquet").exists()


def test_the_wheel_carries_the_pipeline_and_the_page_templates(tmp_path):
    run(
        REPOSITORY,
        "-m",
        "hatchling",
        "build",
        "-t",
        "wheel",
        "-d",
        tmp_path,
        program=sys.executable,
    )
    wheel = zipfile.ZipFile(next(tmp_path.glob("*.whl")))
    for name in ("dvc.yaml", "params.yaml"):
        assert wheel.read(f"meterwatch/store/template/{name}") == (REPOSITORY / name).read_bytes()
    assert "meterwatch/pages/templates/leads.html" in wheel.namelist()
