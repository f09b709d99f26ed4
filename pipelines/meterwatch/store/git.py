"""The workspace's own git repository, which records each ingest and training run."""

import subprocess
from pathlib import Path

from meterwatch.errors import MeterwatchError

# A background `gc` would outlive the command, and signing would wait for a passphrase.
_QUIET = ("gc.auto=0", "maintenance.auto=false", "commit.gpgsign=false")
_ANONYMOUS = ("user.name=Meterwatch", "user.email=meterwatch@localhost")


def init(root: Path) -> None:
    _git(root, "init", "--initial-branch=main")


def commit(root: Path, message: str) -> str:
    """Commit whatever has changed, if anything has. Gives the commit that is now current."""
    _git(root, "add", "--all")
    if _git(root, "status", "--porcelain"):
        identity = () if user(root) else _ANONYMOUS
        _git(root, "commit", "--no-verify", "--message", message, config=identity)
    return _git(root, "rev-parse", "HEAD")


def restore(root: Path, name: str) -> None:
    """Put a file back as it was last committed, or remove it if it never was."""
    (root / name).unlink(missing_ok=True)
    if _git(root, "ls-tree", "HEAD", name):
        _git(root, "checkout", "HEAD", "--", name)


def commits(root: Path) -> list[str]:
    return _git(root, "rev-list", "--all").split()


def changed_elsewhere(root: Path, name: str) -> bool:
    """Whether a commit that is not behind the current one changes this file."""
    return bool(_git(root, "rev-list", "--branches", "--remotes", "^HEAD", "--", name))


def changes(root: Path, name: str) -> str:
    """Every line that a file has had, on any branch, as patches."""
    return _git(root, "log", "--all", "--reflog", "--patch", "--no-color", "--format=", "--", name)


def user(root: Path) -> str | None:
    name, email = (_git(root, "config", "--default=", f"user.{key}") for key in ("name", "email"))
    return f"{name} <{email}>" if name and email else None


def clear_locks(root: Path) -> None:
    for lock in [*root.glob(".git/*.lock"), *root.glob(".git/refs/heads/**/*.lock")]:
        lock.unlink()


def _git(root: Path, *arguments: str, config: tuple[str, ...] = ()) -> str:
    options = [word for setting in (*_QUIET, *config) for word in ("-c", setting)]
    command = ["git", "--git-dir=.git", "--work-tree=.", *options, *arguments]
    try:
        done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    except FileNotFoundError:
        raise MeterwatchError("A workspace needs git. Install it, and try again.") from None
    if done.returncode:
        raise MeterwatchError(f"`git {arguments[0]}` failed in {root}: {done.stderr.strip()}")
    return done.stdout.strip()
