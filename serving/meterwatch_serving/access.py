"""The token in the environment. The edge screen imports this, so it needs no other package."""

import os

from meterwatch_serving.limits import TOKEN_VARIABLE


def api_token() -> str:
    """For a server, a token with every right. For a client, the one to send."""
    return os.environ.get(TOKEN_VARIABLE, "").strip()
