"""Commands that train models and decide which one serves."""

import json
from pathlib import Path
from typing import Annotated

import typer

from meterwatch.detectors.catalog import DETECTORS, MODELS
from meterwatch_flows.cli.data import show
from meterwatch_flows.cli.options import AsOf, JsonOption, WorkspaceOption, date_in

_DETECTOR_HELP = f"One of: {', '.join(DETECTORS)}."
_MODEL_HELP = "; ".join(f"{name}: {', '.join(models)}" for name, models in MODELS.items())

Detector = Annotated[str, typer.Argument(help=_DETECTOR_HELP)]
Reason = Annotated[str, typer.Option(help="Why. It is kept on record.")]


def train(
    detector: Annotated[str | None, typer.Option(help=_DETECTOR_HELP)] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(help=f"Repeat it to compare models. {_MODEL_HELP}; or a plug-in's."),
    ] = None,
    trials: Annotated[int | None, typer.Option(min=1, help="Optuna trials per model.")] = None,
    as_of: AsOf = None,
    workspace: WorkspaceOption = Path(),
) -> None:
    """Train and review a challenger for each detector that the data allows."""
    from meterwatch_flows import api, summaries

    print(summaries.trainings(api.train(workspace, detector, model or (), trials, date_in(as_of))))


def review(detector: Detector, workspace: WorkspaceOption = Path()) -> None:
    """Compare the challenger with the champion, and give the gate's verdict."""
    from meterwatch_flows import api, summaries

    print(summaries.review(api.review(workspace, detector)))


def promote(
    detector: Detector,
    reason: Reason,
    version: Annotated[int | None, typer.Argument(help="By default, the challenger.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Whatever the gate says.")] = False,
    workspace: WorkspaceOption = Path(),
) -> None:
    """Make a version the champion."""
    from meterwatch_flows import api, summaries

    print(summaries.promotion(api.promote(workspace, detector, reason, version, force)))


def rollback(detector: Detector, reason: Reason, workspace: WorkspaceOption = Path()) -> None:
    """Restore the previous champion."""
    from meterwatch_flows import api, summaries

    print(summaries.promotion(api.rollback(workspace, detector, reason)))


def reject(detector: Detector, reason: Reason, workspace: WorkspaceOption = Path()) -> None:
    """Turn the challenger down."""
    from meterwatch_flows import api

    print(
        f"{detector} version {api.reject(workspace, detector, reason).version.number} is rejected."
    )


def retire(detector: Detector, reason: Reason, workspace: WorkspaceOption = Path()) -> None:
    """Take the champion out of service, and go on without its detector."""
    from meterwatch_flows import api

    number = api.retire(workspace, detector, reason).version.number
    print(f"{detector} version {number} is retired, and {detector} has no champion.")


def decisions(
    detector: Annotated[str | None, typer.Argument(help=_DETECTOR_HELP)] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = Path(),
) -> None:
    """List who decided what about which version, when and why."""
    from meterwatch_flows import api

    rows = [
        each.model_dump(mode="json", exclude={"registry"})
        | {"version": each.version.number, "replaced": each.replaced and each.replaced.number}
        for each in api.decisions(workspace, detector)
    ]
    if as_json:
        print(json.dumps(rows, indent=1))
        return
    line = "{at:.19}Z  {detector} version {version} {action} by {by}: {reason}"
    gates = (f" (gate: {row['verdict']})" if row["action"] == "promoted" else "" for row in rows)
    lines = [line.format(**row) + gate for row, gate in zip(rows, gates, strict=True)]
    show(lines or ["No decisions yet."])
