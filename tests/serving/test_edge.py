"""The screen as a process, before a stand-in endpoint that can fail on request."""

import datetime as dt
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from meterwatch_serving.edge.state import KEPT_DAYS
from meterwatch_serving.requests import ScoreRequest

START = dt.datetime(2024, 1, 1)
ONLY_NUMPY = """
import runpy, sys
class OnlyNumpy:
    def find_spec(self, name, path, target=None):
        allowed = {*sys.stdlib_module_names, "numpy", "meterwatch", "meterwatch_serving"}
        if name.partition(".")[0] not in allowed and not name.startswith("_sysconfig"):
            raise ImportError(name)
sys.meta_path.insert(0, OnlyNumpy())
runpy.run_module("meterwatch_serving.edge", run_name="__main__")
"""


class StandIn(BaseHTTPRequestHandler):
    def do_POST(self):
        request = ScoreRequest.model_validate_json(
            self.rfile.read(int(self.headers["Content-Length"]))
        )
        self.server.requests.append(request)
        self.server.authorization = self.headers["Authorization"]
        self.send_response(500 if request.meters[0].meter_id == "poison" else self.server.status)
        self.end_headers()
        results = [{"meter_id": meter.meter_id, "status": "lead"} for meter in request.meters]
        self.wfile.write(json.dumps({"results": results}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.requests, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def command(server, tmp_path):
    url = f"http://127.0.0.1:{server.server_port}"
    return [sys.executable, "-c", ONLY_NUMPY, "--endpoint", url, "--state", tmp_path / "edge.db"]


@pytest.fixture
def edge(command):
    def run(text, *options):
        done = subprocess.run([*command, *options], input=text, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [json.loads(line)["meter_id"] for line in done.stdout.splitlines()], done.stderr

    return run


def stream(meter_id, days, kwh, suffix=""):
    stamps = [START + dt.timedelta(days=day, hours=hour) for day in days for hour in range(24)]
    rows = [{"meter_id": meter_id, "timestamp": s.isoformat() + suffix, "kwh": kwh} for s in stamps]
    return "".join(json.dumps(row) + "\n" for row in rows)


def thief(meter_id="thief"):
    return stream(meter_id, range(8), 1.0) + stream(meter_id, [8], 0.2)


@pytest.mark.parametrize("rule", ["paper", "calibrated"])
def test_only_the_suspect_is_sent_and_unrecorded(edge, server, rule, monkeypatch):
    monkeypatch.setenv("METERWATCH_API_TOKEN", "secret")
    verdicts, _ = edge(stream("steady", range(9), 1.0) + thief(), "--rule", rule)

    assert verdicts == ["thief"]
    (request,) = server.requests
    (meter,) = request.meters
    assert (request.record, server.authorization) == (False, "Bearer secret")
    assert (meter.start, meter.interval, meter.clock) == (START, "PT60M", "wall")
    assert meter.kwh == [1.0] * 8 * 24 + [0.2] * 24


def test_by_default_a_meter_that_only_wobbles_is_not_sent(edge, tmp_path):
    wobbling = "".join(stream("A", [day], 1.0 - day / 1000) for day in range(9))
    assert edge(wobbling)[0] == []
    assert edge(wobbling, "--rule", "paper", "--state", tmp_path / "paper.db")[0] == ["A"]


def test_the_past_outlives_a_restart_and_a_gap_is_sent_as_null(edge, server):
    past = stream("A", [0], 1.0, "+02:00") + stream("A", range(2, 10), 1.0, "+02:00")
    assert edge(past)[0] == []
    assert edge(stream("A", [10], 0.1, "+02:00"))[0] == ["A"]
    meter = server.requests[0].meters[0]
    assert meter.start == dt.datetime.fromisoformat("2024-01-01T00:00+02:00")
    assert (meter.clock, meter.kwh[23:49]) == ("elapsed", [1.0, *[None] * 24, 1.0])


def test_escalations_wait_for_the_endpoint_across_a_restart(edge, server):
    server.status = 503
    verdicts, said = edge(thief("A") + thief("B"))
    assert verdicts == []
    assert "2 escalations wait" in said

    server.status = 200
    assert sorted(edge("")[0]) == ["A", "B"]
    assert edge("")[0] == []


def test_a_meter_that_breaks_the_endpoint_holds_up_no_other(edge):
    assert edge(thief("poison") + thief("B"))[0] == ["B"]


def test_a_silent_stream_still_retries_and_a_second_screen_is_refused(command, server):
    server.status = 503
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        process.stdin.write(thief())
        process.stdin.flush()
        assert "Holding" in process.stderr.readline()
        second = subprocess.run(command, input="", capture_output=True, text=True)
        assert "its own --state" in second.stderr
        server.status = 200
        assert json.loads(process.stdout.readline())["meter_id"] == "thief"


def test_state_stops_growing(edge, server, tmp_path):
    edge(stream("A", range(60), 1.0))
    size = (tmp_path / "edge.db").stat().st_size
    edge(stream("A", range(60, 300), 1.0) + stream("A", [300], 0.0))
    assert (tmp_path / "edge.db").stat().st_size <= size + 8192
    assert len(server.requests[0].meters[0].kwh) == (KEPT_DAYS + 1) * 24


def test_bad_lines_are_named_and_skipped(edge):
    bad = [
        "not json 0.31415",
        "[" * 100_000,
        '{"meter_id": 7, "timestamp": "2024-01-01", "kwh": 0.31415}',
        '{"meter_id": "thief", "timestamp": "soon", "kwh": 0.31415}',
        '{"meter_id": "thief", "timestamp": "2024-01-01", "kwh": NaN}',
        '{"meter_id": "thief", "timestamp": "2024-01-01T00:00Z", "kwh": 1}',
        '{"meter_id": "thief", "timestamp": "2150-01-01", "kwh": 1}',
    ]
    first = '{"meter_id": "thief", "timestamp": "2140-01-01", "kwh": 1}\n'
    text = first + stream("thief", range(8), 1.0) + "\n".join(bad) + "\n" + stream("thief", [8], 0)
    verdicts, said = edge(text)
    assert verdicts == ["thief"]
    assert said.count("Skipped line") == len(bad)
    assert "line 194 " in said
    assert "0.31415" not in said
