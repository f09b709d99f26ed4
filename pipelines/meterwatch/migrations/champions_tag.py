"""Format 1 had no decision log. It listed a detector's champions in an MLflow tag."""

import json

from meterwatch.registry import log
from meterwatch.registry.promotions import build_decisions_from_tags
from meterwatch.registry.versions import Registry


def import_champions_tag(registry: Registry, detector: str) -> None:
    """Start the empty log of `detector` from the tag. The caller holds the registry's lock.

    This runs whenever the registry is opened for a decision, and not in the upgrade, because a
    shared registry may be unreachable or not configured then.
    """
    if not log.read(registry.workspace, detector):
        numbers = json.loads(registry.entry(detector).tags.get("champions", "[]"))
        log.append(registry.workspace, *build_decisions_from_tags(registry, detector, numbers))
