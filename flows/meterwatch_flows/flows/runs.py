"""How flows and tasks are declared, and what they leave in Prefect. That holds no meter ids."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import prefect
from prefect.artifacts import create_link_artifact, create_table_artifact
from prefect.cache_policies import NO_CACHE

from meterwatch.settings.workspace import Workspace


def task[**P, R](name: str, **options: Any) -> Callable[[Callable[P, R]], prefect.Task[P, R]]:
    """Tasks work on the workspace's files, so equal inputs never mean that one may be skipped."""
    return prefect.task(task_run_name=name, cache_policy=NO_CACHE, persist_result=False, **options)


def flow[**P, R](name: str, **options: Any) -> Callable[[Callable[P, R]], prefect.Flow[P, R]]:
    """A result may hold readings, so none is stored, whatever Prefect's settings say."""
    return prefect.flow(name=name, persist_result=False, **options)


def log(*lines: str) -> None:
    for line in lines:
        prefect.get_run_logger().info("%s", line)


def keep_table(root: Path, title: str, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        create_table_artifact([dict(row) for row in rows], _key(root, title), title)


def keep_link(root: Path, title: str, url: str) -> None:
    log(f"{title}: {url}")
    create_link_artifact(url, title, _key(root, title))


def _key(root: Path, title: str) -> str:
    """Prefect shows the artifacts of one key as a series."""
    return re.sub(r"[^a-z0-9]+", "-", f"{title}-{Workspace(root).id}".lower())
