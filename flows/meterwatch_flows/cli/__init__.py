"""The `meterwatch` command. Each command imports late, so that `--help` answers at once."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from meterwatch.errors import reported
from meterwatch_flows.cli import backup, data, erase, models, operate, serving, setup, tokens
from meterwatch_flows.cli.options import WORKSPACE_VARIABLE

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    setup.init,
    setup.simulate,
    data.fetch,
    data.check,
    data.ingest,
    data.batches,
    data.withdraw,
    erase.erase,
    models.train,
    models.review,
    models.promote,
    models.reject,
    models.rollback,
    models.retire,
    models.decisions,
    operate.score,
    operate.backtest,
    operate.explain,
    serving.serve,
    operate.monitor,
    operate.up,
    serving.edge,
    serving.bento,
    operate.status,
    backup.backup,
    setup.demo,
):
    app.command()(command)
app.add_typer(tokens.app, name="token")


@app.callback()
def meterwatch(
    workspace: Annotated[Path | None, typer.Option(help="By default, this folder.")] = None,
) -> None:
    """Find electricity theft and false data injection in meter readings."""
    if workspace is not None:
        os.environ[WORKSPACE_VARIABLE] = str(workspace)


def main() -> None:
    os.umask(0o077)  # readings show when people are home
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a script starts us ignoring it
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with reported():
        app()
