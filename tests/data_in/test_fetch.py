import hashlib
import io
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import pytest

from meterwatch.errors import MeterwatchError
from meterwatch.readers import fetch as fetching
from meterwatch.readers.fetch import DATA_SETS, fetch
from tests.data_in.support import checked, fleet_frame

CSV = fleet_frame(slots=2000).write_csv().encode()
with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
    archive.writestr("Small LCL Data/part_0.csv", CSV)
ZIP = packed.getvalue()
LCL = replace(DATA_SETS["lcl"], size=len(ZIP))
SGCC = replace(DATA_SETS["sgcc"], size=len(CSV), sha256=hashlib.sha256(CSV).hexdigest())


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        content = server.files.get(unquote(self.path[1:]))
        if content is None:
            return self.send_error(404)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.ranges else 0
        server.starts.append(start)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(content) - start)
        self.end_headers()
        cut = server.cuts.pop() if server.cuts else None
        return self.wfile.write(content[start:][:cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def publisher(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(fetching, "BLOCK", 1000)
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.files, server.cuts, server.starts, server.ranges = {LCL.files[0]: ZIP}, [], [], True
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("ranges", "starts"), [(True, [0, 2000, 4000, 6000]), (False, [0] * 4)])
def test_a_broken_download_resumes(publisher, tmp_path, ranges, starts):
    publisher.cuts, publisher.ranges = [2000] * 3, ranges
    with pytest.raises(MeterwatchError, match="again to resume"):
        fetch(LCL, tmp_path, publisher.url)
    assert not (tmp_path / "lcl.zip").exists()
    path = fetch(LCL, tmp_path, publisher.url)
    assert (publisher.starts, list(tmp_path.iterdir())) == (starts, [path])
    assert checked(path).readings == 4000


def test_a_split_archive_is_joined(publisher, tmp_path):
    volumes = [b"PK\x07\x08" + ZIP[:5000], ZIP[5000:9000], ZIP[9000:]]
    publisher.files = dict(zip(SGCC.files, volumes, strict=True))
    assert fetch(SGCC, tmp_path, publisher.url).read_bytes() == CSV
    with pytest.raises(MeterwatchError, match="SHA-256"):
        fetch(replace(SGCC, sha256="0"), tmp_path / "other", publisher.url)


@pytest.mark.parametrize("content", [ZIP[:-1], ZIP[:900] + b"xx" + ZIP[902:], None], ids=range(3))
def test_a_wrong_download_leaves_nothing(publisher, tmp_path, content):
    publisher.files[LCL.files[0]] = content
    with pytest.raises(MeterwatchError, match=r"not the expected|status 404"):
        fetch(LCL, tmp_path, publisher.url)
    assert not any(tmp_path.iterdir())
