"""Rendering a stored report, for the console and as an HTML export.

A report's `data` is a stored format: its template must keep rendering the data of earlier releases.
"""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import asdict, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup, escape

from meterwatch.core.files import write_text
from meterwatch.pages.layout import render
from meterwatch.pages.plots import Line, Mark, bar_plot, gauge, line_plot
from meterwatch.settings.workspace import Workspace
from meterwatch.state.reports import IMPORTED_HTML, Report, append_report, get_export_path

_TEMPLATES = {"reviews": "review.html", "monitor": "monitor.html", "backtests": "backtest.html"}


def save_report(workspace: Workspace, report: Report) -> Path:
    """Store `report` in the state database, write its export and return the export's path."""
    append_report(workspace, report)
    return write_export(workspace, report)


def write_export(workspace: Workspace, report: Report) -> Path:
    """Write `report` as an HTML file under reports/ and return its path."""
    path = get_export_path(workspace, report.kind, report.name)
    write_text(path, render_report_page(report))
    return path


def render_report_page(report: Report) -> str:
    """Render `report` as a self-contained HTML document."""
    return render("report.html", title=report.title, body=render_report_body(report))


def render_report_body(report: Report) -> Markup:
    """Render `report` as an HTML fragment that starts with its heading."""
    if IMPORTED_HTML in report.data:
        return Markup(report.data[IMPORTED_HTML])
    renderers = {"line_plot": _render_line_plot, "gauge": _render_gauge, "bar_plot": bar_plot}
    return Markup(render(_TEMPLATES[report.kind], report=report, **renderers, **report.data))


def to_json_value(value: Any) -> Any:
    """Convert `value` recursively to JSON types.

    Dataclasses and named tuples become objects, dates ISO strings, and NaN and infinity None.
    """
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    elif is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value.isoformat() if hasattr(value, "isoformat") else value


def drop_meters_from_report(report: Report, meter_ids: Collection[str]) -> Report:
    """Return `report` without its table rows about `meter_ids`. Totals are unchanged."""
    if IMPORTED_HTML in report.data:
        html = drop_meters_from_html(report.data[IMPORTED_HTML], meter_ids)
        return replace(report, data={IMPORTED_HTML: html})

    def drop_rows(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: drop_rows(item) for key, item in value.items()}
        if isinstance(value, list):
            return [
                drop_rows(item)
                for item in value
                if not (isinstance(item, dict) and item.get("meter_id") in meter_ids)
            ]
        return value

    return replace(report, data=drop_rows(report.data))


def drop_meters_from_html(html: str, meter_ids: Collection[str]) -> str:
    """Remove the table rows about `meter_ids` from a rendered review or backtest of any release."""
    ids = "|".join(re.escape(escape(meter_id)) for meter_id in meter_ids)
    first_cell = rf'<td class="id">(?:{ids})</td>|\s*<td class="whole"><b class="id">(?:{ids})</b>'
    return re.sub(rf"(?s)<tr>(?:{first_cell}).*?</tr>", "", html)


def _render_line_plot(plot: Mapping[str, Any]) -> Markup:
    """Render stored arguments of `line_plot`. `y_format` is a `str.format` template."""
    options = {"size": plot["size"]} if "size" in plot else {}
    if "y_format" in plot:
        options["y_text"] = plot["y_format"].format
    lines = [Line(**line) for line in plot["lines"]]
    return line_plot(plot["title"], lines, dict(plot["x_ticks"]), **options)


def _render_gauge(
    marks: list[dict[str, Any]], span: tuple[float, float], rule: float | None = None
) -> Markup:
    return gauge([Mark(**mark) for mark in marks], span, rule)
