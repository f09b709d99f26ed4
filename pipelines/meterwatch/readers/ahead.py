"""Overlapping the steps of a stream. Arrow and NumPy release the interpreter while they work."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def ahead[T](steps: Iterable[T], depth: int = 1) -> Iterator[T]:
    """Work out the next `depth` steps in another thread while the caller is busy with this one."""
    remaining = ([step] for step in steps)
    with ThreadPoolExecutor(1) as thread:
        coming: deque[Future[list[T]]] = deque(
            thread.submit(next, remaining, []) for _ in range(depth)
        )
        while ready := coming.popleft().result():
            coming.append(thread.submit(next, remaining, []))
            yield ready.pop()
