"""Loading a workspace's `ScoringContext`, for its own fleet or for files."""

import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from meterwatch.data.fleet import Fleet
from meterwatch.errors import MeterwatchError
from meterwatch.operations.loose_files import LooseFiles
from meterwatch.readers import ReadOptions
from meterwatch.readers.source import Scattered
from meterwatch.registry.champions import load_champions
from meterwatch.scoring.context import ScoringContext
from meterwatch.scoring.scorer import Scorer
from meterwatch.settings.workspace import Workspace
from meterwatch.state.inspections import load_fleet
from meterwatch.store import Store
from meterwatch.store.remembered import with_remembered


def load_context(
    workspace: Workspace,
    fleet: Fleet,
    as_of: dt.date | None = None,
    detector: str | None = None,
    every_week: bool = False,
) -> ScoringContext:
    """Return the context of `fleet` as of the date `as_of`, with the workspace's champions.

    With a `detector`, it has only that champion and no feeder balance. `every_week` is passed to
    `ScoringContext.add_balance`.
    """
    settings = workspace.settings
    scorer = Scorer(load_champions(workspace), settings).select_detector(detector)
    context = ScoringContext(fleet.as_of(as_of, settings.timezone), scorer)
    return context if detector else context.add_balance(every_week)


def run_on_fleet[Output](
    function: Callable[[Fleet], Output],
    workspace: Workspace,
    store: Store,
    files: Sequence[Path],
    options: ReadOptions | None,
) -> Output:
    """Call `function` on the fleet in `files`, read with `options`, or else on that of `store`.

    Files are first read as if grouped by meter, which is quicker. If they turn out not to be,
    `function` is called a second time.
    """
    stored = load_fleet(workspace, store)
    if not files:
        return function(stored)
    fleet = LooseFiles(files, with_remembered(workspace, options), workspace.settings, stored)
    try:
        return function(fleet)
    except Scattered:
        return function(replace(fleet, grouped=False))


def make_no_data_error(files: Sequence[Path]) -> MeterwatchError:
    subject = "The files hold" if files else "The workspace holds"
    return MeterwatchError(
        f"{subject} no readings or bills. `meterwatch check FILE` shows what a file has."
    )
