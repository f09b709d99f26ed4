import base64
import datetime as dt
import hashlib
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meterwatch.core import clock
from meterwatch.data.readings import DAY, HOUR, MONTH, Readings
from meterwatch.data.tables import empty
from meterwatch.detectors.balance.detector import UNEXPLAINED
from meterwatch.pages.leads import MAX_PLOTS, expected_use, leads_page
from meterwatch.scoring.ranking import ranked
from meterwatch.scoring.results import RANKED, Result, as_frame
from tests.watch.support import MARKUP, SETTINGS, Page, series

FIRST_DAY = 20_000


def listed(*results):
    return ranked(as_frame(list(results), RANKED), empty("meters"), SETTINGS.leads)


def lead(meter_id="A", day=None, reasons=("use fell",)):
    onset = None if day is None else clock.date_of(FIRST_DAY + day)
    return Result(meter_id, "lead", 0.999, "scale", onset, 10.0, reasons, dt.date(2026, 1, 1))


@pytest.mark.parametrize(
    ("interval", "count", "onset", "plots"),
    [(900, 96 * 60, 40, 2), (DAY, 60, 40, 1), (MONTH, 12, 240, 1)],
)
def test_each_kind_of_meter_gets_a_plot_with_its_onset(interval, count, onset, plots):
    page = Page(leads_page(listed(lead(day=onset)), series(np.ones(count), interval), "UTC"))
    assert len(page.find("svg")) == plots
    assert "alarm rule" in [path["class"] for path in page.find("path")]
    assert "expected, from its earlier use" in page.text
    assert "a reason to inspect, not proof" in page.text
    assert "100%" not in page.text


def test_expected_use_comes_from_before_the_onset_and_knows_weekends():
    days = clock.day_of(dt.date(2026, 1, 5)) + np.arange(28)
    usual = np.tile([10.0] * 5 + [20.0] * 2, 4)
    use = np.where(np.arange(28) < 14, usual, 0)
    np.testing.assert_array_equal(expected_use(days, use, days[14], by_weekday=True), usual)


def test_a_day_half_read_is_a_gap_and_not_a_fall():
    kwh = np.ones((30, 24))
    kwh[20, :12] = np.nan
    page = Page(leads_page(listed(lead()), series(kwh, HOUR), "UTC"))
    reported = next(path["d"] for path in page.find("path") if path["class"] == "main")
    assert reported.count("M") == 2
    assert len(set(re.findall(r" (\d+)", reported))) == 1


def test_ids_and_reasons_stay_text():
    readings = series(np.ones(60), DAY, meter_id=MARKUP)
    feeders = pl.DataFrame([{"feeder_id": f"F{MARKUP}", "unexplained_kwh": 1234.2}], UNEXPLAINED)
    leads = listed(lead(MARKUP, reasons=("</li><script>1</script>",)), lead("007"))
    page = Page(leads_page(leads, readings, "UTC", feeders))
    assert page.is_inert()
    assert {MARKUP, f"F{MARKUP}", "007", "1,234"} <= set(page.pieces)


def digest(source):
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def test_the_policy_admits_the_pages_own_style_and_script_and_nothing_else():
    html = leads_page(listed(lead()), Readings.concatenate([]), "UTC")
    policy = re.search(r'Policy" content="(.*?)"', html)[1].replace("&#39;", "'")
    assert policy.startswith("default-src 'none'")
    for tag in ("style", "script"):
        source = re.search(f"<{tag}>(.*?)</{tag}>", html, re.DOTALL)[1]
        assert f"{tag}-src {digest(source)};" in policy


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_sorts_numbers_as_numbers_and_blanks_last(tmp_path):
    losses = {"A": 1000.0, "B": None, "C": 9.0, "D": 80.0}
    leads = listed(*(replace(lead(name), lost_kwh=kwh) for name, kwh in losses.items()))
    click = 'document.querySelectorAll("th button")[5].click()'
    html = leads_page(leads, Readings.concatenate([]), "UTC")
    html = html.replace("script-src", f"script-src {digest(click)}") + f"<script>{click}</script>"
    (page := tmp_path / "leads.html").write_text(html)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}"]
    shown = subprocess.run([*command, page.as_uri()], capture_output=True, text=True, timeout=120)
    assert re.findall('<b class="id">(.)', shown.stdout) == ["C", "D", "A", "B"]


def test_only_leads_are_listed_and_plots_are_capped():
    ids = [f"M{number}" for number in range(MAX_PLOTS + 5)]
    readings = Readings.concatenate([series(np.ones(9), DAY, meter_id=each) for each in ids])
    page = Page(leads_page(listed(*map(lead, ids), Result("Z", "clear", 0.0)), readings, "UTC"))
    assert len(page.find("tbody")) == len(ids)
    assert len(page.find("svg")) == MAX_PLOTS + 1  # with the logo
    assert "1 clear" in page.text


def test_an_empty_list_says_so():
    assert "No leads" in Page(leads_page(listed(), Readings.concatenate([]), "UTC")).text


@given(
    st.lists(st.sampled_from([np.nan, 0, 1e-6, 3, 1e7]), max_size=60),
    st.sampled_from([0, HOUR, DAY, 7 * DAY, MONTH]),
    st.none() | st.integers(-500, 500),
)
def test_any_readings_can_be_drawn(kwh, interval, onset):
    html = leads_page(listed(lead(day=onset)), series(kwh, interval), "Europe/London")
    assert all(re.fullmatch(r"[MLHVh\d ]*", path["d"]) for path in Page(html).find("path"))
