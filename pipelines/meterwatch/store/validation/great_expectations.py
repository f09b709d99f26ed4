"""Great Expectations runs the rules of `readers.rules`, and renders its results."""

import json
import re
from dataclasses import dataclass
from typing import Any

import great_expectations as gx
import great_expectations.expectations as gxe
import pandas as pd
import polars as pl
from great_expectations.core.expectation_validation_result import (
    ExpectationSuiteValidationResultSchema,
)
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.render.renderer import ValidationResultsPageRenderer
from great_expectations.render.view import DefaultJinjaPageView

from meterwatch.readers.rules import Rule
from meterwatch.store.validation.data_docs import TableResult

BETWEEN: dict[str, Any] = {
    "mean": gxe.ExpectColumnMeanToBeBetween,
    "median": gxe.ExpectColumnMedianToBeBetween,
    "min": gxe.ExpectColumnMinToBeBetween,
    "max": gxe.ExpectColumnMaxToBeBetween,
    "sum": gxe.ExpectColumnSumToBeBetween,
}

SECTIONS = """
{% for section in sections %}{% set section_loop = loop %}{% include 'section.j2' %}{% endfor %}
"""


@dataclass(frozen=True)
class Suite:
    table: str
    schema: list[str]  # the columns that the store needs
    rules: list[Rule]
    rows: pl.DataFrame  # the table's rows, or one per meter, and a column for each rule's figure


def run_suites(suites: list[Suite], batch_id: str) -> list[TableResult]:
    context = _context()
    results = []
    for suite in suites:
        # A figure that no meter has, such as the scale of meters that are all new, says nothing.
        rules = [rule for rule in suite.rules if suite.rows[rule.name].count()]
        result = _run(context, _expectations(suite, rules), _frame(suite), batch_id)
        configs = [each.expectation_config for each in result.results if not each.success]
        failed = {config.kwargs.get("column") for config in configs if config}
        columns = ", ".join(suite.schema)
        schema = Rule("schema", pl.all(), "sum", f"It has {columns}.", f"it lacks one of {columns}")
        held = [(schema, None not in failed), *((rule, rule.name not in failed) for rule in rules)]
        results.append(TableResult(suite.table, held, _rendered(result, context)))
    return results


def outside_limits(statistics: dict[str, tuple[Rule, list[float | None]]], run: str) -> set[int]:
    """One run for many files. Gives the places of those whose statistic breaks its rule."""
    limits = [
        gxe.ExpectColumnValuesToBeBetween(column=name, min_value=rule.low, max_value=rule.high)
        for name, (rule, _) in statistics.items()
    ]
    frame = pd.DataFrame({name: values for name, (_, values) in statistics.items()}, dtype=float)
    result = _run(_context(), gx.ExpectationSuite("files", limits), frame, run, "COMPLETE")
    failed = (each.result for each in result.results if not each.success)
    return {place for each in failed for place in each["unexpected_index_list"]}


def _context() -> Any:
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    return context


def _run(
    context: Any, suite: gx.ExpectationSuite, frame: pd.DataFrame, run: str, detail: str = "SUMMARY"
) -> Any:
    asset = context.data_sources.add_pandas(suite.name).add_dataframe_asset(suite.name)
    definition = gx.ValidationDefinition(
        name=suite.name,
        data=asset.add_batch_definition_whole_dataframe("all"),
        suite=context.suites.add(suite),
    )
    return context.validation_definitions.add(definition).run(
        batch_parameters={"dataframe": frame}, run_id=gx.RunIdentifier(run), result_format=detail
    )


def _expectations(suite: Suite, rules: list[Rule]) -> gx.ExpectationSuite:
    schema = gxe.ExpectTableColumnsToMatchSet(column_set=suite.schema, exact_match=False)
    limits = [
        BETWEEN[rule.statistic](column=rule.name, min_value=rule.low, max_value=rule.high)
        for rule in rules
    ]
    return gx.ExpectationSuite(suite.table, [schema, *limits])


def _frame(suite: Suite) -> pd.DataFrame:
    """Without a meter's own attributes: their names would appear on the page."""
    wanted = [*suite.schema, *(rule.name for rule in suite.rules)]
    columns = [name for name in wanted if name in suite.rows.columns]
    return suite.rows.select(columns).to_pandas()


def _rendered(result: Any, context: Any) -> str:
    # The renderer expects a result as it comes out of a store, without NumPy's numbers.
    stored = ExpectationSuiteValidationResultSchema().loads(json.dumps(result.to_json_dict()))
    document = ValidationResultsPageRenderer(data_context=context).render(stored)
    view = DefaultJinjaPageView()
    page = view.render(document, template=view.env.from_string(SECTIONS))
    return re.sub(r"</?a\b[^>]*>", "", page)  # links to pages of a full site, which this is not
