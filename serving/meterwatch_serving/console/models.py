"""Champions and challengers, and the decisions about them."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response

from meterwatch.detectors import catalog
from meterwatch.errors import MeterwatchError
from meterwatch.evaluation import shadow
from meterwatch.operations.accountability import signature
from meterwatch.pages.review import summarize_shadow
from meterwatch.registry import champions, links, log
from meterwatch.registry.address import shared_uri
from meterwatch.registry.aliases import CHALLENGER, CHAMPION, Version
from meterwatch.settings.workspace import Workspace
from meterwatch.state.jobs import list_recent_jobs
from meterwatch.state.reports import ReportHeader, format_review_name, list_report_headers
from meterwatch_serving.console import mlflow_proxy
from meterwatch_serving.console.visit import HOME, Paging, Posted, SignedIn, redirect
from meterwatch_serving.jobs import start_job

MODELS = f"{HOME}/models"

router = APIRouter(prefix="/models")


@dataclass(frozen=True)
class Standing:
    """Where one detector stands."""

    detector: str
    champion: Version | None
    challenger: Version | None
    review: ReportHeader | None
    """The challenger's."""
    promotion: log.Decision | None
    """What made the champion."""
    earlier: Version | None
    """What a rollback would restore."""


def standings(workspace: Workspace) -> list[Standing]:
    named, found = champions.named(workspace), []
    for detector in catalog.DETECTORS:
        champion, challenger = map(named.get(detector, {}).get, (CHAMPION, CHALLENGER))
        decisions = log.read(workspace, detector)[::-1]
        made = (each for each in decisions if each.makes_champion and each.version == champion)
        earlier = (each for each in log.champions_so_far(decisions[::-1])[::-1] if each != champion)
        review = _find_review(workspace, detector, challenger) if challenger else None
        found.append(
            Standing(detector, champion, challenger, review, next(made, None), next(earlier, None))
        )
    return found


def _find_review(workspace: Workspace, detector: str, version: Version) -> ReportHeader | None:
    name = format_review_name(detector, version.number)
    return next(iter(list_report_headers(workspace, "reviews", 1, name)), None)


@router.get("")
def models(visit: SignedIn, page: int = 1) -> Response:
    workspace, found = visit.workspace, standings(visit.workspace)
    decisions = log.read(workspace)[::-1]
    paging = Paging(len(decisions), page)
    if mlflow_proxy.is_running():
        mlflow = f"{links.MLFLOW_PATH}/"
    else:
        mlflow = links.base_url(workspace) if shared_uri().startswith("http") else ""
    return visit.page(
        "models",
        standings=found,
        shadows={
            each.detector: summarize_shadow(
                shadow.results(workspace, each.detector, each.challenger, each.champion)
            )
            for each in found
            if each.challenger
        },
        decisions=decisions[paging.rows],
        paging=paging,
        jobs=list_recent_jobs(workspace, ("train", "review", "promote")),
        mlflow=mlflow and f"{mlflow}#/experiments{links.TRAINING_VIEW}",
    )


@router.post("/{detector}/decision")
def decide(
    visit: Posted,
    detector: str,
    action: Annotated[Literal["promote", "reject", "rollback"], Form()],
    version: Annotated[int, Form()],
    reason: Annotated[str, Form()] = "",
    force: Annotated[bool, Form()] = False,
) -> Response:
    """`version` is the one that the page showed: the challenger, or the champion to roll back."""
    from meterwatch.operations import decisions  # late, since it loads MLflow

    visit.require("reviewer")
    workspace, by = visit.workspace, visit.user.name
    signature(workspace, reason, by)
    aliases = champions.named(workspace).get(catalog.check_detector(detector), {})
    shown = aliases.get(CHAMPION if action == "rollback" else CHALLENGER)
    if shown is None or shown.number != version:
        raise MeterwatchError(f"The {detector} models have changed since that page. Reload it.")
    if action == "reject":
        decisions.reject(workspace, detector, reason, version, by=by)
    elif action == "rollback":
        decisions.rollback(workspace, detector, reason, by=by)
    elif force or _review_holds(workspace, detector, shown, aliases.get(CHAMPION)):
        decisions.promote(workspace, detector, version, reason, force, by=by)
    else:
        start_job(workspace, "promote", by, detector=detector, version=version, reason=reason)
        return redirect(MODELS, "reviewing")
    return redirect(MODELS, action)


def _review_holds(
    workspace: Workspace, detector: str, challenger: Version, champion: Version | None
) -> bool:
    from meterwatch.operations.reviews import standing_verdict
    from meterwatch.registry.versions import open_registry

    with open_registry(workspace) as registry:
        return standing_verdict(registry, detector, challenger, champion) is not None
