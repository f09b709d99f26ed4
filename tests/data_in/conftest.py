import pytest

from meterwatch.core.files import write_json
from meterwatch.readers import ReadOptions
from meterwatch.settings.workspace import FORMAT, MARKER, Workspace
from tests.support import take_in


@pytest.fixture
def write(tmp_path):
    def write(content, name="readings.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def workspace(tmp_path):
    """Without git and DVC, which the store knows nothing of."""
    root = tmp_path / "a wörkspace"
    write_json(root / MARKER, {"format": FORMAT})
    (root / "params.yaml").write_text("{}")
    return Workspace.open(root)


@pytest.fixture
def ingest(workspace, write):
    def ingest(content, name="readings.csv", **options):
        text = content if isinstance(content, str) else content.write_csv()
        return take_in(workspace, [write(text, name)], ReadOptions(**options))[0]

    return ingest
