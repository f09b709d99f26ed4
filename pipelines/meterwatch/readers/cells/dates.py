"""One date, or one time of day, in the spellings that people use."""

import calendar
import datetime as dt
import re
from functools import lru_cache

from meterwatch.core.clock import day_of
from meterwatch.data.readings import DAY, HOUR

ORDERS = ("day-first", "month-first", "year-first")
FIRST_YEAR, LAST_YEAR = 1971, 2099

_MONTHS = {
    spelling: number
    for number, name in enumerate(
        "january february march april may june july august september october november "  # noqa: SIM905
        "december".split(),
        start=1,
    )
    for spelling in (name, name[:3], name[:4])
}
_FILLERS = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|[年月日]")
_TIME = re.compile(r"(\d{1,2})(?::(\d\d)(?::(\d\d(?:[.,]\d+)?))?)?\s*(?:([ap])\.?m\.?)?")
_OFFSET = re.compile(r"(?:z|utc|gmt)?(?:([+-])(\d{1,2}):?(\d\d)?)?")


@lru_cache(maxsize=100_000)
def parse_date(text: str, order: str, year: int | None = None) -> int | None:
    """Days since 1970. `order` matters only where the spelling leaves it open."""
    text = _FILLERS.sub(" ", text.lower())
    if re.search(r"[^0-9a-z\s,./_-]", text):
        return None
    fields = _fields(re.findall(r"[0-9]+|[a-z]+", text), order, year)
    if fields is None or not (1 <= fields[1] <= 12 and FIRST_YEAR <= fields[0] <= LAST_YEAR):
        return None
    if not 1 <= fields[2] <= calendar.monthrange(*fields[:2])[1]:
        return None
    return day_of(dt.date(*fields))


def _fields(words: list[str], order: str, year: int | None) -> tuple[int, int, int] | None:
    """Year, month and day. A month without a day stands for its first."""
    named = [_MONTHS[word] for word in words if word in _MONTHS]
    numbers = [word for word in words if word.isdigit()]
    if len(named) + len(numbers) != len(words) or len(named) > 1:
        return None
    if len(numbers) == 1 and not named and len(numbers[0]) in (6, 8):
        numbers = [part for part in (numbers[0][:4], numbers[0][4:6], numbers[0][6:]) if part]
    if len(named) + len(numbers) == 2:
        if any(len(number) == 4 for number in numbers):
            month = named or [int(min(numbers, key=len))]
            return int(max(numbers, key=len)), month[0], 1
        numbers, order = [*numbers, str(year or 0)], order.replace("year", "month")
    if len(named) + len(numbers) != 3:
        return None
    if len(numbers[0]) == 4 or (order == "year-first" and len(numbers[-1]) == 2):
        written_year, rest = numbers[0], [*named, *map(int, numbers[1:])]
    else:
        written_year, rest = numbers[-1], [*named, *map(int, numbers[:-1])]
        if not named and order == "year-first":
            return None
        if not named and order == "day-first":
            rest.reverse()
    century = 2000 if len(written_year) == 2 else 0
    return int(written_year) + century, rest[0], rest[1]


@lru_cache(maxsize=100_000)
def parse_time(text: str) -> int | None:
    """Seconds since midnight, up to 24:00."""
    found = _TIME.fullmatch(text.strip().lower())
    if not found or not (found[2] or found[4]):
        return None
    hour, minute = int(found[1]), int(found[2] or 0)
    second = float((found[3] or "0").replace(",", "."))
    if found[4]:
        if hour > 12:
            return None
        hour = hour % 12 + 12 * (found[4] == "p")
    seconds = hour * HOUR + minute * 60 + round(second)
    return seconds if minute < 60 and second < 61 and seconds <= DAY else None


def parse_offset(text: str) -> int | None:
    """Seconds ahead of UTC."""
    found = _OFFSET.fullmatch(text.lower())
    if not found:
        return None
    seconds = int(found[2] or 0) * HOUR + int(found[3] or 0) * 60
    if seconds > 14 * HOUR:
        return None
    return -seconds if found[1] == "-" else seconds
