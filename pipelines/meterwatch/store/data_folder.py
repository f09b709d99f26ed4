"""What is in data/: a folder for each ingested file, and any files that were put there by hand."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from meterwatch.core.files import file_hash, hash_of, read_json, write_json, write_text
from meterwatch.errors import MeterwatchError
from meterwatch.readers.formats.files import File, data_files
from meterwatch.readers.options import ReadOptions
from meterwatch.settings import Settings
from meterwatch.settings.workspace import Workspace
from meterwatch.store.folders import scratch_in
from meterwatch.store.manifest import BATCH_ID, number_of

READER_VERSION = 3
"""Raise this when the same file would be stored differently: every batch is then read again."""
RECORD = "batch.json"
DIGEST = "md5"
"""As DVC's hashes are, which spares DVC from reading each new file for its own."""


class Record(BaseModel):
    """A batch is re-read with the options it was ingested with, not the current settings."""

    file: str
    options: ReadOptions
    remainder: str | None = None
    original: str | None = None
    """Once meters are erased from it: the digest of what is kept, and the identity of what was."""
    repeat: int = 0
    """The batch's number, if an identical batch preceded it. It keeps their store keys apart."""

    def text(self) -> str:
        return self.model_dump_json(indent=1, exclude_defaults=True) + "\n"

    @property
    def kept_as(self) -> str:
        return remainder_name(self.remainder) if self.remainder else kept_name(self.file)


@dataclass(frozen=True)
class Batch:
    id: str
    file: File
    digest: str
    options: ReadOptions
    original: str | None = None  # if its file is a remainder: the identity of the file that was
    repeat: int = 0  # as in `Record`

    def key(self, settings: Settings) -> str:
        """Names everything that decides what reading this batch gives."""
        options = self.options.model_dump(exclude_defaults=True)
        limits = settings.timezone, settings.reading.max_kw
        repeat = [self.repeat] if self.repeat else []
        return hash_of(READER_VERSION, self.digest, self.file.name, options, limits, *repeat)

    def identity(self, named_by_file: bool) -> str:
        """A copy under another name is the same file, unless the name is its meter's id. It makes
        no difference where an option or a format came from."""
        used = [self.options.format] if self.options.format else self.options.remembered
        update = {"table": None, "format": None, "remembered": used, "defaulted": []}
        options = self.options.model_copy(update=update).model_dump(exclude_defaults=True)
        return hash_of(self.digest, options, named_by_file and self.file.stem)


def batches_in(workspace: Workspace) -> list[Batch]:
    """Oldest first. Files put there by hand come before all that were ingested."""
    digests = Digests(workspace)
    folders = batch_folders(workspace)
    defaults = ReadOptions().with_defaults(workspace.settings)
    batches = [
        Batch(name, File(path, name), digests.of(path), defaults)
        for name, path in loose_files(workspace).items()
    ]
    for folder in folders:
        try:
            record = Record.model_validate_json((folder / RECORD).read_bytes())
            file = File(folder / record.kept_as, record.file)
            digest = digests.of(file.path)
            batches.append(
                Batch(folder.name, file, digest, record.options, record.original, record.repeat)
            )
        except FileNotFoundError, ValidationError:
            raise MeterwatchError(
                f"Batch {folder.name} in data/ is incomplete. Restore it with `dvc checkout`, or "
                f"run `meterwatch withdraw {folder.name}`."
            ) from None
    digests.save()
    return batches


def batch_folders(workspace: Workspace) -> list[Path]:
    folders = (path for path in workspace.data.glob("*") if BATCH_ID.fullmatch(path.name))
    return sorted(folders, key=lambda folder: (number_of(folder.name), folder.name))


def loose_files(workspace: Workspace) -> dict[str, Path]:
    others = data_files(workspace.data) if workspace.data.is_dir() else []
    names = {path.relative_to(workspace.data).as_posix(): path for path in others}
    return {
        name: path for name, path in names.items() if not BATCH_ID.fullmatch(name.split("/")[0])
    }


def adopt_loose_files(workspace: Workspace) -> None:
    """Make each a batch of number 0, last first, so that their order holds if this is killed."""
    loose = [batch for batch in batches_in(workspace) if not BATCH_ID.fullmatch(batch.id)]
    for place, batch in reversed(list(enumerate(loose))):
        record = Record(file=batch.file.path.name, options=batch.options)
        folder = workspace.data / f"0000-{place:05x}{batch.digest[:3]}"
        if not folder.exists():
            with scratch_in(workspace) as scratch:
                write_text(scratch / folder.name / RECORD, record.text())
                shutil.copyfile(batch.file.path, scratch / folder.name / record.kept_as)
                (scratch / folder.name).rename(folder)
        batch.file.path.unlink()


def highest_number(workspace: Workspace) -> int:
    """Withdrawn batches count, so that a number never means two batches."""
    path = _highest_path(workspace)
    numbers = [number_of(folder.name) for folder in batch_folders(workspace)]
    return max([read_json(path) if path.exists() else 0, *numbers])


def keep_numbers_taken(workspace: Workspace) -> None:
    write_json(_highest_path(workspace), highest_number(workspace))


def _highest_path(workspace: Workspace) -> Path:
    return workspace.state / "highest_batch.json"


def remainder_name(digest: str) -> str:
    return f"remainder-{digest[:8]}.zip"


def kept_name(name: str) -> str:
    """The user's name for a file, unless we, git or DVC would take it for one of our own."""
    taken = name == RECORD or name.startswith(".") or name.endswith(".dvc")
    return f"file-{name}.data" if taken else name


class Digests:
    """Remembers the hashes of files, so that a daily ingest does not read every earlier one."""

    def __init__(self, workspace: Workspace) -> None:
        self._path = workspace.state / "digests.json"
        self._known: dict[str, str] = read_json(self._path) if self._path.exists() else {}
        self._used: dict[str, str] = {}

    def of(self, path: Path) -> str:
        identity = _identity(path)
        self._used[identity] = self._known.get(identity) or file_hash(path, DIGEST)
        return self._used[identity]

    def remember(self, batches: list[Batch]) -> None:
        write_json(self._path, self._known | {_identity(b.file.path): b.digest for b in batches})

    def save(self) -> None:
        """Keep only the hashes that were asked for."""
        if self._used != self._known:
            write_json(self._path, self._used)


def _identity(path: Path) -> str:
    status = path.stat()
    return hash_of(status.st_ino, status.st_size, status.st_mtime_ns)
