"""Review, promote, reject, roll back and retire. `by` names who decides: by default, git's user."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from meterwatch.core.progress import say
from meterwatch.detectors import catalog
from meterwatch.errors import MeterwatchError
from meterwatch.migrations.champions_tag import import_champions_tag
from meterwatch.operations.accountability import signature
from meterwatch.operations.reviews import Reviewed, review_version, standing_verdict
from meterwatch.registry import champions, log
from meterwatch.registry.aliases import CHALLENGER, CHAMPION, Version
from meterwatch.registry.champions import load_version
from meterwatch.registry.log import Action, Decision
from meterwatch.registry.promotions import carry_out, settle
from meterwatch.registry.versions import Entry, Registry, open_registry
from meterwatch.settings.workspace import Workspace
from meterwatch.state.notifications import Notification, send_notification
from meterwatch.state.reports import format_review_name, get_export_path

_SHOWN = "reviewed_challenger"
"""The challenger that a person has seen, or was first asked to see, since the last decision."""


@dataclass(frozen=True)
class Promoted:
    detector: str
    version: int
    previous: int | None
    verdict: str


@dataclass(frozen=True)
class _Case:
    """One detector's registered model, while a decision is being taken."""

    registry: Registry
    detector: str
    entry: Entry
    log: list[Decision]

    @property
    def champion(self) -> Version | None:
        return self.entry.aliases.get(CHAMPION)

    @property
    def challenger(self) -> Version:
        if CHALLENGER not in self.entry.aliases:
            raise MeterwatchError(
                f"{self.detector} has no challenger. Run `meterwatch train` to make one."
            )
        return self.entry.aliases[CHALLENGER]

    @property
    def shown(self) -> int | None:
        shown = self.entry.tags.get(_SHOWN, "")
        return int(shown) if shown.isdigit() else None

    def seen_challenger(self) -> Version:
        if self.shown not in (None, self.challenger.number):
            raise MeterwatchError(
                f"The challenger has changed since it was reviewed: version {self.shown} then, "
                f"{self.challenger.number} now. Run `meterwatch review {self.detector}` first."
            )
        return self.challenger

    def decide(
        self, action: Action, version: Version, signed: dict[str, str], verdict: str | None = None
    ) -> Decision:
        replaced = None if action == "rejected" else self.champion
        facts = {"detector": self.detector, "action": action, "version": version}
        decision = Decision.model_validate(
            facts | signed | {"verdict": verdict, "replaced": replaced}
        )
        carry_out(self.registry, decision)
        self.registry.tag_detector(self.detector, _SHOWN, "none")
        return decision


def review(workspace: Workspace, detector: str) -> Reviewed:
    """Review the challenger. With `review.auto_promote`, a passed gate promotes it."""
    with _deciding(workspace, detector, "review") as case:
        done = review_version(case.registry, detector, case.challenger, case.champion)
        case.registry.tag_detector(detector, _SHOWN, str(done.version))
        return _promoted_if_allowed(case, done)


def review_after_training(workspace: Workspace, detector: str, asked: bool) -> Reviewed | None:
    """Review a challenger whose verdict is missing or out of date, and announce that it waits.

    `asked` says whether a person started the training, and so knows of the challenger.
    """
    with _deciding(workspace, detector, "train") as case:
        version, champion = case.challenger, case.champion
    # Outside the lock: a rollback must not wait for the review of a nightly training.
    with open_registry(workspace) as registry:
        if standing_verdict(registry, detector, version, champion):
            return None
        done = review_version(registry, detector, version, champion)
    with _deciding(workspace, detector, "train") as case:
        unchanged = (case.entry.aliases.get(CHALLENGER), case.champion) == (version, champion)
        if unchanged and not log.turned_down(case.log, version):
            done = _promoted_if_allowed(case, done)
        if not (done.promoted or asked or case.shown):
            case.registry.tag_detector(detector, _SHOWN, str(done.version))
    if not done.promoted:
        verdict = f"The gate's verdict: {done.review.verdict}."
        text = f"{detector} version {done.version} waits for a decision. {verdict}"
        send_notification(workspace, Notification("review_waiting", text, str(done.page)))
    return done


def promote(
    workspace: Workspace,
    detector: str,
    version: int | None,
    reason: str,
    force: bool = False,
    by: str | None = None,
) -> Promoted:
    """Make a version the champion, reviewing it first unless its review still holds."""
    signed = signature(workspace, reason, by)
    with _deciding(workspace, detector, "promote") as case:
        if version is None:
            chosen = case.challenger if force else case.seen_challenger()
        else:
            chosen = case.registry.version(detector, version)
        load_version(workspace, detector, chosen)
        return _as_promoted(case.decide("promoted", chosen, signed, _gate(case, chosen, force)))


