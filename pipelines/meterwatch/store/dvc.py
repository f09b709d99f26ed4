"""DVC, run inside this process: versions of data/, and the stages of dvc.yaml."""

import contextlib
import json
import logging
import os
import re
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from pathlib import Path
from typing import Any

import yaml
from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.stage.exceptions import StageCmdFailedError
from dvc_data.hashfile.hash_info import HashInfo

from meterwatch.core import processes
from meterwatch.errors import MeterwatchError, describe
from meterwatch.settings.workspace import Workspace
from meterwatch.store import git
from meterwatch.store.data_folder import RECORD

# DVC draws its own progress bars unless its log is at least this quiet.
for _logger in ("dvc", "dvc_data", "dvc_objects"):
    logging.getLogger(_logger).setLevel(logging.CRITICAL)


def init(root: Path) -> None:
    with Repo.init(str(root)) as repo, repo.config.edit() as config:
        config["core"].update(analytics=False, check_update=False)


def version_data(root: Path, md5s: Iterable[tuple[Path, str]] = ()) -> None:
    """`md5s` are those of files that have been hashed already."""
    with _opened(root) as repo:
        _hand_over_hashes(repo, md5s)
        repo.add("data", relink=False)  # relinking would copy every file back from the cache


def _hand_over_hashes(repo: Repo, md5s: Iterable[tuple[Path, str]]) -> None:
    """Private API: DVC has no public way to take a file's hash without reading it again."""
    repo.state.save_many([(str(path), HashInfo("md5", md5), None) for path, md5 in md5s], repo.fs)


def data_hash(root: Path) -> str:
    return str(_pinned(root)["md5"])


def _pinned(root: Path) -> dict[str, Any]:
    return dict(yaml.safe_load((root / "data.dvc").read_bytes())["outs"][0])


def run_stage(root: Path, stage: str) -> bool:
    """Run one stage unless nothing it depends on has changed. Says whether it ran."""
    environment = processes.environment(**{processes.OWNER: str(os.getpid())})
    with processes.variables_set(environment), _opened(root) as repo:
        return bool(repo.reproduce(stage, single_item=True))


def check_data_is_whole(root: Path) -> None:
    """`purge_earlier_data` would take a file that is only absent for one that was withdrawn."""
    if git.changed_elsewhere(root, "data.dvc"):
        raise MeterwatchError(
            "Another commit has data that this one lacks. Check out the workspace's newest commit, "
            "run `dvc checkout`, and try again."
        )
    with _opened(root) as repo:
        names = _listed(data_hash(root), [repo.cache.local]).values()
    present = sum(path.is_file() for path in root.glob("data/**/*"))
    if present < _pinned(root)["nfiles"] or not all((root / "data" / n).exists() for n in names):
        raise MeterwatchError(
            "data/ lacks files that data.dvc names. Restore them with `dvc checkout` or `dvc pull`."
        )


def withdrawn_files(root: Path) -> int:
    """How many files earlier versions of data/ had that it has no more, by the local cache."""
    with _opened(root) as repo:
        names = _earlier_objects(repo, root, [repo.cache.local])[0].values()
    return sum(name != Workspace(root).outcome_snapshot.name for name in names)


def purge_earlier_data(root: Path) -> None:
    """Delete each file that data/ had and has no more, from every remote and from the cache.

    `dvc gc` would also delete what other projects keep there. A remote first gets today's data if
    it had any, and the listings go last, so that a repeat finds what a kill left.
    """
    with _opened(root) as repo:
        try:
            remotes = {name: _open_remote(repo, name) for name in repo.config["remote"]}
            stores = [*remotes.values(), repo.cache.local]
            files, listings = _earlier_objects(repo, root, stores)
            for name, remote in remotes.items():
                if any(_has_object(remote, oid) for oid in (*listings, *files)):
                    repo.push(["data.dvc"], remote=name)
            for doomed in (files, listings):
                for store in stores:
                    for oid in doomed:
                        if _has_object(store, oid):
                            store.delete(oid)
        except Exception as error:  # each kind of storage has errors of its own
            raise MeterwatchError(
                f"DVC's cache or a remote could not be cleared ({describe(error)}), so the erasure "
                "is unfinished. Mend that, and run the same command again."
            ) from None


def _open_remote(repo: Repo, name: str) -> Any:
    """Return the object store of the remote `name`. Raises if it is a directory that is missing.

    On a disk that is not mounted, each object would otherwise seem to be deleted already.
    """
    remote = repo.cloud.get_remote(name)
    if remote.fs.protocol == "local" and not Path(remote.path).is_dir():
        raise MeterwatchError(
            f"the remote {name!r} is unreachable: {remote.path} is not a directory. Mount it, or "
            "create it if nothing was ever pushed there"
        )
    return remote.odb


def _has_object(store: Any, oid: str) -> bool:
    """Return whether `store` holds `oid`. Unlike `store.exists`, raises if it cannot tell."""
    try:
        store.fs.info(store.oid_to_path(oid))
    except Exception as error:  # each kind of storage has errors of its own
        # The HTTP file system wraps failed connections and every status in FileNotFoundError.
        cause = error.__cause__ or error
        is_failure = isinstance(cause, OSError) and not isinstance(cause, FileNotFoundError)
        is_failure |= getattr(cause, "status", HTTPStatus.NOT_FOUND) != HTTPStatus.NOT_FOUND
        if isinstance(error, FileNotFoundError) and not is_failure:
            return False
        detail = describe(cause if isinstance(cause, Exception) else error)
        raise MeterwatchError(f"{store.path} is unreachable: {detail}") from error
    return True


def _earlier_objects(repo: Repo, root: Path, stores: list[Any]) -> tuple[dict[str, str], set[str]]:
    """Return the names of files that data/ has lost, by hash, and the listings that have any."""
    committed = set(re.findall(r"md5: (\w+\.dir)", git.changes(root, "data.dvc")))
    # A killed ingest may have cached a version that it never committed. A cache outside the
    # workspace may be shared, and there such a version could be another's.
    own = Path(repo.cache.local.path).is_relative_to(root)
    cached = {oid for oid in repo.cache.local.all() if oid.endswith(".dir")} if own else set()
    current, files, listings = _listed(data_hash(root), stores), dict[str, str](), set[str]()
    for oid in committed | cached:
        names = _listed(oid, stores)
        is_data = oid in committed or any(name.endswith(f"/{RECORD}") for name in names.values())
        if is_data and (lost := names.keys() - current.keys()):
            files |= {md5: names[md5] for md5 in lost}
            listings.add(oid)
    return files, listings


def _listed(oid: str, stores: list[Any]) -> dict[str, str]:
    """A folder's files by their hashes, from the last of these stores that has its listing."""
    holder = next((store for store in reversed(stores) if _has_object(store, oid)), None)
    entries = json.loads(holder.fs.cat_file(holder.oid_to_path(oid))) if holder else []
    return {entry["md5"]: entry["relpath"] for entry in entries}


def clear_locks(root: Path) -> None:
    (root / ".dvc/tmp/rwlock").unlink(missing_ok=True)


@contextlib.contextmanager
def _opened(root: Path) -> Iterator[Repo]:
    try:
        with contextlib.chdir(root), Repo(str(root)) as repo:
            yield repo
    except DvcException as error:
        cause = error.__cause__ or error
        if isinstance(cause, StageCmdFailedError):
            raise MeterwatchError(f"DVC {error}, for the reason above.") from None
        raise MeterwatchError(f"DVC stopped in {root}: {cause}") from None
