"""What each command says when it has finished, ending with what to run next."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from meterwatch.detectors import catalog

if TYPE_CHECKING:
    from meterwatch.ml.metrics import Estimate
    from meterwatch.operations.backtest import Backtest
    from meterwatch.operations.decisions import Promoted
    from meterwatch.operations.listing import Listing
    from meterwatch.operations.reviews import Reviewed
    from meterwatch.pages.meter import MeterReport
    from meterwatch.registry.register import Training
    from meterwatch_flows.flows.monitor import Monitored

SHOWN_EVENTS = 20
_SOURCES = {"injected": "injected attacks", "inspected": "inspections"}


def trainings(done: list[Training]) -> str:
    waiting = [each.detector for each in done if each.is_challenger]
    ending = f"meterwatch review {waiting[0]}" if waiting else "meterwatch score --out leads.csv"
    return "\n\n".join([*map(_training, done), f"Next: {ending}"])


def _training(training: Training) -> str:
    name, contenders = training.detector, training.report.contenders
    if not contenders:
        return f"{name}: not trained. {training.report.obstacle}"
    best, role = contenders[0], "is the champion" if training.is_champion else "is the challenger"
    role = "was rejected" if training.is_rejected else role
    gate = f" Gate: {training.verdict}." if training.verdict else ""
    change = "" if training.is_new else "nothing has changed; "
    source = _SOURCES[best.source]
    if best.source == "injected" and catalog.detector_class(name).prefers_inspections:
        source += ", as there are too few inspections"
    rows = [
        [
            each.model,
            f"{each.validation_pr_auc:.3f}",
            *(_estimate(each.test.get(figure)) for figure in ("recall", "pr_auc", "roc_auc")),
        ]
        for each in contenders
    ]
    header = ["model", "validation PR-AUC", "test recall at 1%", "test PR-AUC", "test ROC-AUC"]
    if best.source == "injected":
        header[0] = "on injected attacks"
    return (
        f"{name}: {change}version {training.version} ({best.model}) {role}.{gate}\n"
        f"It learned from {source}; {best.meters['test']:,} of {best.meters['all']:,} meters "
        f"were kept for the test.\n{_table([header, *rows])}"
    )


def review(done: Reviewed) -> str:
    rival = f"against champion {done.champion}" if done.champion else "with no champion yet"
    checks = _table([[each.outcome, each.sentence] for each in done.review.checks])
    if done.promoted:
        ending = "It is now the champion, as review.auto_promote is set."
    elif done.review.verdict == "failed":
        ending = "Next: look at the page, mend the cause, and run meterwatch train"
    else:
        ending = f'Next: meterwatch promote {done.detector} --reason "..."'
    heading = f"{done.detector} version {done.version}, {rival}: {done.review.verdict}"
    return f"{heading}\n{checks}\nPage: {done.page}\n{ending}"


def promotion(done: Promoted) -> str:
    replaced = f", in place of version {done.previous}" if done.previous else ""
    gate = "" if done.verdict == "rollback" else f" Gate: {done.verdict}."
    return (
        f"{done.detector} version {done.version} is the champion{replaced}.{gate}\n"
        "Next: meterwatch score --out leads.csv, or meterwatch serve"
    )


def listing(done: Listing, out: Path) -> str:
    counts = ", ".join(f"{count:,} {status}" for status, count in done.counts.items())
    lines = [f"Scored {sum(done.counts.values()):,} meters: {counts}."]
    if done.unexplained.height:
        feeders = ", ".join(done.unexplained["feeder_id"].head(10))
        lines.append(
            f"Feeders with a loss that no meter explains: {done.unexplained.height:,} ({feeders})"
        )
    for cause in done.common_causes.head(10).to_dicts():
        lines.append(
            "Common cause, {first} to {last}: {meters:,} meters of the {group} {cause}.".format(
                **cause
            )
        )
    if cost := done.settings.leads.visit_cost:
        worth = done.leads.filter("worth_visit")["expected_value"]
        lines.append(
            f"At {cost:,.0f} a visit, {len(worth):,} of the leads listed are worth one, and should "
            f"recover {worth.sum():,.0f}."
        )
    if done.left_out:
        lines.append(f"--top left out {done.left_out:,} leads.")
    lines.append(
        f"Wrote {done.leads.height:,} rows to {out}. A lead is a reason to inspect, not proof."
    )
    lines.append("Next, once crews report: meterwatch ingest FILE --table inspections")
    return "\n".join(lines)


def backtest(done: Backtest, out: Path) -> str:
    leads = done.episodes.filter(status="lead").height
    return "\n".join(
        [
            f"Replayed {done.meters:,} meters: {leads:,} leads and "
            f"{done.episodes.height - leads:,} meter checks. Wrote them to {out}.",
            *_yields(done),
            *done.caveats,
        ]
    )


def _yields(done: Backtest) -> list[str]:
    if not any(each.visits for each in done.yields):
        return []
    rows = [
        [each.name, f"{each.listed:,}", f"{each.visits:,}"]
        + [_estimate(figure, ",.0f") for figure in (each.hits, each.kwh, each.money)]
        for each in done.yields
    ]
    lines = [
        _table([["list", "listed", "visited", "thefts per 100 visits", "kWh", "money"], *rows]),
        "Meters that were not inspected have no label, and count neither way.",
    ]
    if done.theft_rate:
        lines.append(f"Thefts per 100 meters of the fleet: {_estimate(done.theft_rate, '.1f')}.")
    return lines


def meter(report: MeterReport, page: Path | None) -> str:
    verdict = report.verdict
    lines = [f"{verdict.meter_id}: {verdict.status}, on readings up to {verdict.scored_through}"]
    lines += [f"  {reason}" for reason in verdict.reasons]
    sources = [
        [name, each.status, "-" if each.probability is None else f"{each.probability:.1%}"]
        for name, each in report.by_source.items()
    ]
    lines.append(_table([["source", "verdict", "probability"], *sources]))
    happened = report.timeline()
    lines += [f"  {date or 'undated'!s:<10}  {what}" for date, what in happened[-SHOWN_EVENTS:]]
    if len(happened) > SHOWN_EVENTS:
        lines.append(f"  and {len(happened) - SHOWN_EVENTS:,} earlier, which the page lists")
    lines.append(
        f"Page: {page}" if page else "For its history beside its peers, add --out PAGE.html"
    )
    # Ids and event codes are the user's text, and must not steer the terminal.
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in "\n".join(lines))


def monitoring(done: Monitored) -> str:
    lines = [f"Verdict: {done.check.verdict}", *(f"  {each}" for each in done.check.reasons)]
    lines.append(f"Page: {done.check.page}")
    if done.held_back:
        lines.append(f"Not retrained: {done.held_back}")
    lines += [f"\nRetrained. {review(each)}" for each in done.reviews]
    return "\n".join(lines)


def status(found: dict[str, Any]) -> str:
    through = f", through {found['last_reading']:%Y-%m-%d}" if found["last_reading"] else ""
    rows = [
        [name, *(str(version or "-") for version in aliases.values())]
        for name, aliases in found["detectors"].items()
    ]
    return (
        f"{found['meters']:,} meters in {found['batches']:,} batches{through}; "
        f"{found['open_leads']:,} open leads.\n"
        + _table([["detector", "champion", "challenger"], *rows])
    )


def _estimate(figure: Estimate | None, spec: str = ".2f") -> str:
    return "-" if figure is None else "{:{s}} ({:{s}}–{:{s}})".format(*figure, s=spec)


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        f"  {'  '.join(map(str.ljust, row, widths, strict=True))}".rstrip() for row in rows
    )
