"""The main paths, in Chromium."""

import datetime as dt

import pytest
from selenium.webdriver import ActionChains, Keys

from meterwatch.operations.drift import check
from meterwatch.registry import champions, log
from meterwatch.state.lead_actions import read_actions
from meterwatch_flows import api
from meterwatch_serving.launch import sign_in_link
from tests.console.browser import DESKTOP, PHONE, chromium
from tests.support import eventually
from tests.watch.support import MARKUP

pytestmark = pytest.mark.browser


@pytest.fixture
def browser():
    with chromium() as browser:
        yield browser
        faults = [each["message"] for each in browser.driver.get_log("browser")]
    assert [each for each in faults if "responded with a status of 4" not in each] == []


def sign_in(browser, url, token, path="/console"):
    browser.driver.get(url + path)
    with browser.next_page():
        browser.driver.switch_to.active_element.send_keys(token, Keys.ENTER)


def test_the_link_opens_the_console_and_leaves_no_trace(browser, url, scored_workspace):
    browser.driver.get(sign_in_link(scored_workspace, url))
    assert browser.driver.current_url == f"{url}/console"
    assert browser.driver.execute_script("return document.referrer + document.cookie") == ""
    assert "Open leads" in browser.text
    browser.click("Sign out")
    assert "Your token" in browser.text


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_an_analysts_morning(browser, url, token_of, leads, size):
    browser.resize(size)
    sign_in(browser, url, token_of["analyst"], "/console/leads")
    browser.find(f"[aria-label='Tick {leads[0]}']").click()
    browser.field("For those ticked").send_keys("North crew", Keys.ENTER)  # which chooses nothing
    browser.click("Assign")
    browser.field("Assigned to").send_keys("North")
    browser.click("Show")
    browser.click("Crew's sheet")
    assert [each for each in leads if each in browser.text] == leads[:1]
    assert MARKUP in browser.text

    browser.click("Leads")
    browser.click(leads[1])
    eventually(lambda: "lead, from" in browser.text)  # its nights, which load by themselves
    browser.field("Reason").send_keys("an empty home")
    browser.click("Dismiss")
    assert "dismissed by the analyst" in browser.text

    browser.click("Leads")
    browser.click("Record an outcome")
    browser.field("Meter").send_keys(leads[0][:-1])
    browser.field("Theft").click()
    browser.click("Record")
    assert "The workspace has no meter" in browser.text
    browser.field("Meter").send_keys(Keys.END, leads[0][-1])
    browser.click("Record")
    assert "an inspection found theft" in browser.text
    browser.click("Leads")
    assert [each for each in leads if each in browser.text] == leads[2:]


def test_a_lead_can_be_assigned_by_keyboard_alone(browser, url, token_of, leads, scored_workspace):
    def tab_to(name):
        for _ in range(150):
            ActionChains(browser.driver).send_keys(Keys.TAB).perform()
            if (focus := browser.driver.switch_to.active_element).accessible_name.strip() == name:
                assert focus.value_of_css_property("outline-style") == "solid"
                return focus
        raise AssertionError(f"Tab never reached {name}.")

    sign_in(browser, url, token_of["analyst"])
    with browser.next_page():
        tab_to("Leads").send_keys(Keys.ENTER)
    tab_to(f"Tick {leads[0]}").send_keys(Keys.SPACE)
    tab_to("For those ticked").send_keys("South crew")
    with browser.next_page():
        tab_to("Assign").send_keys(Keys.ENTER)
    assert read_actions(scored_workspace)["meter_id", "text"].rows() == [(leads[0], "South crew")]


def test_a_reviewer_approves_and_rolls_back(browser, url, token_of, scored_workspace, new_version):
    version = new_version(scored_workspace, "for the browser").version
    sign_in(browser, url, token_of["reviewer"])
    browser.click(f"Decide on interval version {version}")
    browser.field("Reason").send_keys("as good, and newer")
    browser.click("Approve")
    assert "being reviewed again" in browser.text
    eventually(lambda: "Roll back to version 1" in browser.text, 300)  # the page renews itself

    browser.find("summary").click()
    browser.field("Reason").send_keys("second thoughts")
    browser.click("Roll back")
    made = [(each.action, each.by) for each in log.read(scored_workspace, "interval")[-2:]]
    assert made == [("promoted", "the reviewer"), ("restored", "the reviewer")]


def test_every_page_fits_a_phone_and_a_sheet_of_paper(
    browser, url, scored_workspace, leads, tmp_path
):
    root, reports = scored_workspace.root, scored_workspace.reports
    api.backtest(root)
    check(scored_workspace, champions.load_champions(scored_workspace), dt.datetime.now(dt.UTC))
    api.score(root).write(tmp_path / "leads.html")
    api.explain(root, leads[0]).write(tmp_path / "meter.html")
    folders = ("reviews", "monitor", "backtests", "data_docs")
    saved = [min(reports.glob(f"{folder}/*.html")) for folder in folders]
    paths = ["leads", "leads?status=watch", "leads?status=check_meter", "leads/sheet", "outcome"]
    paths += ["meters", f"meter?id={leads[0]}", "feeders", "feeder?id=SIM-F0006", "models", "data"]
    paths += [f"reports/{page.parent.name}/{page.stem}" for page in saved[:-1]]
    paths.append("data/files/1")
    pages = [sign_in_link(scored_workspace, url), *(f"{url}/console/{path}" for path in paths)]
    pages += [page.as_uri() for page in (*saved, *tmp_path.glob("*.html"))]

    for page in pages:
        browser.driver.get(page)
        assert "Not found" not in browser.text, page
        for media, size in (("screen", PHONE), ("print", (720, 1000))):
            browser.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media})
            browser.resize(size)
            assert browser.overflow <= 0, (page, media)
        assert "Sign out" not in browser.text  # in print
