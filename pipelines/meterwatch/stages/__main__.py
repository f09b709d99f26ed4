"""`python -m meterwatch.stages STAGE [DETECTOR]`, as dvc.yaml calls it."""

import os
import sys
from pathlib import Path
from pkgutil import resolve_name

from meterwatch.core.processes import die_with_owner
from meterwatch.errors import reported
from meterwatch.settings.workspace import Workspace
from meterwatch.stages.code import STAGES

if __name__ == "__main__":
    die_with_owner()
    os.umask(0o077)
    with reported():
        resolve_name(STAGES[sys.argv[1]])(Workspace(Path.cwd()), *sys.argv[2:])
