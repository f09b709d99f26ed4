import subprocess
import sys

import psutil

from tests.support import eventually, is_gone

STUBBORN_FAMILY = """
import signal, subprocess, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
subprocess.Popen(["sleep", "600"], start_new_session=True)
print("started", flush=True)
time.sleep(600)
"""
PARENT = f"""
import sys, time
from meterwatch.core.processes import child
with child([sys.executable, "-c", {STUBBORN_FAMILY!r}]):
    time.sleep(600)
"""


def test_a_whole_family_ends_when_its_parent_is_killed():
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        family = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert len(family) == 3
    eventually(lambda: all(map(is_gone, family)), seconds=20)
