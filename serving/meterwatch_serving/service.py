"""The BentoML service. `meterwatch serve` runs it, and so can `bentoml serve`."""

import asyncio
import datetime as dt
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import bentoml
import click

from meterwatch.errors import MeterwatchError
from meterwatch.operations.directory import Directory
from meterwatch.scoring.scorer import Scorer
from meterwatch.settings.workspace import Workspace
from meterwatch.store.traffic import Exchange
from meterwatch_serving import metrics, routes, source
from meterwatch_serving.authentication import Authenticator, DataAccess, check_may_listen
from meterwatch_serving.following import Follower, Served
from meterwatch_serving.guard import Guard
from meterwatch_serving.judging import Judgement, judge
from meterwatch_serving.known import KnownFleet
from meterwatch_serving.large_requests import Worker, is_large
from meterwatch_serving.recorder import Recorder
from meterwatch_serving.replies import RefusalError, Scored
from meterwatch_serving.warming import warm

LOOPBACK = "127.0.0.1"


class GuardedService(bentoml.Service[Any]):
    def to_asgi(self, is_main: bool = True) -> Any:
        """Private API: `add_asgi_middleware` would put the guard behind BentoML's middleware."""
        workspace, settings = source.workspace(), source.settings().serving
        authenticator, console = Authenticator(workspace, settings), None
        if workspace:  # a bento lacks the packages that the console imports
            from meterwatch_serving.console.app import console_app

            console = console_app(authenticator)
        app = super().to_asgi(is_main)
        return Guard(app, routes.app.routes, authenticator, settings.max_concurrency, console)


@bentoml.service(
    name="meterwatch",
    description="Finds electricity theft and false data injection in meter readings.",
    service_class=GuardedService,
    http={"host": LOOPBACK},
    workers=source.workers(),
    logging={"access": {"enabled": False}},
    tracing={"excluded_urls": ".*"},
    metrics={"duration": {"min": 0.001, "max": 10.0, "factor": 2.0}},
)
@bentoml.asgi_app(routes.app)
class Endpoint:
    @bentoml.on_deployment
    def check_start() -> None:
        """`bentoml serve` calls this before it opens its port."""
        command = click.get_current_context(silent=True)
        try:
            host = (command and command.params.get("host")) or LOOPBACK
            check_may_listen(host, source.workspace())
            source.settings()
        except MeterwatchError as error:
            raise SystemExit(str(error)) from None

    def __init__(self) -> None:
        self.workspace = source.workspace()
        self.follower = Follower(self.workspace) if self.workspace else None
        self.recorder = Recorder(self.workspace) if self.workspace else None
        self.served = self.follower.served if self.follower else _pinned()
        self._scoring_thread = ThreadPoolExecutor(1)  # `KnownFleet` is not safe to share
        self._worker = Worker()

    @bentoml.on_shutdown
    def close(self) -> None:
        if self.follower and self.recorder:
            self.follower.close()
            self.recorder.close()
        self._worker.close()

    async def __is_ready__(self) -> bool:
        return self.served.ready

    async def score(self, body: bytes, access: DataAccess) -> list[Scored]:
        arrived, judgement = dt.datetime.now(dt.UTC), await self._judge(body, access)
        for status, count in Counter(result.status for result in judgement.results).items():
            metrics.RESULTS.labels(status).inc(count)
        if self.recorder and judgement.record:
            self.recorder.add(Exchange(arrived, judgement.sent, list(map(vars, judgement.results))))
        return judgement.results

    def own_workspace(self) -> Workspace:
        if self.workspace is None:
            raise RefusalError(404, "A bento has no leads or inspections. Use `meterwatch serve`.")
        return self.workspace

    def directory(self) -> Directory:
        if self.served.directory is None:
            raise RefusalError(503, " ".join(self.served.problems.values()))
        return self.served.directory

    async def _judge(self, body: bytes, access: DataAccess) -> Judgement:
        ready, scorer, known = self.served.ready, self.served.scorer, self.served.known
        if known is None or not ready:
            why = " ".join(self.served.problems.values()) or "No detector has a champion yet."
            raise RefusalError(503, why)
        loop = asyncio.get_running_loop()
        try:
            if is_large(body):
                return await self._worker.judge(body, scorer, known, access)
            return await loop.run_in_executor(
                self._scoring_thread, judge, body, scorer, known, access
            )
        except OSError:
            # A withdrawn batch can take its files away between two looks at the store.
            if self.follower:
                await asyncio.to_thread(self.follower.follow_store)
            if self.served.known is known:
                raise RefusalError(503, "The stored readings cannot be read just now.") from None
            return await self._judge(body, access)


def _pinned() -> Served:
    settings, models = source.settings(), source.pinned_models()
    for trained in models.values():
        warm(trained, settings)
    return Served(Scorer(models, settings), KnownFleet())
