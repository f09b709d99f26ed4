"""Which column of a sheet plays which role."""

import re
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace

from meterwatch.errors import MeterwatchError
from meterwatch.readers.cells.headers import BY_UNIT_ALONE, Header, understand
from meterwatch.readers.cells.words import squashed, word
from meterwatch.readers.formats.sheet import Sheet
from meterwatch.readers.options import ReadOptions, listed
from meterwatch.readers.source import Description

CHOSEN = -1  # the tier of a column that the user named
IGNORED = "ignored"  # the role of a column that the user ruled out
SEVERAL = ("channel", "multiplier", "estimated", "notes")  # roles that columns can share


class Roles:
    def __init__(self, sheet: Sheet, options: ReadOptions) -> None:
        self.sheet, self.options = sheet, options
        self.headers = [understand(text) for text in sheet.header]
        self.outcomes_are_read = False
        for name in options.ignore:
            self.assign(self._named(name), IGNORED)
        for role, names in (options.usual_columns | options.columns).items():
            for name in listed(names):
                if role in options.columns:
                    self.position(name)
                self.assign(self._named(name), role)

    def assign(self, columns: Iterable[int], role: str, tier: int = CHOSEN) -> None:
        for at in columns:
            self.headers[at] = replace(self.headers[at], role=role, tier=tier)

    def claim(self, patterns: Mapping[str, str]) -> None:
        """Give roles that only one table has. Spaces part a role's patterns, the best first."""
        for role, each in patterns.items():
            for at, header in enumerate(self.headers):
                name = squashed(re.sub(r"[(\[].*?[)\]]", "", header.text))
                tiers = [i for i, pattern in enumerate(each.split()) if re.fullmatch(pattern, name)]
                if tiers and header.tier != CHOSEN:
                    self.assign([at], role, tiers[0])

    def _named(self, name: str) -> list[int]:
        return [at for at, text in enumerate(self.sheet.header) if word(text) == word(name)]

    def position(self, name: str) -> int:
        if not (found := self._named(name)):
            source = "the format or --column" if self.options.format else "--column"
            raise self.error(f"has no column {name!r}", f"Correct {source}")
        return found[0]

    def without(self, columns: Iterable[int]) -> Roles:
        """For finding roles among the other columns."""
        others = copy(self)
        others.headers = list(self.headers)
        others.assign(columns, IGNORED)
        return others

    def __contains__(self, role: str) -> bool:
        return bool(self.having(role))

    def __getitem__(self, at: int) -> Header:
        return self.headers[at]

    def having(self, role: str | None) -> list[int]:
        return [at for at, header in enumerate(self.headers) if header.role == role and header.text]

    def find(self, role: str) -> int | None:
        """The column that best fits a role. Two that fit equally well are the user's to choose."""
        if not (best := self._best(role)):
            return None
        first, *rivals = best
        if rivals:
            raise MeterwatchError(
                f"{self.sheet.name}: both {self[first].text!r} and {self[rivals[0]].text!r} could "
                f"be {role}. Choose one with --column {role}=HEADER."
            )
        return first

    def _best(self, role: str) -> list[int]:
        best = min((self[at].tier for at in self.having(role)), default=0)
        return [at for at in self.having(role) if self[at].tier == best]

    def all(self, role: str) -> list[int]:
        """The columns for a role, which several share only if the user says so or it is notes."""
        best = self._best(role)
        if role == "notes" or (role in SEVERAL and best and self[best[0]].tier == CHOSEN):
            return best
        return list(self.found(role).values())

    def values(self, role: str) -> list[int]:
        """The columns of use, or of export: the total, or else its tariffs, phases or circuits."""
        best = self._best(role)
        parts = [self[at].part for at in best]
        if best and (
            self[best[0]].tier == CHOSEN or (all(parts) and len(set(parts)) == len(parts))
        ):
            return best
        if len(totals := [at for at in best if not self[at].part]) == 1 and (
            role != "kwh" or self[totals[0]].tier < BY_UNIT_ALONE
        ):
            return totals
        if len(best) > 1:
            raise MeterwatchError(
                f"{self.sheet.name}: both {self[best[0]].text!r} and {self[best[1]].text!r} could "
                f"be {role}. Give --column kwh=HEADER for each column of energy from the grid "
                "that adds to the use, and --column export_kwh=HEADER for energy fed into it."
            )
        return best

    def found(self, *roles: str) -> dict[str, int]:
        return {role: at for role in roles if (at := self.find(role)) is not None}

    def need(self, role: str) -> int:
        at = self.find(role)
        if at is None:
            raise self.error(f"has no column for {role}", f"Name it with --column {role}=HEADER")
        return at

    def stamp(self) -> dict[str, int]:
        """The column of stamps as `timestamp`, and any that adds the time of day as `time`."""
        whole, date, time = (self.find(role) for role in ("timestamp", "date", "time"))
        if whole is not None and (self[whole].tier <= 0 or date is None):
            return {"timestamp": whole}
        clock = next((at for at in (whole, time, self.find("end")) if at is not None), None)
        if date is not None and clock is not None:
            return {"timestamp": date, "time": clock}
        only = date if clock is None else clock
        return {} if only is None else {"timestamp": only}

    def describe(
        self,
        table: str,
        layout: str,
        used: Mapping[str, int | list[int]],
        others: Iterable[int] = (),
    ) -> Description:
        columns = {role: [at] if isinstance(at, int) else at for role, at in used.items()}
        names = {role: [self[at].text for at in each] for role, each in columns.items()}
        read = {*others, *(at for each in columns.values() for at in each)}
        return Description(
            self.sheet.name,
            table,
            layout,
            {role: each if len(each) > 1 else each[0] for role, each in names.items()},
            [each.text for at, each in enumerate(self.headers) if each.text and at not in read],
            format=self.options.format.name if self.options.format else None,
        )

    def error(self, fault: str, fix: str) -> MeterwatchError:
        """Cells that may be readings, in a file without a header, are not repeated."""
        names = [repr(text[:40]) for text in self.sheet.header if any(map(str.isalpha, text))]
        listed = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
        seen = f"Its header has {listed}" if names else "It needs a header row with column names"
        return MeterwatchError(f"{self.sheet.name} {fault}. {seen}. {fix}.")
