"""The two aliases, and what one points to."""

from typing import NamedTuple

CHAMPION, CHALLENGER = "champion", "challenger"


class Version(NamedTuple):
    number: int
    key: str
    """Names its files. MLflow counts from 1 again after a registered model is deleted."""
