import pytest

from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import URL_VARIABLE


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.cluster)])
def workspace(request, tmp_path, monkeypatch):
    """A workspace with default settings, no data and an empty database of each kind."""
    if request.param == "postgresql":
        address = request.getfixturevalue("postgresql")
        monkeypatch.setenv(URL_VARIABLE, f"postgresql://{address}/postgres")
    workspace = Workspace(tmp_path / "workspace")
    workspace.write_marker()
    (workspace.root / "params.yaml").write_text("")
    return workspace
