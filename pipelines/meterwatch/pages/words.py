"""Plain words for the names that files and the API use."""

ATTACKS = {
    "scale": "Reports a fixed share of its use",
    "subtract": "Takes a fixed amount off each reading",
    "clip": "Cuts off its peaks",
    "random_scale": "Reports a varying share of its use",
    "random_mean": "Sends made-up readings",
    "outage": "Reads zero for hours at a time",
    "part_time": "Under-reports at some times",
    "unknown": "No known pattern",
}
STATUSES = {
    "lead": "lead",
    "watch": "on watch",
    "check_meter": "for the meter team",
    "insufficient_data": "too little data",
}
SOURCES = {
    "interval": "hourly or finer readings",
    "history": "daily totals and bills",
    "indicator": "line loss and alarms",
    "balance": "its feeder's loss",
}


def words(name: str) -> str:
    return name.replace("_", " ")


def attack(name: str | None) -> str:
    """A model that learned from inspections gives the utility's own names, which stay."""
    return ATTACKS.get(name or "unknown") or words(str(name))


def status(name: str) -> str:
    return STATUSES.get(name, name)


def person(name: str) -> str:
    """Git's names come with an address."""
    return name.partition(" <")[0]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('ch') else 's'}"
