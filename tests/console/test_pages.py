"""The console over HTTP, as a browser without scripts would use it."""

import datetime as dt
import io
import re

import numpy as np
import polars as pl
import pytest

from meterwatch.errors import MeterwatchError
from meterwatch.operations.directory import Directory
from meterwatch.operations.explain import explain
from meterwatch.pages.monitor import build_drift_report
from meterwatch.pages.reports import save_report
from meterwatch.registry import champions, log
from meterwatch.scoring.scorer import Scorer
from meterwatch.settings.workspace import Workspace
from meterwatch.state.inspections import read_inspections
from meterwatch.state.lead_actions import read_actions
from meterwatch.state.reports import delete_old_reports
from meterwatch.store import Store
from meterwatch_flows import api
from meterwatch_serving.launch import client, running_endpoint
from tests.console.conftest import listed
from tests.support import eventually, take_in
from tests.watch.support import MARKUP, Page

SECTIONS = ["", "/leads", "/leads/sheet", "/outcome", "/meters", "/feeders", "/models", "/data"]


def read(session, path, **query):
    answer = session.get(path, params=query or None, follow_redirects=True)
    assert answer.status_code == 200, answer.text[-600:]
    return Page(answer.text)


def shown(session, **query):
    boxes = read(session, "/leads", **query).find("input")
    return [box["value"] for box in boxes if box.get("name") == "meter_id"]


def test_every_kind_of_link_leads_to_a_page_in_which_users_text_is_text(reviewer, url, leads):
    for act in ("assigned", "dismissed"):
        reviewer.submit("/leads/acts", act=act, status="lead", meter_id=leads[0], text=MARKUP)
    reviewer.submit("/leads/acts", act="assigned", status="lead", meter_id=leads[1], text=MARKUP)
    waiting, seen = ["/console", "/console/leads?state=any"], set()
    while waiting:
        link = waiting.pop()
        if (kind := re.sub(r"(id|page)=.*", "", link)) in seen:
            continue
        seen.add(kind)
        answer = reviewer.get(url + link)
        assert answer.status_code == 200, link
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
        if "export.csv" not in link:
            page = Page(answer.text)
            assert (page.find("img"), len(page.find("script"))) == ([], 1), link
            waiting += [a["href"] for a in page.find("a") if not a["href"].startswith("#")]
    assert {f"/console{path}" for path in SECTIONS} | {"/console/feeder?"} <= seen
    assert MARKUP in read(reviewer, "/meter", id=leads[0]).text


def test_acts_move_leads_between_states_everywhere(analyst, url, leads, scored_workspace):
    def act(name, meter_ids, text=""):
        answer = analyst.submit(
            "/leads/acts", act=name, status="lead", meter_id=meter_ids, text=text
        )
        return answer.status_code

    assert act("assigned", leads[:2], "North crew") == 303
    assert act("dismissed", leads[2], "") == 400
    assert act("dismissed", [leads[2], "no such meter"], "empty") == 400
    assert act("dismissed", leads[2], "empty") == 303

    still_open = [*leads[:2], *leads[3:]]
    assert shown(analyst) == still_open
    assert shown(analyst, assignee="North crew") == shown(analyst, q="north") == leads[:2]
    assert shown(analyst, state="dismissed") == [leads[2]]
    assert shown(analyst, sort="meter_id", page=99) == sorted(still_open)
    assert api.status(scored_workspace.root)["open_leads"] == len(still_open)
    with client(url) as http:
        assert [each["meter_id"] for each in http.get("/v1/leads").json()["leads"]] == still_open
    nightly = api.score(scored_workspace.root).leads
    assert nightly.filter("worth_visit")["meter_id"].to_list() == still_open
    assert nightly["meter_id", "status", "reasons"].row(-1) == (leads[2], "dismissed", "empty")
    assert act("reopened", leads[2]) == 303
    assert shown(analyst) == leads
    assert set(read_actions(scored_workspace)["by"]) == {"the analyst"}
    assert "dismissed by the analyst" in read(analyst, "/meter", id=leads[2]).text


def test_the_export_follows_the_filters_and_runs_no_formula(analyst, leads):
    analyst.submit("/leads/acts", act="assigned", status="lead", meter_id=leads[1], text="=1+1")
    rows = pl.read_csv(io.BytesIO(analyst.get("/leads/export.csv?state=assigned").content))
    assert rows["meter_id", "assignee", "address"].rows() == [(leads[1], "'=1+1", MARKUP)]


def test_an_outcome_closes_its_lead_and_an_unknown_meter_is_questioned(
    analyst, leads, scored_workspace
):
    form = {"outcome": "theft", "date": str(dt.date.today()), "recovered_kwh": "120.5"}
    questioned = analyst.submit("/outcome", meter_id="SIM-00001", **form)
    assert (questioned.status_code, "SIM-000010" in questioned.text) == (409, True)
    assert (
        analyst.submit("/outcome", meter_id=leads[0], **form | {"date": "soon"}).status_code == 400
    )
    assert read_inspections(scored_workspace).is_empty()

    assert analyst.submit("/outcome", meter_id=leads[0], **form).status_code == 303
    assert analyst.submit("/outcome", meter_id="X/1", confirmed="X/1", **form).status_code == 303
    queued = read_inspections(scored_workspace)
    assert queued["meter_id", "recovered_kwh"].rows() == [(leads[0], 120.5), ("X/1", 120.5)]
    assert shown(analyst) == leads[1:]
    assert "reported by the analyst" in read(analyst, "/meter", id="X/1").text
    assert "Leads 1 0 0 100%" in read(analyst, "").text


