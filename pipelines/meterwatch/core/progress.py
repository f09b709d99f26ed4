"""Progress goes to standard error, so that standard output holds only results."""

from collections.abc import Iterable, Iterator

import rich.progress
from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(message)


def track[T](steps: Iterable[T], label: str, total: float | None = None) -> Iterator[T]:
    """Yield `steps` under a progress bar, which only a terminal shows."""
    yield from rich.progress.track(
        steps, label, total=total, console=console, transient=True, disable=not console.is_terminal
    )
