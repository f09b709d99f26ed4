"""The gate that every batch passes: a suite for each of its tables, and a page that shows them."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from meterwatch.data.tables import SCHEMAS
from meterwatch.errors import MeterwatchError
from meterwatch.readers.rules import figures, refusal
from meterwatch.store.validation.attempts import (
    IngestAttempt,
    RejectedFileError,
    RuleResult,
    redact_cell,
    to_rule_results,
)
from meterwatch.store.validation.data_docs import write_page
from meterwatch.store.validation.profile import Profile

SERIES_COLUMNS = ["meter_id", "interval", "first", "last", "readings"]


@contextmanager
def recorded(batch_id: str, name: str, reports: Path) -> Iterator[None]:
    """A file that cannot be read gets a page in the Data Docs too, and is rejected."""
    try:
        yield
    except MeterwatchError as error:
        if _is_system_failure(error):
            raise
        cause = redact_cell(str(error))
        write_page(reports, batch_id, name, "unreadable", cause=cause)
        attempt = IngestAttempt(name, "unreadable", cause=cause)
        raise RejectedFileError(str(error), attempt) from error.__cause__


def _is_system_failure(error: BaseException | None) -> bool:
    """Return whether `error` arose from the disk or the operating system, not from the file."""
    while error is not None:
        # The offsets in a damaged archive cause EINVAL. Libraries omit errno for a damaged file.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            return True
        if isinstance(error, MemoryError) or "No space left on device" in str(error):
            return True
        error = error.__context__
    return False


def validate(found: Profile, batch_id: str, name: str, reports: Path) -> list[RuleResult]:
    """Return the checks, or raise if a rule is broken. The Data Docs show refused batches too."""
    from meterwatch.store.validation.great_expectations import Suite, run_suites

    suites = []
    for table, rules in found.rules.items():
        schema = SERIES_COLUMNS if table in ("readings", "feeders") else list(SCHEMAS[table])
        rows = found.figures[table]
        suites.append(Suite(table, schema, rules, rows.with_columns(figures(rows, rules))))
    results = run_suites(suites, batch_id)
    broken = [rule for table in results for rule, held in table.rules if not held]
    write_page(reports, batch_id, name, "refused" if broken else "accepted", results)
    checks = [check for result in results for check in to_rule_results(result.table, result.rules)]
    if broken:
        cause = str(refusal(name, broken))
        raise RejectedFileError(cause, IngestAttempt(name, "refused", cause=cause, checks=checks))
    return checks
