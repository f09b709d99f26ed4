"""Takes in bodies. One that is still arriving holds no place among the requests in progress."""

import asyncio

from starlette.requests import Request
from starlette.types import Message, Receive

from meterwatch_serving import limits
from meterwatch_serving.replies import RefusalError

MAX_UPLOADS = 256
BODIES_HELD = 8
"""Unfinished uploads may together hold as many bytes as this many of the largest bodies."""


class Uploads:
    """When room runs out, the upload that has been silent for longest gives way."""

    def __init__(self, max_body: int) -> None:
        self._max_body = max_body
        self._sizes: dict[asyncio.Timeout, int] = {}  # the longest silent first

    async def buffered(self, request: Request) -> tuple[Receive, int]:
        """A `receive` that gives the whole body at once, and the body's size."""
        self._check_size(int(request.headers.get("content-length", 0)))
        chunks, size, deadline = [], 0, asyncio.timeout(limits.UPLOAD_SECONDS)
        try:
            async with deadline:
                self._sizes[deadline] = 0
                self._make_room()
                async for chunk in request.stream():
                    chunks.append(chunk)
                    size = self._check_size(size + len(chunk))
                    if self._sizes.pop(deadline, None) is not None:
                        self._sizes[deadline] = size
                        self._make_room()
        except TimeoutError:
            if deadline in self._sizes:
                message = f"The body must arrive within {limits.UPLOAD_SECONDS} s."
            else:
                message = "The body stalled while others were waiting. Send it again."
            raise RefusalError(408, message, Connection="close") from None
        finally:
            self._sizes.pop(deadline, None)
        unread: list[Message] = [{"type": "http.request", "body": b"".join(chunks)}]

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        return receive, size

    def _check_size(self, size: int) -> int:
        if size > self._max_body:
            raise RefusalError(413, f"A body may have {self._max_body:,} bytes. Split it.")
        return size

    def _make_room(self) -> None:
        sizes = self._sizes
        while len(sizes) > MAX_UPLOADS or sum(sizes.values()) > BODIES_HELD * self._max_body:
            del sizes[stalled := next(iter(sizes))]
            if not stalled.expired():
                stalled.reschedule(0)
