"""The workspace's own Prefect server: on loopback, behind a password, and ours to end.

Run as a module, this is that server.
"""

import os
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from meterwatch.core import processes
from meterwatch.core.files import write_text
from meterwatch.errors import MeterwatchError
from meterwatch.settings.workspace import Workspace

START_SECONDS = 300


@dataclass(frozen=True)
class Server:
    url: str
    password: str

    def client_environment(self, workspace: Workspace) -> dict[str, str]:
        return {
            "PREFECT_HOME": str(home(workspace)),
            "PREFECT_API_URL": f"{self.url}/api",
            "PREFECT_API_AUTH_STRING": self.password,
        }

    def accepts_us(self) -> bool:
        user, _, secret = self.password.partition(":")
        try:
            answer = httpx.get(f"{self.url}/api/hello", auth=(user, secret), trust_env=False)
        except httpx.TransportError:
            return False
        return answer.is_success


def home(workspace: Workspace) -> Path:
    return workspace.state / "prefect"


@contextmanager
def starting(
    workspace: Workspace, port: int = 0, pages: bool = False
) -> Iterator[tuple[Server, subprocess.Popen[bytes]]]:
    """Start the server without waiting for it. Call it under the workspace's lock."""
    if not (home(workspace) / "migrated").exists():
        # A kill during the first migration leaves a database that is no use, and holds no run.
        shutil.rmtree(home(workspace), ignore_errors=True)
        home(workspace).mkdir(parents=True)
    port = processes.free_port(port)
    server = Server(f"http://127.0.0.1:{port}", _password(workspace))
    environment = server.client_environment(workspace) | {
        "PREFECT_SERVER_API_AUTH_STRING": server.password,
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": server.url,
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",  # whole seconds only
        "PREFECT_SERVER_UI_ENABLED": str(pages),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home(workspace) / "pages"),
    }
    command = [sys.executable, "-P", "-m", __name__, str(port), *(["--pages"] if pages else [])]
    with (
        (home(workspace) / "server.log").open("wb") as log,
        processes.child(command, environment, log, cwd=home(workspace)) as process,
    ):
        yield server, process


def _password(workspace: Workspace) -> str:
    """It is kept, so that a browser stays signed in to Prefect's pages after a restart."""
    if given := os.environ.get("PREFECT_SERVER_API_AUTH_STRING"):
        return given
    path = home(workspace) / "password"
    if not path.exists():
        write_text(path, f"admin:{secrets.token_urlsafe(18)}")
    return path.read_text()


def await_start(workspace: Workspace, server: Server, process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not server.accepts_us():
        if process.poll() is not None or time.monotonic() > deadline:
            raise MeterwatchError(
                f"Prefect's server did not start. Check that the disk has room, and see "
                f"{home(workspace) / 'server.log'}."
            )
        time.sleep(0.2)
    (home(workspace) / "migrated").touch()


if __name__ == "__main__":
    import uvicorn
    from prefect.server.api.server import create_app

    # Only `up`, which shows the pages, needs the services that schedule runs.
    app = create_app(ephemeral="--pages" not in sys.argv, final=True)
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
