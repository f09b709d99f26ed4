"""From format 1 to format 2."""

import datetime as dt
import shutil

import polars as pl

from meterwatch.core.files import replacing, write_text
from meterwatch.migrations.pipeline_file import replace_in_pipeline
from meterwatch.settings.workspace import Workspace

_PIPELINE_CHANGES = {
    "[code]": "[code.read]",
    "[code, open_leads,": '["code.examples_${item}", open_leads,',
    '[code, "${item}"]': '["code.model_${item}", "${item}"]',
    '"${item}.models"]': '"${item}.models", "${item}.as_of"]',
}
_NEW_GITIGNORE_LINES = ("!/doubted_batches.json", "!/erasures.json", "!/formats")


def upgrade_format_1(workspace: Workspace) -> None:
    replace_in_pipeline(workspace, _PIPELINE_CHANGES)
    lines = (workspace.root / ".gitignore").read_text().splitlines()
    lines += [line for line in _NEW_GITIGNORE_LINES if line not in lines]
    write_text(workspace.root / ".gitignore", "\n".join(lines) + "\n")
    _convert_ledger(workspace)
    shutil.rmtree(workspace.models, ignore_errors=True)  # format 1 kept them by number


def _convert_ledger(workspace: Workspace) -> None:
    """Format 1 kept one row per lead. Each becomes events, and the open ones the first list."""
    path = workspace.state / "leads.parquet"
    if not path.exists():
        return
    written_at = dt.datetime.fromtimestamp(path.stat().st_mtime, dt.UTC)
    ledger = pl.read_parquet(path).with_columns(at=written_at, batch="newest_batch")
    is_open = pl.col("outcome").is_null()
    inspected, open_leads = ledger.filter(~is_open).sort("scored_through"), ledger.filter(is_open)
    why = pl.format("it was inspected, and the outcome was {}", "outcome")
    events = [
        inspected.with_columns(event=pl.lit("opened")),
        inspected.with_columns(event=pl.lit("closed"), why=why),
        open_leads.with_columns(event=pl.lit("opened")),
    ]
    # Leads of different scorings could share a rank.
    listed = open_leads.sort("rank").with_columns(rank=pl.int_range(1, pl.len() + 1))
    for name, rows in {"journal": pl.concat(events, how="diagonal"), "list-1": listed}.items():
        with replacing(workspace.state / "leads" / f"{name}.parquet") as temporary_path:
            rows.write_parquet(temporary_path)
    path.unlink()
