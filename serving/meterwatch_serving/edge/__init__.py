"""Screen a stream of readings near the meters, and ask the endpoint only about the suspects.

This package needs only NumPy and the standard library, so that a small device can run it.
"""

from pathlib import Path

STATE_FILE = Path("meterwatch-edge.db")
DEFAULT_RULE = "calibrated"
CALIBRATED_LIMIT = 2.0
"""Escalates about a tenth of honest meter-days. `benchmarks.edge_screen` measures it."""
