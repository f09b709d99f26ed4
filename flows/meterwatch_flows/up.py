"""`meterwatch up`: everything that a team leaves running."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import httpx

from meterwatch.core import processes
from meterwatch.core.progress import say
from meterwatch.errors import MeterwatchError
from meterwatch.registry import champions, links
from meterwatch.settings.workspace import Workspace
from meterwatch.store.versioning import writing
from meterwatch_flows.inbox import has_pending_files
from meterwatch_flows.orchestration import own_server, standing
from meterwatch_serving.launch import running_endpoint, sign_in_link
from meterwatch_serving.limits import MLFLOW_SOCKET_VARIABLE

if TYPE_CHECKING:
    from uuid import UUID

    from prefect.client.orchestration import SyncPrefectClient

POLL_SECONDS = 2
MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 15, 900
Children = dict[str, subprocess.Popen[bytes]]


def run_services(workspace: Workspace, port: int, prefect_port: int) -> None:
    workspace.inbox.mkdir(exist_ok=True)
    children: Children = {}
    with suppress(KeyboardInterrupt), ExitStack() as running:
        running.enter_context(workspace.lock("another `meterwatch up`", "up"))
        say("Starting Prefect, MLflow and the endpoint")
        mlflow_socket = running.enter_context(_mlflow_pages(workspace, children))
        prefect = _start_prefect(workspace, prefect_port, running)
        logging = {f"PREFECT_LOGGING{part}_LEVEL": "INFO" for part in ("", "_HANDLERS_CONSOLE")}
        for runner_name in ("flows", "scoring"):
            command = ["meterwatch_flows.deployments", str(workspace.root), runner_name]
            running.enter_context(_service(workspace, runner_name, command, logging, children))
        endpoint = running.enter_context(running_endpoint(workspace, "127.0.0.1", port))
        links.remember_endpoint(workspace, endpoint)
        while not (
            _answers(mlflow_socket)
            and all(_find_deployment(workspace, name) for name in ("ingest-inbox", "score"))
        ):
            _pause(workspace, children)
        print(f"Console   {sign_in_link(workspace, endpoint)}")
        print(f"Endpoint  {endpoint}  (for a token: meterwatch token add NAME)")
        print(f"MLflow    {links.base_url(workspace)}#/experiments{links.TRAINING_VIEW}")
        print(f"Prefect   {prefect}")
        print(f"Inbox     {workspace.inbox}\nCtrl-C ends them all.", flush=True)
        _watch(workspace, children)


def _start_prefect(workspace: Workspace, port: int, running: ExitStack) -> str:
    if shared := os.environ.get("PREFECT_API_URL"):
        return shared.removesuffix("/api")
    with writing(workspace, "`meterwatch up`"):
        server = running.enter_context(own_server(workspace, port, pages=True))
        login = running.enter_context(standing(workspace, server))
    return f"{server.url}  (its password is in {login})"


@contextmanager
def _mlflow_pages(workspace: Workspace, children: Children) -> Iterator[str | None]:
    """Yield the socket that only the endpoint calls. A shared server shows its own pages."""
    from meterwatch.registry.connection import tracking_uri

    uri = tracking_uri(workspace)
    if uri.startswith("http"):
        yield None
        return
    environment = {
        "MLFLOW_BACKEND_STORE_URI": uri,  # not an argument, which any user could read
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_MODEL_CATALOG_URI": "",
    }
    # Only its owner can enter this folder. The workspace's own path may be too long for a socket.
    with tempfile.TemporaryDirectory(prefix="meterwatch-") as private:
        socket = str(Path(private, "mlflow.sock"))
        command = ["mlflow", "server", "--workers=1", f"--static-prefix={links.MLFLOW_PATH}"]
        command += [f"--uvicorn-opts=--uds {shlex.quote(socket)}"]
        with (
            _service(workspace, "mlflow", command, environment, children),
            processes.variables_set({MLFLOW_SOCKET_VARIABLE: socket}),
        ):
            yield socket


@contextmanager
def _service(
    workspace: Workspace,
    name: str,
    module: Sequence[str],
    environment: Mapping[str, str],
    children: Children,
) -> Iterator[None]:
    command = [sys.executable, "-P", "-m", *module]
    with (
        (workspace.state / f"{name}.log").open("wb") as log,
        processes.child(command, environment, log, cwd=workspace.state) as children[name],
    ):
        yield


class InboxTrigger:
    """Starts one run of the inbox's deployment at a time, with exponential backoff on failure."""

    def __init__(
        self, workspace: Workspace, client: SyncPrefectClient, deployment_id: UUID
    ) -> None:
        self._workspace, self._client, self._deployment_id = workspace, client, deployment_id
        self._run_id: UUID | None = None
        self._retry_at, self._delay_seconds = 0.0, 0.0

    def poll(self, now: float) -> None:
        """Start a run if files are pending and none is running. `now` is in monotonic seconds."""
        if self._run_id and not self._is_finished(self._run_id, now):
            return
        self._run_id = None
        if not has_pending_files(self._workspace):  # a run also fails if it rejects a file
            self._retry_at = self._delay_seconds = 0.0
        elif now >= self._retry_at:
            self._run_id = self._client.create_flow_run_from_deployment(self._deployment_id).id

    def _is_finished(self, run_id: UUID, now: float) -> bool:
        """Return whether the run has ended, and if so set the time of the next one."""
        from prefect.exceptions import ObjectNotFound

        is_completed = False
        with suppress(ObjectNotFound):  # a user has deleted the run
            state = self._client.read_flow_run(run_id).state
            if not (state and state.is_final()):
                return False
            is_completed = state.is_completed()
        delay_seconds = min(max(2 * self._delay_seconds, MIN_RETRY_SECONDS), MAX_RETRY_SECONDS)
        self._delay_seconds = 0.0 if is_completed else delay_seconds
        self._retry_at = now + self._delay_seconds
        return True


def _watch(workspace: Workspace, children: Children) -> None:
    """Start an ingest when files arrive, and notice champions that are set in MLflow's page."""
    from prefect import get_client

    from meterwatch.operations.decisions import record_outside_moves
    from meterwatch_flows.events import emit_notifications

    known, inbox = None, _find_deployment(workspace, "ingest-inbox")
    with get_client(sync_client=True) as client:
        trigger = InboxTrigger(workspace, client, inbox) if inbox else None
        while trigger:
            trigger.poll(time.monotonic())
            with suppress(MeterwatchError):  # the endpoint reports a registry that is down
                if (aliases := champions.named(workspace)) != known:
                    record_outside_moves(workspace)
                    known = aliases
            emit_notifications(workspace)
            _pause(workspace, children)


def _find_deployment(workspace: Workspace, flow: str) -> UUID | None:
    from prefect import get_client
    from prefect.exceptions import ObjectNotFound

    from meterwatch_flows.deployments import deployment_name

    name = f"{flow}/{deployment_name(workspace, flow)}"
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        return client.read_deployment_by_name(name).id
    return None


def _answers(mlflow_socket: str | None) -> bool:
    if mlflow_socket is None:
        return True
    try:
        with httpx.Client(transport=httpx.HTTPTransport(uds=mlflow_socket)) as http:
            return http.get(f"http://localhost{links.MLFLOW_PATH}/health").is_success
    except httpx.TransportError:
        return False


def _pause(workspace: Workspace, children: Children) -> None:
    time.sleep(POLL_SECONDS)
    for name, process in children.items():
        if process.poll() is not None:
            raise MeterwatchError(f"The {name} service stopped. See {workspace.state}/{name}.log.")
