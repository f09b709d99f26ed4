"""Prefect flows, the command line, and the Python API that both share."""

import meterwatch  # noqa: F401  (switches usage reporting off before any tool is imported)
