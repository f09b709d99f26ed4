"""The options of every command that reads the user's files."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from meterwatch.errors import MeterwatchError

Table = Literal["readings", "meters", "inspections", "events", "feeders", "bills"]

OPTIONS: dict[str, tuple[Any, str]] = {
    "format": (Path, "A YAML file that says how to read this source."),
    "table": (Table, "The table in the file, if its columns don't tell."),
    "column": (list[str], "ROLE=HEADER, such as meter_id=Zählpunkt. May be repeated."),
    "ignore": (list[str], "The header of a column that changes no value. May be repeated."),
    "direction": (list[str], "WORD=import, export or ignore, such as R=export. May be repeated."),
    "quality": (list[str], "WORD=actual, estimated or missing. May be repeated."),
    "outcome": (list[str], "WORD=OUTCOME, such as bypass=theft. May be repeated."),
    "meter": (str, "The id of the one meter in a file without ids."),
    "meter_columns": (bool, "Every column but the stamps is a meter."),
    "encoding": (str, "Of text files, if not UTF-8."),
    "timezone": (str, "Of stamps without an offset, if not the workspace's."),
    "dates": (Literal["day-first", "month-first", "year-first"], "The order of dates."),
    "year": (int, "Of dates that have none."),
    "decimal": (Literal["point", "comma"], "The decimal mark."),
    "unit": (str, "kWh, Wh, MWh, or for mean power kW, W, MW."),
    "values": (
        Literal["interval", "register", "net"],
        "Use per interval, a register that counts up, or use less export.",
    ),
    "multiplier": (float, "Every value is multiplied by this."),
    "stamps": (Literal["start", "end"], "Which end of its interval a stamp marks."),
    "minutes": (int, "The interval of numbered slots, or of meters with too few readings."),
    "corrections": (bool, "Many stamps or bills appear twice, and the later row is right."),
    "any_scale": (bool, "The meters really read far more, or less, than in earlier batches."),
}
PAIRS = {
    "column": "columns",
    "direction": "directions",
    "quality": "qualities",
    "outcome": "outcomes",
}
"""The options that take KEY=VALUE, with their names in `ReadOptions`."""


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command these options in the place of its parameter `options`, a `ReadOptions`."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in OPTIONS}
        command(**arguments, options=_read_options(given))

    # The commands import `ReadOptions` only for type checkers, so that `--help` is quick.
    signature = inspect.signature(command, annotation_format=Format.FORWARDREF)
    own = [each for each in signature.parameters.values() if each.name != "options"]
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                kind | None, typer.Option(f"--{name.replace('_', '-')}", help=text)
            ],
        )
        for name, (kind, text) in OPTIONS.items()
    ]
    wrapper.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in [*own, *added]}
    return wrapper


def _read_options(given: dict[str, Any]) -> Any:
    from pydantic import ValidationError

    from meterwatch.readers import ReadOptions

    for name, field in PAIRS.items():
        pairs = [pair.partition("=") for pair in given.pop(name) or []]
        if not all(value for _, _, value in pairs):
            raise MeterwatchError(f"--{name} takes {OPTIONS[name][1]}")
        given[field] = {key: value for key, _, value in pairs}
        if name == "column":  # a role may have several columns
            for role in given[field]:
                if len(headers := [value for key, _, value in pairs if key == role]) > 1:
                    given[field][role] = headers
    try:
        return ReadOptions(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        option = next((option for option, field in PAIRS.items() if field == name), name)
        raise MeterwatchError(f"Correct --{option}: {fault['msg']}.") from None
