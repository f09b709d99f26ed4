"""The meters that are never accused."""

from meterwatch.data.tables import Tables
from meterwatch.detectors.events import plain_name
from meterwatch.settings import Settings


def exempt_meters(tables: Tables, settings: Settings) -> set[str]:
    exempt = set(map(plain_name, settings.exempt_categories))
    categories = tables.meters["category"].to_list()
    spellings = {each for each in set(categories) if each and plain_name(each) in exempt}
    if not spellings:
        return set()
    meters = zip(tables.meters["meter_id"].to_list(), categories, strict=True)
    return {meter_id for meter_id, category in meters if category in spellings}
