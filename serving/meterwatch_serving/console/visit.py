"""What every page needs: who is asking, the workspace, and a way to answer."""

import datetime as dt
import hmac
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import bentoml
from fastapi import Depends, Request
from fastapi.responses import HTMLResponse, RedirectResponse

from meterwatch.operations.directory import Directory
from meterwatch.pages.layout import render
from meterwatch.settings.operation import Role
from meterwatch.settings.workspace import Workspace
from meterwatch_serving.authentication import User
from meterwatch_serving.console.worklist import Worklist
from meterwatch_serving.following import Served
from meterwatch_serving.replies import RefusalError

HOME = "/console"
PAGE_ROWS = 50


@dataclass(frozen=True)
class Visit:
    request: Request

    @property
    def user(self) -> User:
        return self.request.user

    @cached_property
    def workspace(self) -> Workspace:
        """With its settings as they are now."""
        return Workspace(bentoml.get_current_service().own_workspace().root)

    @property
    def served(self) -> Served:
        return bentoml.get_current_service().served

    @cached_property
    def directory(self) -> Directory:
        return bentoml.get_current_service().directory()

    @cached_property
    def worklist(self) -> Worklist:
        return Worklist.of(self.workspace, self.directory)

    @property
    def now(self) -> dt.datetime:
        return dt.datetime.now(ZoneInfo(self.served.scorer.settings.timezone))

    def when(self, moment: dt.datetime) -> str:
        local = moment.astimezone(self.now.tzinfo)
        days = {0: "today", 1: "yesterday"}.get((self.now.date() - local.date()).days)
        return f"{days or local.date()} {local:%H:%M}"

    def link(self, path: str | None = None, **changes: Any) -> str:
        """This page's address, or another's, with this page's query changed so."""
        query = {**self.request.query_params, "page": None, "done": None, **changes}
        return address(path or self.request.url.path, **query)

    def page(self, template: str, status_code: int = 200, **values: Any) -> HTMLResponse:
        return HTMLResponse(
            render(f"console/{template}.html", visit=self, address=address, **values), status_code
        )

    def require(self, role: Role) -> None:
        if not self.user.may_act_as(role):
            raise RefusalError(403, f"This needs the role {role}, and yours is {self.user.role}.")


@dataclass(frozen=True)
class Paging:
    """A page past the end stands for the last, since acts shorten a list."""

    total: int
    asked: int

    @property
    def last(self) -> int:
        return max(-(-self.total // PAGE_ROWS), 1)

    @property
    def number(self) -> int:
        return min(max(self.asked, 1), self.last)

    @property
    def rows(self) -> slice:
        return slice((self.number - 1) * PAGE_ROWS, min(self.number * PAGE_ROWS, self.total))


def address(path: str, **query: Any) -> str:
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"{path}?{given}" if given else path


def redirect(to: str, done: str = "") -> RedirectResponse:
    """Only to our own pages, since `to` may come from a form. `done` names a message to show."""
    if not f"{to.partition('?')[0]}/".startswith((f"{HOME}/", "/mlflow/")):
        to = HOME
    return RedirectResponse(f"{to}{'&' if '?' in to else '?'}done={done}" if done else to, 303)


async def _signed_in(request: Request) -> Visit:
    visit = Visit(request)
    if request.user is None:
        raise RefusalError(401, "")
    visit.require("analyst")
    return visit


SignedIn = Annotated[Visit, Depends(_signed_in)]


async def _posted(visit: SignedIn) -> Visit:
    given = str((await visit.request.form()).get("csrf", ""))
    if not hmac.compare_digest(given.encode(), visit.user.csrf_token.encode()):
        raise RefusalError(403, "This form is out of date. Go back, reload it, and send it again.")
    return visit


Posted = Annotated[Visit, Depends(_posted)]
"""A signed-in user's form, which came from one of our pages."""
