"""A BentoML endpoint that only parses the body: the least that any such service can cost."""

import datetime as dt

import bentoml
from pydantic import BaseModel


class Meter(BaseModel):
    meter_id: str
    start: dt.datetime
    interval: str
    kwh: list[float | None]


@bentoml.service(logging={"access": {"enabled": False}})
class ParseOnly:
    @bentoml.api(route="/v1/score")
    def score(self, meters: list[Meter], detector: str | None = None) -> dict[str, int]:
        return {"meters": len(meters)}
