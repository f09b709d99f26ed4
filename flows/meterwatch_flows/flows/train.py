"""The training flow."""

import datetime as dt
from dataclasses import replace
from pathlib import Path

import polars as pl

from meterwatch.core.progress import say
from meterwatch.detectors import catalog
from meterwatch.errors import MeterwatchError
from meterwatch.operations.decisions import review_after_training
from meterwatch.operations.reviews import Reviewed
from meterwatch.registry import champions
from meterwatch.registry.register import Training, register
from meterwatch.settings.workspace import Workspace
from meterwatch.stages.plan import request_training
from meterwatch.state.inspections import load_snapshot_fleet, write_snapshot
from meterwatch.state.lead_queue import read_leads
from meterwatch.training.report import Report
from meterwatch_flows.flows.runs import flow, keep_link, keep_table, log, task
from meterwatch_flows.flows.tasks import commit, refresh_store, stage, working_in


@task("register {detector}", retries=2, retry_delay_seconds=1)
def register_challenger(root: Path, detector: str, revision: str) -> Training:
    say(f"Registering {detector}")
    training = register(Workspace(root), detector, revision)
    _describe(root, training)
    return training


@task("review {detector}")
def review_challenger(root: Path, detector: str, asked: bool) -> Reviewed | None:
    say(f"Reviewing {detector}")
    done = review_after_training(Workspace(root), detector, asked)
    if done is None:
        log("Its last review still holds.")
        return None
    checks = done.review.checks
    log(*(f"{each.outcome}: {each.sentence}" for each in checks))
    outcome = "It is now the champion." if done.promoted else "It waits for a decision."
    log(f"{detector} version {done.version}: {done.review.verdict}. {outcome} Page: {done.page}")
    rows = [{"check": each.name, "outcome": each.outcome, "why": each.sentence} for each in checks]
    keep_table(root, f"{detector} review", rows)
    return done


@flow("train")
def train(
    workspace: Path,
    detector: str | None = None,
    models: list[str] | None = None,
    trials: int | None = None,
    as_of: dt.date | None = None,
) -> list[Training]:
    """Tune and fit, register each detector's best model as its challenger, and review it.

    Args:
        workspace: The workspace's folder.
        detector: interval, history or indicator. Left empty, each one that the data allows.
        models: The models to compare. Left empty, each detector's default.
        trials: Optuna trials per model. Left empty, the budget in params.yaml.
        as_of: Learn from nothing after this date, for an honest backtest.
    """
    request = catalog.choose(detector, models or [])
    with working_in(workspace, "`meterwatch train`") as opened:
        trainings = run_training(opened, request, trials, as_of=as_of)
        if not any(each.version for each in trainings):
            causes = " ".join(f"{each.detector}: {each.report.obstacle}" for each in trainings)
            raise MeterwatchError(f"Nothing could be trained. {causes}")
        return [_reviewed(opened, each) for each in trainings]


def run_training(
    workspace: Workspace,
    request: dict[str, list[str]],
    trials: int | None,
    suspects: list[str] | None = None,
    as_of: dt.date | None = None,
) -> list[Training]:
    root = workspace.root
    write_snapshot(workspace)
    refresh_store(root)
    fleet = load_snapshot_fleet(workspace).as_of(as_of, workspace.settings.timezone)
    obstacles = {
        name: catalog.detector(name, workspace.settings).obstacle(fleet) for name in request
    }
    log(*(f"{name} is not trained. {why}" for name, why in obstacles.items() if why))
    request = {name: models for name, models in request.items() if not obstacles[name]}
    uninspected = read_leads(workspace).filter(pl.col("state") != "inspected")
    open_leads = [*uninspected["meter_id"], *(suspects or [])]
    request_training(workspace, request, trials, open_leads, as_of)
    stage(root, "plan")
    for name in request:
        say(f"Training {name}: {', '.join(request[name])}")
        stage(root, f"examples@{name}")
        stage(root, f"model@{name}")
    revision = commit(root, f"Train {', '.join(request) or 'nothing'}")
    trainings = [
        Training(name, Report(obstacle=why)) if why else register_challenger(root, name, revision)
        for name, why in obstacles.items()
    ]
    champions.named(workspace)  # while MLflow is loaded, so that the next `score` needn't load it
    return trainings


def _reviewed(workspace: Workspace, training: Training) -> Training:
    done = training.is_challenger and review_challenger(workspace.root, training.detector, True)
    if not done:
        return training
    return replace(training, is_champion=done.promoted, verdict=done.review.verdict)


def _describe(root: Path, training: Training) -> None:
    name, contenders = training.detector, training.report.contenders
    if not training.run_page:
        log(f"{name} is not trained. {training.report.obstacle}")
        return
    rows = [
        {
            "model": each.model,
            "labels": each.source,
            "validation_pr_auc": round(each.validation_pr_auc, 3),
        }
        | {f"{side}_meters": count for side, count in each.meters.items()}
        | {f"test_{figure}": round(value.value, 3) for figure, value in each.test.items()}
        for each in contenders
    ]
    for contender, row in zip(contenders, rows, strict=True):
        log(*(f"{contender.model} {trial}, with {trial.params}" for trial in contender.trials))
        log(", ".join(f"{key} {value}" for key, value in row.items()))
    log(f"{name} version {training.version} is {'new' if training.is_new else 'unchanged'}.")
    keep_table(root, f"{name} models", rows)
    keep_link(root, f"{name} run in MLflow", training.run_page)
