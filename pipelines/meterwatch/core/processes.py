"""Child processes that never outlive the command that started them, even after `kill -9`.

Run as a module, this is the keeper of one child: it holds a pipe from the parent, and when that
closes, as the system makes it do however the parent ends, it ends the child's whole family.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import psutil

from meterwatch.errors import MeterwatchError

GRACE_SECONDS = 5
OWNER = "METERWATCH_OWNER_PID"


def environment(**extra: str) -> dict[str, str]:
    """Our environment, with this interpreter and its scripts first on the PATH."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    return {**os.environ, "PATH": path, **extra}


@contextlib.contextmanager
def variables_set(variables: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for the length of the block, for libraries that take no others."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextlib.contextmanager
def child(
    command: Sequence[str],
    env: Mapping[str, str] | None = None,
    log: IO[Any] | None = None,
    cwd: Path | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """Run `command` for the length of the block. Its output goes to `log`, or else to ours."""
    keeper = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *command],
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        env=environment(**(env or {})),
        cwd=cwd,
        start_new_session=True,
    )
    try:
        yield keeper
    finally:
        keeper.communicate()


def heed_ctrl_c() -> None:
    """Call before an endless wait: importing Polars makes such a wait go on through Ctrl-C."""
    signal.siginterrupt(signal.SIGINT, True)


def die_with_owner() -> None:
    """For a process that DVC starts for us: stop at once when the command behind it is gone."""
    owner = psutil.Process(int(os.environ.get(OWNER, os.getppid())))

    def watch() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            while owner.is_running() and owner.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.05)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def free_port(port: int = 0, host: str = "127.0.0.1") -> int:
    """`port` if nothing listens on it; for 0, any such port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise MeterwatchError(
            f"Cannot listen on {host} port {port}: {error.strerror}. Choose another."
        ) from None


def _keep(command: list[str]) -> int:
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)
    ending = threading.Event()

    def end_after(wait: Any) -> None:
        wait()
        ending.set()

    for wait in (lambda: os.read(0, 1), process.wait):
        threading.Thread(target=end_after, args=(wait,), daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: ending.set())
    ending.wait()

    # Some servers put their workers in sessions of their own, out of the group's reach.
    family = psutil.Process().children(recursive=True)
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(GRACE_SECONDS)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    for member in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()
    return process.wait()


if __name__ == "__main__":
    sys.exit(_keep(sys.argv[1:]))
