"""Giving flows a Prefect server: the configured one, the one `up` runs, or one of their own."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from meterwatch.core.files import read_json, write_json
from meterwatch.core.processes import variables_set
from meterwatch.settings.workspace import Workspace
from meterwatch_flows import prefect_server
from meterwatch_flows.prefect_server import Server

# Runs log to the server. On the console, commands report in their own words, without tracebacks.
os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")
os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
os.environ.setdefault("PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS", "false")


@contextmanager
def orchestrated(workspace: Workspace, purpose: str, imports: Sequence[str] = ()) -> Iterator[None]:
    """Be the workspace's one writer, with a Prefect server to run flows on.

    `imports` are slow modules that the flows will need. They load while a server starts.
    """
    from meterwatch.store.versioning import writing

    with writing(workspace, purpose):
        if os.environ.get("PREFECT_API_URL"):
            yield
        elif (server := _standing_server(workspace)) is not None:
            with _client_of(server, workspace):
                yield
        else:
            with own_server(workspace, imports=imports):
                yield


@contextmanager
def own_server(
    workspace: Workspace, port: int = 0, pages: bool = False, imports: Sequence[str] = ()
) -> Iterator[Server]:
    with (
        prefect_server.starting(workspace, port, pages) as (server, process),
        _client_of(server, workspace),  # imports Prefect while the server starts
    ):
        for module in imports:
            import_module(module)
        prefect_server.await_start(workspace, server, process)
        _mark_killed_runs()
        yield server


@contextmanager
def standing(workspace: Workspace, server: Server) -> Iterator[Path]:
    """Let other commands use this server. Gives the file that holds its address and password."""
    write_json(_address_file(workspace), asdict(server))
    try:
        yield _address_file(workspace)
    finally:
        _address_file(workspace).unlink(missing_ok=True)


def _standing_server(workspace: Workspace) -> Server | None:
    path = _address_file(workspace)
    server = Server(**read_json(path)) if path.exists() else None
    return server if server and server.accepts_us() else None


def _address_file(workspace: Workspace) -> Path:
    return prefect_server.home(workspace) / "login.json"


@contextmanager
def _client_of(server: Server, workspace: Workspace) -> Iterator[None]:
    # Children, and Prefect's first import, read the environment; later flows read the context.
    environment = server.client_environment(workspace)
    no_proxy = ",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1"]))
    with variables_set(environment | {"no_proxy": no_proxy}):
        from prefect import settings

        with settings.temporary_settings({getattr(settings, k): v for k, v in environment.items()}):
            try:
                yield
            finally:
                deliver_events()


def deliver_events() -> None:
    """Private API: task runs are recorded by events, and Prefect has no public way to wait for
    those. Logs are queued too."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogHandler

    APILogHandler().flush()
    EventsWorker.drain_all(timeout=10)


def _mark_killed_runs() -> None:
    """No flow can be running on a server that has only just started."""
    from prefect import get_client
    from prefect.client.schemas.filters import FlowRunFilter
    from prefect.states import Crashed

    running = FlowRunFilter(state={"type": {"any_": ["RUNNING"]}})
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=running):
            client.set_flow_run_state(
                run.id, Crashed(message="Its process was killed."), force=True
            )
