"""Starting the endpoint as a child process, which ends when we do."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import httpx

from meterwatch.core import processes
from meterwatch.errors import MeterwatchError
from meterwatch.registry.address import VARIABLE, shared_uri
from meterwatch.settings.workspace import Workspace
from meterwatch_serving import tokens
from meterwatch_serving.access import api_token
from meterwatch_serving.authentication import check_may_listen
from meterwatch_serving.limits import WORKSPACE_VARIABLE

START_SECONDS = 300
_OWN_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@contextmanager
def running_endpoint(workspace: Workspace, host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
    """Yield the base URL once it has loaded the champions. With none, it waits for the first."""
    with _started(workspace, host, port) as (url, _):
        yield url


def serve(workspace: Workspace, host: str, port: int, on_ready: Callable[[str], None]) -> None:
    """Serve until interrupted."""
    with _started(workspace, host, port) as (url, process), client(url, workspace) as http:
        if not http.get("/readyz").is_success:
            raise MeterwatchError(
                "The endpoint cannot start, for the reason above."
                if http.get("/").json()["problems"]
                else "There is no champion yet. Run `meterwatch train`, then `meterwatch promote`."
            )
        processes.heed_ctrl_c()
        on_ready(url)
        raise MeterwatchError(f"The endpoint stopped by itself, with status {process.wait()}.")


def sign_in_link(workspace: Workspace, url: str) -> str:
    return f"{url}/console?token={tokens.link_code(workspace)}"


def client(url: str, workspace: Workspace | None = None) -> httpx.Client:
    """For our own endpoint: as the workspace's owner, or else with METERWATCH_API_TOKEN."""
    token = tokens.owner_token(workspace) if workspace else api_token()
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False)


@contextmanager
def _started(
    workspace: Workspace, host: str, port: int
) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    check_may_listen(host, workspace)  # a fault reads better here than from the child
    port = processes.free_port(port, host)
    address = _OWN_ADDRESS.get(host, host)
    url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
    command = [sys.executable, "-P", "-m", "meterwatch_serving", host, str(port)]
    environment = {WORKSPACE_VARIABLE: str(workspace.root), VARIABLE: shared_uri()}
    with processes.child(command, environment) as process:
        wait_until_live(url, process)
        yield url, process


def wait_until_live(url: str, process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + START_SECONDS
    with client(url) as http:
        while process.poll() is None and time.monotonic() < deadline:
            try:
                http.get("/livez")
                return
            except httpx.TransportError:
                time.sleep(0.05)
    raise MeterwatchError("The endpoint did not start. Its own message, if any, is above.")
