"""The example plug-in, installed with pip and used as docs/plugins.md says."""

import os
import re
import shutil
import sys
from pathlib import Path

import polars as pl
import pytest

from meterwatch.core import processes
from meterwatch.simulate import simulate_fleet
from meterwatch_flows.demo import as_request
from meterwatch_serving.launch import client, wait_until_live
from tests.support import run

pytestmark = pytest.mark.story
REPOSITORY = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--target", site]
    run(REPOSITORY, "-m", "pip", "install", *offline, "./examples/plugin", program=sys.executable)
    return site


def installed(site):
    return {"PYTHONPATH": os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])}


def test_the_page_runs_and_its_bento_needs_no_installed_plugin(site, tmp_path):
    (script,) = re.findall(r"```sh\n(.*?)```", (REPOSITORY / "docs/plugins.md").read_text(), re.S)
    said = run(tmp_path, "-ec", script, program="bash", **installed(site)).stdout
    assert "version 1 (example) is the challenger. Gate: " in said
    assert "14.150 kWh" in said
    root = tmp_path / "workspace"
    assert pl.read_csv(root / "leads.csv")["probability"].count() > 70
    refused = run(root, "score", "--out", "x.csv", fails=True).stderr
    assert "plug-in meterwatch-example==1.0, and it is missing" in refused

    changed = shutil.copytree(site, tmp_path / "changed")
    model = changed / "meterwatch_example/model.py"
    model.write_text(model.read_text().replace("features_version = 1", "features_version = 2"))
    refused = run(root, "score", "--out", "x.csv", fails=True, **installed(changed)).stderr
    assert "computes other features" in refused

    env, port = {"BENTOML_HOME": str(tmp_path / "home")}, processes.free_port()
    run(tmp_path / "pinned", "build", program="bentoml", **env)
    url, command = f"http://127.0.0.1:{port}", ["bentoml", "serve", "meterwatch:latest"]
    with processes.child([*command, f"--port={port}"], env, cwd=tmp_path) as process:
        wait_until_live(url, process)
        body = {"meters": [as_request(simulate_fleet(1, 14).readings, 0)]}
        with client(url) as http:
            (result,) = http.post("/v1/score", json=body).json()["results"]
    assert (result["detector"], result["model_version"]) == ("history", 1)


EXAMPLES = """
from meterwatch.detectors import catalog
from meterwatch.detectors.base import Request
from meterwatch.settings import Settings
from meterwatch.simulate import simulate_fleet
from meterwatch.stages.code import code_hashes

detector = catalog.detector("interval", Settings())
examples = detector.examples(simulate_fleet(20, 14), Request(limit=600))
kinds = {kind for each in examples for kind in each.truth["kind"]}
print(code_hashes()["examples_interval"], *kinds)
"""


def test_its_attack_is_among_the_examples_and_makes_them_due_again(site, tmp_path):
    without, plugged = (
        run(tmp_path, "-c", EXAMPLES, program=sys.executable, **env).stdout.split()
        for env in ({}, installed(site))
    )
    assert "evening_bypass" in set(plugged) - set(without)
    assert plugged[0] != without[0]
