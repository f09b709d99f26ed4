"""Validating many files in one run of Great Expectations, which costs as much as one file's."""

from dataclasses import dataclass, field
from pathlib import Path

from meterwatch.readers.rules import Rule
from meterwatch.store.validation import data_docs
from meterwatch.store.validation.attempts import RuleResult, to_rule_results
from meterwatch.store.validation.data_docs import TableResult
from meterwatch.store.validation.profile import Profile
from meterwatch.store.validation.suites import validate

MANY_FILES = 10
MOST_ROWS = 1_000_000
"""Of figures, one per meter or record, that wait in memory."""


@dataclass
class Together:
    reports: Path
    waiting: list[tuple[Profile, str, str]] = field(default_factory=list)

    def add(self, found: Profile, batch_id: str, name: str) -> list[RuleResult]:
        """Takes the place of `validate`. Nothing that is added may count until `finish`."""
        self.waiting.append((Profile(found.figures, found.rules), batch_id, name))
        if (
            sum(len(rows) for each, *_ in self.waiting for rows in each.figures.values())
            > MOST_ROWS
        ):
            self.finish()
        return [
            result
            for table, rules in found.rules.items()
            for result in to_rule_results(table, ((rule, True) for rule in rules))
        ]

    def finish(self) -> None:
        """A file that breaks a rule is validated again by itself, for its page and its error."""
        from meterwatch.store.validation.great_expectations import outside_limits

        waiting, self.waiting = self.waiting, []
        statistics: dict[str, tuple[Rule, list[float | None]]] = {}
        pages = []
        for place, (found, batch_id, name) in enumerate(waiting):
            results = []
            for table, rules in found.rules.items():
                values = [rule.value(found.figures[table]) for rule in rules]
                for rule, value in zip(rules, values, strict=True):
                    column = f"{table} {rule.name} {rule.low} {rule.high}"
                    statistics.setdefault(column, (rule, [None] * len(waiting)))[1][place] = value
                details = data_docs.measured(rules, values)
                results.append(TableResult(table, [(rule, True) for rule in rules], details))
            pages.append((batch_id, name, results))
        for place in sorted(outside_limits(statistics, waiting[0][1]) if waiting else ()):
            validate(*waiting[place], self.reports)
        data_docs.write_accepted(self.reports, pages)
