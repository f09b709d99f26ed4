"""`meterwatch edge` for a device with only NumPy: python -m meterwatch_serving.edge."""

import argparse
import contextlib
import sys
from pathlib import Path

from meterwatch.errors import MeterwatchError
from meterwatch_serving.edge import CALIBRATED_LIMIT, DEFAULT_RULE, STATE_FILE, screen

parser = argparse.ArgumentParser(
    "python -m meterwatch_serving.edge", description=screen.run.__doc__
)
parser.add_argument("--endpoint", required=True, metavar="URL")
parser.add_argument("--state", type=Path, default=STATE_FILE, metavar="FILE")
parser.add_argument("--rule", choices=screen.RULES, default=DEFAULT_RULE)
parser.add_argument("--limit", type=float, default=CALIBRATED_LIMIT)
options = parser.parse_args()
try:
    with contextlib.suppress(KeyboardInterrupt):
        screen.run(options.endpoint, options.state, options.rule, options.limit)
except MeterwatchError as error:
    sys.exit(str(error))
