import re
import shutil
import subprocess

import httpx
import psutil
import pytest

from meterwatch.core import processes
from meterwatch.errors import MeterwatchError
from meterwatch_serving.bento import write_project
from meterwatch_serving.launch import client, wait_until_live


@pytest.mark.story
def test_a_bento_answers_alike_as_its_container_would_run_it(
    workspace_copy, tmp_path, meter, score, monkeypatch
):
    expected = score(meter)
    monkeypatch.delenv("METERWATCH_API_TOKEN")
    project, env = tmp_path / "project", {"BENTOML_HOME": str(tmp_path / "home")}
    versions = write_project(workspace_copy, project)
    with pytest.raises(MeterwatchError, match="not an empty folder"):
        write_project(workspace_copy, project)
    subprocess.run(["bentoml", "build"], cwd=project, env=processes.environment(**env), check=True)
    shutil.rmtree(workspace_copy.root)
    shutil.rmtree(project)

    (docker,) = tmp_path.glob("home/bentos/meterwatch/*/env/docker")
    image = re.findall(r"ARG (\w+)=(\S+)\s+ENV \1=", (docker / "Dockerfile").read_text())
    port = processes.free_port()
    env |= {name: value for name, value in image if name.startswith("BENTOML_")}
    env |= {"BENTO_PATH": str(docker.parents[1]), "PORT": str(port), "METERWATCH_WORKERS": "2"}
    command = ["bash", str(docker / "entrypoint.sh")]
    assert env["BENTOML_HOST"] == "0.0.0.0"
    with (tmp_path / "log").open("wb") as log, processes.child(command, env, log) as bare:
        assert bare.wait(60)
    assert "METERWATCH_API_TOKEN" in (tmp_path / "log").read_text()

    monkeypatch.setenv("METERWATCH_API_TOKEN", "a-long-secret")
    url = f"http://127.0.0.1:{port}"
    with processes.child(command, env, cwd=tmp_path) as process, client(url) as http:
        wait_until_live(url, process)
        family = psutil.Process(process.pid).children(recursive=True)
        assert sum("--worker-id" in each.cmdline() for each in family) == 2
        listening = {c.laddr for each in family for c in each.net_connections()}
        assert ("0.0.0.0", port) in listening
        assert httpx.get(url, trust_env=False).status_code == 401
        assert http.post("/v1/score", json={"meters": [meter]}).json()["results"] == expected
        many = http.post("/v1/score", json={"meters": [meter] * 30})  # for the worker process
        assert many.json()["results"] == expected * 30
        assert http.get("/").json()["champions"] == versions
        assert http.get("/v1/leads").status_code == 404
