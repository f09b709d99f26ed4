"""The process behind `meterwatch serve`: python -m meterwatch_serving HOST PORT.

It runs the service's ASGI app directly. `bentoml serve` would add a supervisor, whose control port
takes commands from every user of the machine.
"""

import logging
import os
import signal
import sys
import tempfile

import uvicorn

from meterwatch_serving import source
from meterwatch_serving.authentication import check_may_listen

DRAIN_SECONDS = 2  # then traffic is flushed, all within the grace that `processes.child` gives


def main(host: str, port: int) -> None:
    check_may_listen(host, source.workspace())
    logging.basicConfig(format="Endpoint: %(message)s")
    logging.getLogger("meterwatch_serving").setLevel(logging.INFO)
    logging.getLogger("uvicorn.error").setLevel(logging.ERROR)
    # Uvicorn raises the signal again once it has stopped, which would skip the cleaning up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with tempfile.TemporaryDirectory(prefix="meterwatch-endpoint-") as home:
        os.environ.update(BENTOML_HOME=home, PROMETHEUS_MULTIPROC_DIR=home)
        from meterwatch_serving.service import Endpoint

        uvicorn.run(
            Endpoint.to_asgi(),  # type: ignore[attr-defined]
            host=host,
            port=port,
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            lifespan="on",
            timeout_graceful_shutdown=DRAIN_SECONDS,
        )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
