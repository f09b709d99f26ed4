"""The deployments that `meterwatch up` offers. Run as a module, this serves them."""

import re
import sys
from typing import Any

from prefect import Flow, serve
from prefect.deployments.runner import EntrypointType
from prefect.schedules import Cron

from meterwatch.core.files import hash_of
from meterwatch.operations.workspaces import open_workspace
from meterwatch.settings.workspace import Workspace
from meterwatch_flows.flows.ingest import ingest_inbox
from meterwatch_flows.flows.monitor import monitor
from meterwatch_flows.flows.score import score
from meterwatch_flows.flows.train import train


def deployment_name(workspace: Workspace, flow: str) -> str:
    """Several workspaces may share one server, and a copy has its original's id."""
    own = hash_of(workspace.id, str(workspace.root))[:8]
    return re.sub(r"\W+", "-", f"{flow}-{workspace.root.name}-{own}")


def serve_deployments(workspace: Workspace, runner_name: str) -> None:
    """Run the deployments of `runner_name`, one run at a time.

    `flows` are those that write to the workspace. `scoring` is apart, so that the nightly list
    never waits for a training.
    """
    settings = workspace.settings

    def deployed(flow: Flow[..., Any], cron: str | None = None) -> Any:
        return flow.to_deployment(
            deployment_name(workspace, flow.name),
            paused=False,  # they are paused when `up` ends
            parameters={"workspace": str(workspace.root)},
            schedule=Cron(cron, timezone=settings.timezone) if cron else None,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )

    deployments = {
        "flows": [
            deployed(ingest_inbox),
            deployed(train),
            deployed(monitor, settings.monitor.monitor_cron),
        ],
        "scoring": [deployed(score, settings.monitor.scoring_cron)],
    }
    serve(*deployments[runner_name], limit=1, query_seconds=3)


if __name__ == "__main__":
    serve_deployments(open_workspace(sys.argv[1]), sys.argv[2])
