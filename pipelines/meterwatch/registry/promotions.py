"""Carrying out a decision in the registry, and keeping the log in step with the aliases.

The registry has no transactions. So a decision is first noted as intended, then carried out, then
logged, and `settle` logs any change that it finds: ours, or one made in MLflow's pages.
Call both under the registry's lock.
"""

import datetime as dt

from meterwatch.registry import log
from meterwatch.registry.aliases import CHALLENGER, CHAMPION, Version
from meterwatch.registry.log import Decision
from meterwatch.registry.versions import Entry, Registry
from meterwatch.state.notifications import Notification, send_notification


def carry_out(registry: Registry, decision: Decision) -> None:
    log.record_intent(registry.workspace, decision)
    number = decision.version.number if decision.makes_champion else None
    registry.set_alias(decision.detector, _alias_of(decision), number)
    _record(registry, decision)


def settle(registry: Registry, detector: str) -> Entry:
    entry, workspace = registry.entry(detector), registry.workspace
    actual = entry.aliases.get(CHAMPION)
    if actual and not log.read(workspace, detector):  # a clone of the workspace has no log
        log.append(workspace, *build_decisions_from_tags(registry, detector, [actual.number]))
    if intended := log.read_intent(workspace, detector):
        if (entry.aliases.get(_alias_of(intended)) == intended.version) == intended.makes_champion:
            _record(registry, intended)
        log.resolve_intents(workspace, detector)
    logged = log.champion(log.read(workspace, detector))
    if logged != actual and (version := actual or logged):
        what = "was made champion" if actual else "stopped being champion"
        outside = Decision(
            detector=detector,
            action="alias_moved" if actual else "alias_removed",
            version=version,
            by="unknown",
            reason=f"it {what} in MLflow",
            verdict="ungated" if actual else None,
            replaced=logged,
        )
        text = f"{detector} version {version.number} {what} in MLflow, without a review."
        send_notification(workspace, Notification("ungated_promotion", text))
        _record(registry, outside)
    return registry.entry(detector)


def _record(registry: Registry, decision: Decision) -> None:
    """The log is the record. Tags show the latest decision of each kind in MLflow's pages."""
    detector, existing = decision.detector, registry.versions(decision.detector)
    if decision not in log.read(registry.workspace, detector):
        log.append(registry.workspace, decision)
    facts = decision.model_dump(mode="json", include={"by", "at", "reason", "verdict"})
    tagged: list[tuple[str, Version]] = [(decision.action, decision.version)]
    if decision.action == "restored" and decision.replaced:
        tagged.append(("rolled_back", decision.replaced))
    for action, version in tagged:
        if version in existing:
            tags = {f"{action}_{key}": value for key, value in facts.items() if value}
            registry.tag(detector, version.number, tags)
    challenger = registry.entry(detector).aliases.get(CHALLENGER)
    if decision.makes_champion and challenger == decision.version:
        registry.set_alias(detector, CHALLENGER, None)
    log.resolve_intents(registry.workspace, detector)


def build_decisions_from_tags(
    registry: Registry, detector: str, numbers: list[int]
) -> list[Decision]:
    """Rebuild the promotions of the versions with these `numbers`, in order, from MLflow tags."""
    existing = {version.number: version for version in registry.versions(detector)}
    decisions: list[Decision] = []
    for version in filter(None, map(existing.get, numbers)):
        tags = registry.tags(detector, version.number)
        if "promoted_at" in tags:
            facts = {key: tags.get(f"promoted_{key}", "unknown") for key in ("by", "reason")}
            decision = Decision(
                at=dt.datetime.fromisoformat(tags["promoted_at"]),
                detector=detector,
                action="promoted",
                version=version,
                verdict=tags.get("promoted_verdict"),
                replaced=log.champion(decisions),
                **facts,
            )
            decisions.append(decision)
    return decisions


def _alias_of(decision: Decision) -> str:
    return CHALLENGER if decision.action == "rejected" else CHAMPION