def reject(
    workspace: Workspace,
    detector: str,
    reason: str,
    version: int | None = None,
    by: str | None = None,
) -> Decision:
    """Turn the challenger down. If a `version` is given, it must be the challenger."""
    signed = signature(workspace, reason, by)
    with _deciding(workspace, detector, "reject") as case:
        challenger = case.seen_challenger() if version is None else case.challenger
        if version not in (None, challenger.number):
            raise MeterwatchError(
                f"The {detector} challenger is version {challenger.number}, not {version}."
            )
        return case.decide("rejected", challenger, signed)


def rollback(workspace: Workspace, detector: str, reason: str, by: str | None = None) -> Promoted:
    """Restore the latest earlier champion that the registry still has."""
    signed = signature(workspace, reason, by)
    with _deciding(workspace, detector, "rollback") as case:
        existing = case.registry.versions(detector)
        for version in reversed(log.champions_so_far(case.log)):
            if version not in existing:
                say(f"Passing over version {version.number}, which was deleted in MLflow.")
            elif version != case.champion:
                load_version(workspace, detector, version)
                return _as_promoted(case.decide("restored", version, signed, "rollback"))
    raise MeterwatchError(
        f"{detector} has no earlier champion to go back to. "
        f"To score without this detector, run `meterwatch retire {detector}`."
    )


def retire(workspace: Workspace, detector: str, reason: str, by: str | None = None) -> Decision:
    """Take the champion out of service, and leave the detector without one."""
    signed = signature(workspace, reason, by)
    with _deciding(workspace, detector, "retire") as case:
        if case.champion is None:
            raise MeterwatchError(f"{detector} has no champion to retire.")
        return case.decide("retired", case.champion, signed)


def history(workspace: Workspace, detector: str | None = None) -> list[Decision]:
    """The log of decisions, oldest first, with any change in MLflow's pages up to now."""
    record_outside_moves(workspace)
    return log.read(workspace, detector and catalog.check_detector(detector))


def record_outside_moves(workspace: Workspace) -> None:
    """Log any champion that was set or removed in MLflow's pages."""
    with workspace.lock("a look at the registry", "registry"), open_registry(workspace) as registry:
        for detector in catalog.DETECTORS:
            _reconcile_log(registry, detector)


@contextmanager
def _deciding(workspace: Workspace, detector: str, verb: str) -> Iterator[_Case]:
    # Not the workspace's own lock: an urgent rollback must not wait for a training run.
    with workspace.lock(f"`meterwatch {verb}`", "registry"), open_registry(workspace) as registry:
        entry = _reconcile_log(registry, detector)
        yield _Case(registry, detector, entry, log.read(workspace, detector))
    champions.named(workspace)  # while MLflow is loaded, so that the next `score` needn't load it


def _reconcile_log(registry: Registry, detector: str) -> Entry:
    """Bring the log of `detector` into agreement with `registry`, and return its entry there."""
    import_champions_tag(registry, detector)
    return settle(registry, detector)


def _gate(case: _Case, version: Version, force: bool) -> str:
    """The verdict to promote this version under. Raises if it may not be promoted."""
    registry, detector = case.registry, case.detector
    if version == case.champion:
        if [each for each in case.log if each.makes_champion][-1].action == "alias_moved":
            return "ungated"  # someone now puts a name and a reason to that move
        raise MeterwatchError(f"{detector} version {version.number} is the champion already.")
    verdict = standing_verdict(registry, detector, version, case.champion)
    if force:
        return f"{verdict or 'unreviewed'} (forced)"
    verdict = verdict or review_version(registry, detector, version, case.champion).review.verdict
    if verdict == "failed":
        name = format_review_name(detector, version.number)
        page = get_export_path(registry.workspace, "reviews", name)
        raise MeterwatchError(
            f"{detector} version {version.number} failed the gate: see {page}. "
            "To promote it anyway, add --force."
        )
    return verdict


def _promoted_if_allowed(case: _Case, done: Reviewed) -> Reviewed:
    if done.review.verdict != "passed" or not case.registry.workspace.settings.review.auto_promote:
        return done
    case.decide(
        "promoted", case.challenger, {"by": "automation", "reason": "gate passed"}, "passed"
    )
    return replace(done, promoted=True)


def _as_promoted(decision: Decision) -> Promoted:
    replaced = decision.replaced if decision.replaced != decision.version else None
    previous = replaced.number if replaced else None
    return Promoted(decision.detector, decision.version.number, previous, str(decision.verdict))
