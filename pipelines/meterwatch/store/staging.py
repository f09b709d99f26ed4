"""The one way in for a user's files: a private copy, with its hash, for `admit` to take over."""

import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from meterwatch.core.files import file_hash, replacing
from meterwatch.errors import MeterwatchError
from meterwatch.readers.formats.files import files_in
from meterwatch.settings.workspace import Workspace
from meterwatch.store.data_folder import DIGEST, kept_name
from meterwatch.store.folders import scratch_in


@dataclass(frozen=True)
class StagedFile:
    """Only the copy is read, so a file that is still changing cannot differ from what is stored."""

    copy: Path  # alone in its folder
    name: str  # as the user gave it
    digest: str
    is_discovered: bool = False  # found in a directory or by a glob, and not named by the user


@contextmanager
def staging(
    workspace: Workspace, paths: Iterable[Path | str]
) -> Iterator[Future[list[StagedFile]]]:
    """Copy and hash files in the background. Copies that are not admitted go when the block ends.

    The caller holds the workspace's lock.
    """
    files = [(file, file != Path(path)) for path in paths for file in files_in([path])]
    with scratch_in(workspace) as scratch, ThreadPoolExecutor(1) as thread:
        yield thread.submit(
            lambda: [_stage(*file, scratch / str(index)) for index, file in enumerate(files)]
        )


def _stage(path: Path, is_discovered: bool, folder: Path) -> StagedFile:
    copy = folder / kept_name(path.name)
    try:
        with replacing(copy) as partial:
            shutil.copyfile(path, partial)
    except OSError as error:
        raise MeterwatchError(f"Cannot copy {path} into the workspace: {error.strerror}.") from None
    return StagedFile(copy, path.name, file_hash(copy, DIGEST), is_discovered)
