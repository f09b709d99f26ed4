"""Failures that a user can act on."""

import difflib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class MeterwatchError(Exception):
    """Its message names the cause and the fix. Commands print it without a traceback."""


def unknown(kind: str, name: str, known: Iterable[str]) -> MeterwatchError:
    choices = sorted(known)
    close = difflib.get_close_matches(name, choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return MeterwatchError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def without_passwords(text: str) -> str:
    return re.sub(r"(://[^:/@\s]*:)\S*@", r"\1***@", text)


@contextmanager
def reported() -> Iterator[None]:
    """End the process on a failure, with its cause in place of a traceback."""
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if os.environ.get("METERWATCH_TRACEBACK"):
            raise
        sys.exit(f"Error: {without_passwords(describe(error))}")


def describe(error: Exception) -> str:
    if isinstance(error, MeterwatchError):
        return str(error)
    # The libraries wrap a full disk in errors of their own, but keep these words.
    if re.search("No space left on device|disk is full", str(error)):
        return "The disk is full. Free some space and run the command again: nothing is lost."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line} (set METERWATCH_TRACEBACK=1 to see where)"
