"""The result of offering one file to an ingest, for the caller to record."""

import datetime as dt
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from meterwatch.errors import MeterwatchError
from meterwatch.readers.rules import Rule
from meterwatch.store.validation.findings import Finding

Outcome = Literal["accepted", "refused", "unreadable"]


@dataclass(frozen=True)
class RuleResult:
    table: str
    name: str
    expectation: str
    fault: str | None
    """None if the rule holds."""


@dataclass(frozen=True)
class IngestAttempt:
    """Holds no readings. `file_name` and `cause` may name a meter."""

    file_name: str
    outcome: Outcome
    batch_id: str | None = None  # of an accepted file
    cause: str | None = None  # of a rejection
    checks: list[RuleResult] = field(default_factory=list)
    findings: list[Finding] | None = None
    inbox_copy: str | None = None  # the name in inbox/refused/ of a file rejected by the inbox
    created_at: dt.datetime = field(default_factory=lambda: dt.datetime.now(dt.UTC))
    id: int | None = None  # assigned by the state database


class RejectedFileError(MeterwatchError):
    """The file itself is at fault, so repeating the ingest cannot succeed."""

    def __init__(self, message: str, attempt: IngestAttempt) -> None:
        super().__init__(message, attempt)
        self.message, self.attempt = message, attempt

    def __str__(self) -> str:
        return self.message


def to_rule_results(table: str, rules: Iterable[tuple[Rule, bool]]) -> list[RuleResult]:
    """Convert pairs of a rule of `table` and whether it holds."""
    return [
        RuleResult(table, rule.name, rule.wanted, None if holds else rule.fault)
        for rule, holds in rules
    ]


def redact_cell(message: str) -> str:
    """Remove the cell that a reader's error `message` quotes, since it may be a reading."""
    return re.sub(r"""(, row \d+, column .*?: |, header: )('.*?'|".*?")""", r"\1the cell", message)
