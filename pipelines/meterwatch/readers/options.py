"""What the user says about a file: on the command line, in a format file or in params.yaml."""

from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from meterwatch.errors import MeterwatchError
from meterwatch.readers.format_file import FileOptions, Format, load_format
from meterwatch.settings import Settings
from meterwatch.settings.reading import Role, SourceOptions

_WORDS = ("outcomes", "directions", "qualities")


class ReadOptions(FileOptions):
    format: Format | None = None
    """A format, or the path of its file. The other options override it."""
    corrections: bool = False
    """Many stamps or bills appear twice because the file has corrections; the last stands."""
    any_scale: bool = False
    """The meters really do read a hundred times more, or less, than before."""
    logged: bool = False
    """The readings are the endpoint's traffic, which loses to any that were ingested."""
    remembered: list[Format] = Field(default_factory=list)
    """The workspace's formats. One applies where a file has its header."""
    usual_columns: dict[Role, str | list[str]] = Field(default_factory=dict)
    """The headers that params.yaml names. Unlike `columns`, a file need not have them."""
    defaulted: list[str] = Field(default_factory=list)
    """The options that came from params.yaml, which a format overrides."""
    lenient: bool = False
    """Doubts do not stop the reader. For batches that were accepted before it had them."""

    @field_validator("format", mode="before")
    @classmethod
    def _from_a_file(cls, given: object) -> object:
        return load_format(Path(given)) if isinstance(given, str | Path) else given

    def with_defaults(self, settings: Settings) -> ReadOptions:
        """These options, with those of params.yaml wherever they are silent."""
        if self.logged:
            return self
        defaults = settings.reading
        taken = {
            key: value
            for key in SourceOptions.model_fields
            if key != "columns" and (value := getattr(defaults, key)) and not getattr(self, key)
        }
        return self.model_copy(
            update={
                **taken,
                **self._added_to(defaults),
                "usual_columns": defaults.columns,
                "defaulted": sorted({*self.defaulted, *taken}),
            }
        )

    def with_format(self, format: Format | None) -> ReadOptions:
        """The options for one sheet: the user's, then its format's, then those of params.yaml."""
        if format is None:
            return self
        stated: dict[str, Any] = {
            key: value
            for key in FileOptions.model_fields
            if (value := getattr(format, key)) and not self.given(key)
        }
        # A column that the user names or ignores leaves the role that the format gave it.
        taken = {*self.ignore, *(name for each in self.columns.values() for name in listed(each))}
        columns = {
            role: names
            for role, each in format.columns.items()
            if (names := [name for name in listed(each) if name not in taken])
        }
        update = self._added_to(format) | {"format": format, "columns": columns | self.columns}
        return self.model_copy(update=stated | update)

    def _added_to(self, weaker: SourceOptions) -> dict[str, Any]:
        words = {key: getattr(weaker, key) | getattr(self, key) for key in _WORDS}
        return words | {"ignore": list(dict.fromkeys([*weaker.ignore, *self.ignore]))}

    def given(self, key: str) -> bool:
        """Whether the option was set for this file, and not for all files in params.yaml."""
        return bool(getattr(self, key)) and key not in self.defaulted

    def doubt(self, error: MeterwatchError) -> None:
        """Stop at something that could change a value and is not understood."""
        if not self.lenient:
            raise error

    def refuse(self, name: str, reason: str, *keys: str) -> None:
        """Stop if any of these options was given for a file that cannot honour it."""
        for key in filter(self.given, keys):
            flag = {"columns": "column", "directions": "direction", "qualities": "quality"}
            option = "--" + flag.get(key, key).replace("_", "-")
            self.doubt(MeterwatchError(f"{name} {reason}, so {option} cannot apply. Leave it out."))


def listed(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names
