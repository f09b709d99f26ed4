"""What the endpoint answers."""

import datetime as dt
import logging
from collections.abc import Mapping
from typing import Self

from pydantic import BaseModel, ConfigDict
from starlette.responses import Response

from meterwatch.scoring.results import Status


class Reply(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    def response(self, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
        return Response(self.model_dump_json(), status, headers, "application/json")


class Verdict(Reply):
    """A lead is a reason to inspect, not proof."""

    meter_id: str
    status: Status
    probability: float | None
    attack: str | None
    onset: dt.date | None
    lost_kwh: float | None
    reasons: str | None
    scored_through: dt.date | None
    detector: str | None
    model_version: int | None


class Scored(Verdict):
    evidence: list[str]
    """What the verdict rests on: tables by name, and `stored_readings` if history was filled in."""


class ScoreReply(Reply):
    results: list[Scored]
    """In the order of the request's meters."""


class Lead(Verdict):
    rank: int
    lead_id: str
    expected_value: float | None


class LeadsPage(Reply):
    leads: list[Lead]
    next: int | None
    """Pass this as `after` for the next page. Null on the last."""


class Receipt(Reply):
    queued: int
    """Reports that were committed, and are now in force."""
    unknown_meters: list[str] = []
    """Ids among them that the workspace has never seen. Left out if there are none."""


class Overview(Reply):
    champions: dict[str, int | None]
    """The version that answers for each detector."""
    problems: list[str]
    """Why that may not be what the registry or the workspace now holds."""
    timezone: str
    openapi: str = "/openapi.json"


class Fault(Reply):
    loc: list[str | int]
    """The path to the field, such as `["meters", 0, "kwh", 3]`."""
    msg: str


class Refused(Reply):
    error: str
    detail: list[Fault] = []


class RefusalError(Exception):
    """Ends a request with this status, and a message that names the cause and the fix."""

    def __init__(self, status: int, message: str, *field: str | int, **headers: str) -> None:
        super().__init__(status, message, *field)  # so that it can be pickled
        self.status, self.message, self.headers = status, message, headers
        self.detail = [Fault(loc=list(field), msg=message)] if field else []

    @classmethod
    def from_database_error(cls, error: Exception) -> RefusalError:
        """Log `error` and return a 503 that omits it, since it names the database's location."""
        logging.getLogger(__name__).warning("%s", error)
        return cls(503, "The state database is unavailable. Try again in a moment.")

    @classmethod
    def malformed(cls, faults: list[Fault]) -> Self:
        refusal = cls(400, "The request is malformed.")
        refusal.detail = faults
        return refusal

    @property
    def response(self) -> Response:
        retry = {"Retry-After": "1"} if self.status in (429, 503) else {}
        refused = Refused(error=self.message, detail=self.detail)
        return refused.response(self.status, self.headers | retry)