@pytest.mark.parametrize(
    "change",
    [
        {"csrf": ""},
        {"headers": {"Origin": "http://127.0.0.1:1"}},
        {"headers": {"Origin": "null"}},
        {"headers": {"Sec-Fetch-Site": "same-site"}},
    ],
)
def test_a_form_from_elsewhere_does_nothing(analyst, leads, scored_workspace, change):
    assert analyst.submit("/meter/notes", meter_id=leads[0], text="hi", **change).status_code == 403
    assert read_actions(scored_workspace).is_empty()


def test_signing_out_ends_the_session_on_the_server(analyst):
    cookies = dict(analyst.cookies)
    analyst.submit("/sign-out")
    analyst.cookies.update(cookies)
    assert analyst.get("/leads").status_code == 401


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/meter?id=nobody", 404),
        ("/feeder?id=nowhere", 404),
        ("/leads?state=lost", 400),
        ("/reports/reviews/..%2F..%2Fparams", 404),
        ("/reports/leads/x", 400),
    ],
)
def test_a_bad_address_gets_a_page_that_says_so(analyst, path, status):
    answer = analyst.get(path)
    assert (answer.status_code, 'role="alert"' in answer.text) == (status, True)


def test_a_meters_page_agrees_with_the_list(scored_workspace):
    directory = Directory(Store(scored_workspace.store))
    scorer = Scorer(champions.load_champions(scored_workspace), scored_workspace.settings)
    for row in listed(scored_workspace).unique(["status", "detector"]).to_dicts():
        loaded = directory.around(row["meter_id"]), scorer
        verdict = explain(scored_workspace, row["meter_id"], loaded=loaded, replayed=False).verdict
        assert (verdict.status, verdict.detector) == (row["status"], row["detector"])
        assert verdict.probability == pytest.approx(row["probability"])


def test_a_balance_lead_is_plotted_with_the_slope_that_its_reason_gives(analyst, scored_workspace):
    row = listed(scored_workspace).filter(detector="balance").row(0, named=True)
    found = explain(scored_workspace, row["meter_id"]).feeder_loss
    stated = float(re.search(r"loses ([\d.]+) kWh", row["reasons"])[1])
    moved = found.meter_changes != 0
    slope = np.median(found.loss_changes[moved] / found.meter_changes[moved])
    assert slope == pytest.approx(stated, rel=0.2)
    assert "Rise in the loss" in read(analyst, "/meter", id=row["meter_id"]).text


def test_only_a_reviewer_decides_and_only_on_the_version_shown(
    analyst, reviewer, scored_workspace, new_version
):
    def decide(session, action, version, reason="because", **more):
        fields = {"action": action, "version": version, "reason": reason, **more}
        return session.submit("/models/interval/decision", **fields).status_code

    first = new_version(scored_workspace, "first").version
    assert f"Decide on interval version {first}" in read(analyst, "").text
    assert decide(analyst, "promote", first) == 403
    assert analyst.submit("/jobs", kind="train").status_code == 403
    assert decide(reviewer, "reject", first, " ") == 400
    assert decide(reviewer, "reject", first) == 303
    second = new_version(scored_workspace, "second").version
    assert decide(reviewer, "promote", first, force="true") == 400
    drift = build_drift_report("drift", ["it moved"], {}, dt.datetime.now(dt.UTC))
    save_report(scored_workspace, drift).unlink()  # the console does not read the export
    assert "it moved." in read(analyst, f"/reports/monitor/{drift.name}").text
    assert "the fleet has changed" in read(analyst, "").text
    assert decide(reviewer, "promote", second, force="true") == 303
    assert "the fleet has changed" not in read(analyst, "").text
    delete_old_reports(scored_workspace, "monitor", dt.datetime.now(dt.UTC))
    assert [decide(reviewer, "rollback", second, MARKUP) for _ in range(2)] == [303, 400]

    made = [(each.action, each.by) for each in log.read(scored_workspace, "interval")[-3:]]
    assert made == [(each, "the reviewer") for each in ("rejected", "promoted", "restored")]
    assert champions.aliases(scored_workspace)["interval"] == {"champion": 1}
    assert MARKUP in read(analyst, "/models").text


def test_batches_show_their_findings_and_refusals(analyst, scored_workspace, tmp_path):
    (tmp_path / "nonsense.csv").write_text("a,b\n1,2\n")
    with pytest.raises(MeterwatchError):
        take_in(scored_workspace, [tmp_path / "nonsense.csv"])
    (tmp_path / "visit.csv").write_text("meter_id,outcome\nSIM-000001,no_access\n")
    take_in(scored_workspace, [tmp_path / "visit.csv"])
    eventually(lambda: "visit.csv" in read(analyst, "/data").text)
    text = read(analyst, "/data").text
    assert "nonsense.csv has no column for timestamp" in text
    assert "1 inspections have no date" in text


@pytest.mark.story
def test_a_new_workspace_says_what_to_do_next_and_why_a_job_failed(tmp_path, monkeypatch):
    monkeypatch.delenv("METERWATCH_API_TOKEN")
    workspace = Workspace.open(api.init(tmp_path / "new"))
    with running_endpoint(workspace) as url, client(f"{url}/console", workspace) as owner:
        texts = {path: read(owner, path).text for path in SECTIONS}
        assert all("meterwatch ingest" in texts[path] for path in ("", "/meters", "/data"))
        assert "not been scored yet" in texts["/leads"]
        csrf = next(i["value"] for i in read(owner, "").find("input") if i["name"] == "csrf")
        assert owner.post("/jobs", data={"csrf": csrf, "kind": "train"}).status_code == 303
        eventually(lambda: "The workspace has no data" in read(owner, "/models").text)
