"""The page in headless Chromium, and its server."""

import json
import sqlite3
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from rig.stores import START_MS, fill, readings, record
from seatrue import SeatrueError
from seatrue.fleet import Store, StoreWriter
from seatrue.page import FleetPage, views
from seatrue_shared.wire import events

MARKUP = '<img src=x onerror="document.title=1">'
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "fleet.db"
    calibration = record("ctd-calibration", 9, {"standard": "span", "gain": 1.002})
    alarm = events.alarm(START_MS, 0, "port", "The GPS is absent")
    fill(path, "tow", [*readings(2000, gps=True), calibration, alarm])
    marked = [record(name, 0, {MARKUP: "1", "text": MARKUP}) for name in (MARKUP, "calibration")]
    fill(
        path,
        "marked",
        [*marked, events.alarm(START_MS, 0, MARKUP, MARKUP)],
        {MARKUP: {MARKUP: MARKUP}},
    )
    with StoreWriter(path) as writer:
        writer.health("tow", {"online": True, "backlog": 1234})
        writer.health("renamed", {"instruments": {MARKUP: {"problem": MARKUP}}})
        writer.commit()
    with closing(sqlite3.connect(path)) as db, db:  # the collector itself refuses such a name
        db.execute("UPDATE nodes SET name = ? WHERE name = 'renamed'", (MARKUP,))
    with FleetPage(path) as page:
        yield page


@pytest.fixture(scope="module")
def browser(program):
    binary = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=binary, args=["--disable-gpu"])


@pytest.fixture
def tab(browser):
    """A tab in which no script fails, and which asks nothing of another server."""
    page, errors, asked = browser.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: asked.append(request.url))
    yield page
    page.close()
    assert not errors
    assert all(url.startswith("http://127.0.0.1:") for url in asked)


def test_a_node_in_full_at_both_widths_and_zoomed(served, tab):
    tab.goto(served.url)
    card = tab.get_by_role("link").filter(has_text="tow")
    expect(card).to_contain_text("online")
    expect(card).to_contain_text("Backlog1,234")
    card.click()
    first = tab.locator("figure").first
    expect(first).to_contain_text("oxygen_corrected over oxygen")
    for part in ("raw", "band", "value", "suspect"):
        assert first.locator(f"path.{part}").get_attribute("d").startswith("M")
    assert first.locator("path.bad").get_attribute("d").count("M") == 4  # though rows are thinned
    for text in ("The GPS is absent", "span", "1.002", "179.98", "0123456789abcdef"):
        expect(tab.locator("main")).to_contain_text(text)

    tab.get_by_role("button", name="10 min").click()
    expect(tab.locator("#series")).to_contain_text("601 of 2,000 records")
    box = first.locator("svg").bounding_box()
    tab.mouse.move(box["x"] + 300, box["y"] + 50)
    tab.mouse.down()
    tab.mouse.move(box["x"] + 500, box["y"] + 50)
    tab.mouse.up()
    expect(tab.locator("#series h3").first).to_contain_text("drawn, 2024-05-01 00:25")

    tab.set_viewport_size({"width": 360, "height": 700})
    expect(first.locator("svg[viewBox^='0 0 30']")).to_be_visible()
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_raw_signal_in_other_units_gets_an_axis_of_its_own(tmp_path):
    values = {"temp": "9", "mz32": "7e-11", "mz32_corrected": 210.0}
    with Store(fill(tmp_path / "s.db", "tow", [record("ms", 0, values)])) as store:
        charts = views.node(store, "tow")["instruments"][0]["charts"]
    shown = [(chart["name"], "raw" in chart) for chart in charts]
    assert shown == [("mz32_corrected", False), ("mz32", False), ("temp", False)]


def test_a_sampled_series_breaks_only_where_the_record_does(tmp_path, monkeypatch):
    monkeypatch.setattr("seatrue.fleet.store._OVERVIEW_RECORDS", 3000)
    records = (record("ctd", i + 5000 * (i > 9000), {"x": "1"}) for i in range(15_000))
    with Store(fill(tmp_path / "s.db", "tow", records, size=100)) as store:
        view = views.node(store, "tow")["instruments"][0]
    assert (np.diff(view["times"]) > view["longest"]).sum() == 1


def test_the_newest_calibrations_are_listed_with_none_skipped(tmp_path):
    records = (record("ctd-calibration", i, {"n": i}) for i in range(3000))
    with Store(fill(tmp_path / "s.db", "tow", records)) as store:
        rows = views.node(store, "tow")["calibrations"][0]["rows"]
    assert rows == [[str(n)] for n in range(2999, 2979, -1)]


def test_markup_stays_text(served, tab):
    tab.goto(f"{served.url}#node=marked")
    for place in (
        "#fleet b",
        "#series h3",
        "figure b",
        "figure small",
        "#health td",
        "#details td",
    ):
        expect(tab.locator(place).filter(has_text=MARKUP).first).to_be_visible()
    tab.get_by_role("link").first.click()
    expect(tab.locator("#name")).to_have_text(MARKUP)
    assert tab.locator("img").count() == 0


def test_it_follows_a_store_from_before_it_exists_until_the_server_stops(tab, tmp_path):
    with FleetPage(tmp_path / "s.db") as page:
        tab.goto(page.url)
        expect(tab.get_by_role("status")).to_contain_text("There is no store")
        fill(tmp_path / "s.db", "tow", readings(1))
        expect(tab.locator("#series")).to_contain_text("1 of 1 records")
        fill(tmp_path / "s.db", "tow", readings(9, first=1), boot=2)
        expect(tab.locator("#series")).to_contain_text("10 of 10 records")
    expect(tab.get_by_role("status")).to_contain_text("out of date")


@pytest.mark.parametrize(
    ("method", "path", "host", "status"),
    [
        ("GET", "/fleet.json", "localhost", 200),
        ("GET", "/fleet.json", "example.org", 403),
        ("POST", "/fleet.json", "localhost", 501),
        ("GET", "/views.py", "localhost", 404),
        ("GET", "/node.json?name=nobody", "localhost", 400),
        ("GET", "/node.json?name=tow&span=soon", "localhost", 400),
        ("GET", "/node.json?name=tow&start=5&end=1", "localhost", 200),
    ],
)
def test_the_server_only_shows_its_views_to_this_machine(served, method, path, host, status):
    connection = HTTPConnection("127.0.0.1", served.port)
    connection.request(method, path, headers={"Host": host})
    response = connection.getresponse()
    assert response.status == status
    assert status == 501 or ("error" in json.load(response)) == (status != 200)
    connection.close()


def test_the_command_refuses_a_taken_port_and_a_file_that_is_no_store(cli, served, tmp_path):
    with pytest.raises(SeatrueError, match="another --port"):
        cli("page", served.store, "--port", served.port)
    (tmp_path / "a.csv").write_text("time,x\n" * 100)
    with pytest.raises(SeatrueError, match=r"a\.csv"):
        cli("page", tmp_path / "a.csv")
