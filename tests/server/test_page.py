"""The analysts' page, in real browsers. The tests share two services, and each has tokens of its own."""

import io
import itertools
import re
import ssl
import zipfile
from contextlib import contextmanager
from fractions import Fraction
from types import SimpleNamespace

import httpx
import numpy as np
import openpyxl
import pytest
from browsing import Tab, program, tls_proxy
from firefox import CONTROL, ENTER, firefox
from playwright.sync_api import expect, sync_playwright
from serving import Service, eventually
from support import edit, project_of, spent

import dither

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("page")]

MARKUP = "<img src=x onerror=alert(1)>"
KINDS = [MARKUP, "it's", "plain"]
LONG = 2**53 + 1
PHONE = {"width": 390, "height": 800}
BY_KIND = "SELECT kind, COUNT(*) AS n FROM t GROUP BY kind"
PROFILE, COPY, BOOK = 1, 2, 3


@contextmanager
def served(project):
    names = (f"team{number}" for number in itertools.count())
    with Service(project.folder, "--workers", 1, "--pace", 0.01) as service:

        def token(**terms):
            return project.add_token(next(names), **(terms or {"epsilon": 10}))

        yield SimpleNamespace(project=project, url=f"{service.url}/", token=token, call=service.call)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    rng, rows = np.random.default_rng(0), 3000
    frame = {
        "kind": rng.choice(KINDS, rows, p=[0.2, 0.3, 0.5]),
        "town": rng.choice(["Ayr", "Bath", "Cork"], rows),
        "order": rng.uniform(0, 100, rows).round(1),
        "day": (np.datetime64("2025-01-01") + rng.integers(0, 180, rows)).astype(object),
        MARKUP: rng.random(rows) < 0.4,
    }
    declared = {"kind": {"values": KINDS}, "order": {"bounds": [0, 100]}}
    project = project_of(tmp_path_factory.mktemp("site"), frame, declared)
    project.profile("t", epsilon=2).release()
    project.synth("t", epsilon=5).release()
    project.query(
        'SELECT kind, town, COUNT(*) AS n, SUM("order") AS s FROM t GROUP BY ALL', epsilon=5
    ).release()
    with served(project) as running:
        yield running


@pytest.fixture(scope="module")
def monthly_site(tmp_path_factory):
    frame = {"u": range(600), "day": (np.datetime64("2025-01-01") + np.arange(600) % 59).astype(object)}
    with served(
        project_of(tmp_path_factory.mktemp("monthly"), frame, unit="u", time="day", period="month")
    ) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver, driver.chromium.launch(executable_path=program("chromium")) as chromium:
        yield chromium


@pytest.fixture
def open_tab(browser):
    """Tabs of one window. The proxy's certificate is the test's own."""
    tabs = []
    with browser.new_context(viewport={"width": 1280, "height": 900}, ignore_https_errors=True) as window:

        def opened(url, token=None):
            tabs.append(Tab(window.new_page(), url))
            if token:
                tabs[-1].sign_in(token)
            return tabs[-1]

        yield opened
    assert not [each for tab in tabs for each in tab.trouble]


def test_from_signing_in_to_a_label(site, open_tab):
    tab, before = open_tab(site.url), spent(site.project)
    tab["#token"].fill("wrong")
    tab.button("Sign in").click()
    expect(tab["#door-problem"]).to_contain_text("unknown")
    tab.sign_in(f" {site.project.add_token('leaver', epsilon=10)} ")

    sql = f"SELECT kind, {LONG} + length(town) * 0 AS code, COUNT(*) AS n FROM t GROUP BY ALL ORDER BY n"
    tab.preview(sql, 11)
    expect(tab["#verdict"]).to_contain_text("It would be refused")
    expect(tab["#release"]).to_have_count(0)
    tab["#cost"].fill("2")
    expect(tab["#release"]).to_have_text("Release it for epsilon 2")
    tab.write(sql + " ")  # what was previewed is no longer what is asked
    expect(tab["#preview"]).to_be_hidden()
    tab.preview(sql, 2)
    expect(tab["#expected"]).to_contain_text("±")
    assert spent(site.project) == before
    tab["#release"].dblclick()

    expect(tab["#result tbody tr"]).to_have_count(3)
    tab.expect_allowance(8)
    answer = site.project.recall().to_dicts(intervals=True)
    bars = tab["#result .canvas g"]
    scale = float(bars.last.locator("rect").get_attribute("width")) / answer[-1]["n"]
    for row, bar, values in zip(tab["#result tbody tr"].all(), bars.all(), answer, strict=True):
        figure = f"{values['n']:,}{values['n_low']:,} to {values['n_high']:,}"
        assert row.locator("td").all_text_contents() == [values["kind"], str(LONG), figure]
        zero, width = (float(bar.locator("rect").get_attribute(name)) for name in ("x", "width"))
        low, high = (float(bar.locator(".interval").get_attribute(name)) - zero for name in ("x1", "x2"))
        assert np.array([width, low, high]) / scale == pytest.approx(
            [values[name] for name in ("n", "n_low", "n_high")]
        )
    tab["#result thead"].get_by_role("button", name="n", exact=True).click()
    expect(tab["#result tbody td"].first).to_have_text("plain")
    expect(bars.first).to_contain_text("plain")

    assert tab.download("CSV alone").path().read_text().startswith("kind,code,n,n_low,n_high")
    workbook = openpyxl.load_workbook(io.BytesIO(tab.download("Excel, with the label").path().read_bytes()))
    assert any("label" in name.lower() for name in workbook.sheetnames)
    with zipfile.ZipFile(tab.download("CSV, with the label").path()) as package:
        assert any("label" in name for name in package.namelist())

    tab.page.reload()
    tab["#history"].get_by_text("Answer").click()
    expect(tab["#result"]).to_contain_text("free")
    tab["#history"].get_by_text("Label").click()
    expect(tab.page.frame_locator("#label").locator("h1")).to_be_visible()
    tab.page.keyboard.press("Escape")

    site.project.revoke_token("leaver")
    tab.button("Preview the cost").click()
    expect(tab["#door-problem"]).to_contain_text("revoked")
    assert "kind" not in tab.page.inner_text("body") and tab.page.evaluate("() => sessionStorage.length") == 0
    assert spent(site.project) == before + 2


def test_nothing_of_one_sign_in_reaches_the_next(site, open_tab):
    tab = open_tab(site.url, site.token())
    tab.release("SELECT COUNT(*) AS secret_one FROM t WHERE town = 'Ayr'", 0.5)
    tab.button("Read the label").click()
    tab.button("Close").click()
    tab["#search"].fill("secret")
    tab.preview("SELECT COUNT(*) AS secret_two FROM t WHERE town = 'Bath'", 0.7)
    held = tab.hold(re.compile(r"/v1/releases($|/)"))
    for name in ("Release it for epsilon 0.7", "CSV alone", "Read the label"):
        tab.button(name).click()
    tab.until(lambda: len(held) == 3)
    answers = [route.fetch() for route in held]
    assert "secret_two" in answers[0].text()

    tab.page.on("download", tab.trouble.append)
    tab.button("Sign out").click()
    tab.sign_in(site.token())
    for route, answer in zip(held, answers, strict=True):
        route.fulfill(response=answer)
    tab.button("SQL").click()
    tab["#sql"].click()
    for _ in range(3):
        tab.page.keyboard.press("ControlOrMeta+z")
    tab.button("Preview the cost").click()
    expect(tab["#release"]).to_have_text("Release it for epsilon 1")
    expect(tab["#result"]).to_be_hidden()
    expect(tab["#search"]).to_have_value("")
    stored = tab.page.evaluate("() => JSON.stringify([sessionStorage, localStorage, document.cookie])")
    assert "secret" not in tab.page.content() + tab.sql + stored


def test_a_free_button_never_charges(monthly_site, open_tab):
    project, token = monthly_site.project, monthly_site.token()
    tab, asked = open_tab(monthly_site.url, token), {"sql": "SELECT COUNT(u) FROM t", "during": "2025-01"}
    tab["#during"].fill(asked["during"])
    tab.release(asked["sql"], 1)
    tab.preview(asked["sql"], 1)
    expect(tab["#release"]).to_have_text("Show the stored answer")
    before = len(project.ledger()["releases"])
    edit(project, lambda document: document["tables"]["t"].update(version="second"))
    eventually(
        lambda: monthly_site.call(token, "/v1/plans", asked | {"epsilon": 1}).json().get("stored", 1) is None
    )
    tab["#release"].click()
    expect(tab["#changed"]).to_contain_text("Nothing was spent")
    expect(tab["#changed"]).to_be_focused()  # so a second Enter does not pay
    assert len(project.ledger()["releases"]) == before
    tab.button("Release it for epsilon 1").click()
    expect(tab["#result"]).to_contain_text(f"Release {before + 1}")
    tab.expect_allowance(8)


def test_an_outage_and_a_reload_lose_nothing(site, open_tab):
    tab = open_tab(site.url, site.token())
    tab.write("SELECT half written")
    tab["#cost"].fill("0.25")
    outages = [
        lambda route: route.fulfill(status=503, json={"kind": "unavailable", "error": "Not now."}),
        lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"),
        lambda route: route.abort(),
    ]
    for outage in outages:
        tab.page.route("**/v1/**", outage)
        tab.button("Preview the cost").click()
        expect(tab["#trouble"]).to_be_visible()
        tab.page.reload()
        expect(tab["#waiting"]).to_contain_text("still signed in")
        tab.page.unroute("**/v1/**")
        tab.button("Try again").click()
        expect(tab["#cost"]).to_have_value("0.25")
        assert tab.sql == "SELECT half written"
    tab.page.route(
        "**/v1/schema", lambda route: route.fulfill(status=503, headers={"Retry-After": "1"}), times=1
    )
    tab.page.reload()
    expect(tab["#cost"]).to_have_value("0.25")


def test_the_budget_follows_other_tabs_and_programs(site, open_tab):
    token = site.token()
    watching, spending = open_tab(site.url, token), open_tab(site.url, token)
    watching.stop_polling(), spending.stop_polling()
    spending.release("SELECT COUNT(*) FROM t WHERE kind = 'plain'", 3)
    spending.expect_allowance(7)
    watching.expect_allowance(7)
    expect(watching["#history li"]).to_have_count(1)

    watching.page.clock.install()
    watching.page.reload()
    watching.expect_allowance(7)
    dither.connect(site.url, token).query("SELECT COUNT(*) FROM t WHERE kind <> 'plain'", epsilon=2).release()
    watching.page.clock.fast_forward(15_000)
    watching.expect_allowance(5)


def test_an_answer_says_which_days_it_is_for(monthly_site, open_tab):
    tab = open_tab(monthly_site.url, monthly_site.token())
    for month in ("2025-01", "2025-02"):
        tab["#during"].fill(month)
        tab.preview("SELECT COUNT(*) AS n FROM t", 1)
        expect(tab["#verdict"]).to_contain_text(f"It reads {month}, and each month")
        tab["#release"].click()
        expect(tab["#result h2"]).to_contain_text(f"For {month}")
        download = tab.download("CSV alone")
        assert month in download.suggested_filename and month in download.path().read_text()
    expect(tab["#history .tag"]).to_have_text(["For 2025-02", "For 2025-01"])
    expect(tab["#during"]).to_have_attribute("placeholder", "2025-02")
    tab["#history"].get_by_text("Answer").last.click()
    expect(tab["#result h2"]).to_contain_text("For 2025-01")
    tab["#history"].get_by_text("Edit").last.click()
    tab.button("Preview the cost").click()
    expect(tab["#during"]).to_have_value("2025-01")
    expect(tab["#release"]).to_have_text("Show the stored answer")


def test_columns_that_do_not_fit_are_counted_and_can_be_reached(site, open_tab):
    tab = open_tab(site.url, site.token())
    figures = ", ".join(f"COUNT(*) * {n} AS a_rather_long_name_{n}" for n in range(1, 9))
    tab.release(f"SELECT town, {figures} FROM t GROUP BY town", 1)
    onward = tab["#result"].get_by_role("button", name=re.compile(r"\d more columns? →"))
    for size in ({"width": 1280, "height": 900}, PHONE):
        tab.page.set_viewport_size(size)
        tab["#result .scroll"].evaluate("box => box.scrollTo(0, 0)")
        expect(onward).to_be_visible()
        assert tab.page.evaluate("() => document.documentElement.scrollWidth") <= size["width"]
        while onward.is_visible():
            onward.click()
            tab.page.evaluate("() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        expect(tab["#result th"].last).to_be_in_viewport(ratio=0.98)
        expect(tab["#result .more"]).to_contain_text("←")
    tab.release('SELECT town, COUNT(*) AS n, AVG("order") AS mean FROM t GROUP BY town', 1)
    expect(tab["#result th"].last).to_be_in_viewport(ratio=0.98)
    expect(tab["#result .more"]).to_be_hidden()


def show(tab, columns, rows, notes=()):
    """An answer of the test's own making. `columns` has each type, and a row has each estimate as its three ends."""
    estimated = {name for name, cell in zip(columns, rows[0], strict=True) if isinstance(cell, tuple)}
    titles = [
        name + end for name in columns for end in (("", "_low", "_high") if name in estimated else ("",))
    ]
    cells = [[part for cell in row for part in (cell if isinstance(cell, tuple) else [cell])] for row in rows]
    table = {
        "name": "result",
        "columns": [
            {"name": name, "type": kind, "interval": name in estimated} for name, kind in columns.items()
        ],
        "rows": [dict(zip(titles, row, strict=True)) for row in cells],
    }
    tab.page.evaluate(
        """async (answer) => (await import("./page/answer.js")).showAnswer(document.querySelector("#result"), answer, null, {})""",
        {"tables": [table], "notes": list(notes), "label": {"request": ""}},
    )


def test_a_chart_never_takes_the_room_of_its_table_nor_cuts_its_own_words(site, open_tab):
    tab, figure = open_tab(site.url, site.token()), (1123, 1001, 1260)
    rows = [(f"MMWW-{'W' * n}", figure, figure) for n in range(13)]
    for title, is_beside in (("m", True), ("the_mean_of_what_was_spent_on_each_visit", False)):
        show(tab, {"department": "text", title: "number", "n": "integer"}, rows)
        expect(tab["#result .canvas g"]).to_have_count(13)
        table, chart = tab["#result .scroll"], tab["#result .canvas"].bounding_box()
        assert table.evaluate(
            "box => box.scrollWidth <= box.clientWidth && box.scrollHeight <= box.clientHeight"
        )
        assert (chart["x"] > table.bounding_box()["x"]) == is_beside
        assert tab["#result g text"].evaluate_all("all => all.every((text) => text.getBBox().x >= 0)")

    tab.page.set_viewport_size(PHONE)
    show(tab, {"department": "text", "brand": "text", "n": "integer"}, [(MARKUP, MARKUP, figure)])
    assert tab["#result .scroll"].evaluate("box => box.scrollWidth <= box.clientWidth")


def test_times_bands_unknown_figures_and_notes_are_written_plainly(site, open_tab):
    tab, note = open_tab(site.url, site.token()), {"table": "result", "columns": ["m"], "text": "Anything."}
    rows = [("2025-01-01T00:00:00", 0.1 * 3, (1.5, None, None)), ("2025-01-01T09:30:00", 2, (2.25, 1, None))]
    notes = [note | {"kind": "accuracy"}, note | {"kind": "caution", "rows": [0]}]
    show(tab, {"at": "timestamp", "band": "number", "m": "number"}, rows, notes)
    expect(tab["#result .time"]).to_have_text(["2025-01-01", "2025-01-01 09:30:00"])
    expect(tab["#result td:nth-child(2)"]).to_have_text(["0.3", "2"])
    expect(tab["#result .estimate"]).to_have_text(["1.5", "2.2"])
    expect(tab["#result .canvas rect"]).to_have_count(1)
    expect(tab["#result .notes li"]).to_have_count(1)


def test_a_newcomer_is_led_to_what_is_free_and_warned_of_slips(site, open_tab):
    tab = open_tab(site.url, site.token(epsilon=10, releases=[PROFILE, BOOK]))
    tab["#words-box summary"].click()
    expect(tab["#words"]).to_contain_text("Cost, in epsilon")
    expect(tab["#source option"].last).to_have_text(f"Release {BOOK} (free): t by kind, town")
    tab.preview(BY_KIND, 0.11)
    expect(tab["#offers .main"]).to_have_text(f"Build it from release {BOOK}, free")

    tab.preview('SELECT MEDIAN("order") FROM t WHERE town = "bath"', 1)
    tab.button("Use that query").click()
    tab.button("Preview the cost").click()
    expect(tab["#cautions"]).to_contain_text("Did you mean 'Bath'?")
    tab.preview(tab.sql.replace("bath", "Bath"), 1)
    expect(tab["#offers .main"]).to_have_text("Release it for epsilon 1")
    expect(tab["#cautions"]).to_be_hidden()

    tab.button(f"Answer, release {PROFILE}").click()
    expect(tab["#result summary"]).to_have_text("Asked: profile of t")
    expect(tab["#result tr"].filter(has_text="town")).to_contain_text("Cork")
    assert not re.search(r"noise|version|\d{7}", tab["#result table"].inner_text())
    assert tab.violations() == []


def test_the_builder_starts_with_categories_and_does_not_add_up_ids(site, open_tab):
    kinds = {"store_id": "integer", "paid": "number", "at": "timestamp", "aisle": "text"}
    columns = [{"name": name, "type": kind} for name, kind in kinds.items()]
    (source,) = open_tab(site.url).page.evaluate(
        """async (schema) => (await import("./page/choices.js")).tableChoices(schema)""",
        {"noun": "customer", "tables": [{"name": "t", "columns": columns}]},
    )
    assert [each["label"] for each in source["filters"]] == ["aisle", "at", "paid", "store_id"]
    offered = [each["label"] for each in source["keys"] + source["figures"]]
    assert offered[0] == "aisle" and [label for label in offered if "store" in label] == ["store_id"]


def test_the_editor_completes_names_and_marks_what_is_refused(site, open_tab):
    tab = open_tab(site.url, site.token())
    keys, offered = tab.page.keyboard, tab[".ace_autocomplete"]
    tab.write("SELECT COUNT(*) FROM t")
    for before, typed, shown in (
        (" WHERE ", "or", "order"),
        (" > 5 AND ", "kin", "kind"),
        (" = ", "'it", "it's"),
    ):
        keys.insert_text(before)
        keys.type(typed)
        expect(offered.locator(".ace_line").first).to_contain_text(shown)
        keys.press("ArrowDown")
        keys.press("Enter")
    assert tab.sql == """SELECT COUNT(*) FROM t WHERE "order" > 5 AND kind = 'it''s'"""
    tab.write("")
    keys.press("Backspace")
    keys.press("Control+Space")
    expect(offered).to_contain_text("<img")
    assert tab.violations() == []
    keys.press("Escape")
    tab["#tables"].get_by_role("button", name=MARKUP).click()
    assert tab.sql == f'"{MARKUP}"'

    tab.write("-- 🙂🙂\nSELECT town,\n  max(day) FROM t GROUP BY town")
    keys.press("ControlOrMeta+Enter")
    expect(tab["#problem"]).to_contain_text("Cannot use")
    expect(tab["#sql .refused"]).to_be_visible()
    marked = """() => {
        const { session } = ace.edit("sql");
        return session.getTextRange(Object.values(session.getMarkers()).find(({ clazz }) => clazz === "refused").range);
    }"""
    assert tab.page.evaluate(marked) == "max(day)"
    keys.type(" ")
    expect(tab["#sql .refused"]).to_have_count(0)


def test_every_example_and_every_choice_of_the_builder_is_accepted(site, monthly_site, open_tab):
    tab = open_tab(site.url)
    written = """async (schema) => {
        const [{ examples }, { tableChoices }, { select }] = await Promise.all(
            ["examples", "choices", "sql"].map((name) => import(`./page/${name}.js`)));
        const built = tableChoices(schema).flatMap(({ from: source, keys, figures }) => [
            select({ source, figures }), select({ source, keys, figures: figures.slice(0, 1) })]);
        return [...examples(schema).map(({ sql }) => sql), ...built];
    }"""
    for each, during in ((site, None), (monthly_site, "2025-01")):
        queries = tab.page.evaluate(written, each.call(each.token(), "/v1/schema").json())
        assert len(queries) >= 5
        for sql in queries:
            assert each.project.query(sql, epsilon=1, during=during).names == ["result"]


def test_the_builder_asks_by_keyboard_alone(site, open_tab):
    tab = open_tab(site.url)
    keys = tab.page.keyboard

    def tab_to(name):
        target = tab.page.get_by_label(name, exact=True).or_(tab.button(name))
        for _ in range(40):
            if target.evaluate("element => element === document.activeElement"):
                return
            keys.press("Tab")
        pytest.fail(f"Tab never reaches {name}")

    expect(tab["#token"]).to_be_focused()
    keys.type(site.token() + "\n")
    for add, typed in (("Add a figure", "Mean"), ("Add a group", "town"), ("Add a condition", "kind")):
        tab_to(add)
        keys.press("Enter")
        keys.type(typed)
    tab_to("value of condition 1")
    keys.type("it")
    sql = """SELECT town, COUNT(*) AS n, AVG("order") AS mean_order\nFROM t\nWHERE kind = 'it''s'\nGROUP BY town"""
    expect(tab["#built"]).to_have_text(sql)
    tab.page.reload()
    expect(tab["#built"]).to_have_text(sql)
    tab_to("Edit this as SQL")
    keys.press("Enter")
    for name in ("Preview the cost", "Release it for epsilon 1"):  # Tab leaves the editor
        tab_to(name)
        keys.press("Enter")
    expect(tab["#result h2"]).to_be_focused()
    expect(tab["#result tbody tr"]).to_have_count(3)
    assert tab.sql == sql


def test_margins_and_trials_come_before_any_spending(site, open_tab):
    tab, before = open_tab(site.url, site.token(epsilon=10, releases=[PROFILE, COPY])), spent(site.project)
    tab.preview("SELECT town, COUNT(*) AS n FROM t GROUP BY town", 1)
    expect(tab["#expected"]).to_contain_text("3 groups")
    dear = tab["#expected dd"].first.inner_text()
    tab.page.get_by_role("slider").press("Home")
    expect(tab["#release"]).to_have_text("Release it for epsilon 0.01")
    expect(tab["#release"]).to_be_enabled()
    assert tab["#expected dd"].first.inner_text() != dear

    tab.page.get_by_label("Margin that you need").fill("20")
    tab.button("Find the least cost").click()
    expect(tab["#forecast [role=status]"]).to_contain_text("epsilon")
    least = tab["#cost"].input_value()
    assert least in tab["#forecast [role=status]"].inner_text() and 0.1 < Fraction(least) < 1
    expect(tab["#release"]).to_have_text(f"Release it for epsilon {least}")

    tab.button("Try on the copy, free").click()
    expect(tab["#result h2"]).to_have_text("Trial on the synthetic copy")
    expect(tab["#result tbody tr"]).to_have_count(3)
    expect(tab["#result .downloads"]).to_have_count(0)
    assert spent(site.project) == before


def test_the_preview_warns_of_an_answer_with_no_rows(site, open_tab):
    tab = open_tab(site.url, site.token())
    tab.preview("SELECT day, town || kind AS both_names, COUNT(*) FROM t GROUP BY ALL", 0.01)
    expect(tab["#expected .caution"].first).to_contain_text("no rows")


def test_a_token_without_an_allowance_builds_free_tables(site, open_tab):
    tab, before = open_tab(site.url, site.token(releases=[BOOK])), spent(site.project)
    expect(tab["#source"]).to_have_value(str(BOOK))
    expect(tab["#cost"]).to_be_hidden()
    figures = tab.page.get_by_label("figure 1", exact=True).locator("option")
    expect(figures).to_have_text(["Count of rows (n)", "Sum of order (s)"])
    tab.button("Add a group").click()
    expect(tab.page.get_by_label("group 1", exact=True).locator("option")).to_have_text(["kind", "town"])
    tab.button("Add a condition").click()
    tab.page.get_by_label("condition 1", exact=True).select_option("town")
    tab.page.get_by_label("value of condition 1").select_option("Bath")
    tab.button("Show the table, free").click()
    expect(tab["#result h2"]).to_have_text(f"Table from release {BOOK}")
    published = [row["n"] for row in site.project.recall(BOOK).to_dicts() if row["town"] == "Bath"]
    expect(tab["#result .estimate"]).to_have_text([f"{count:,}" for count in published])
    assert len(tab.download("CSV alone").path().read_text().splitlines()) == 4
    assert spent(site.project) == before


def test_open_ends_dates_and_notes_are_shown_in_their_places(site, open_tab):
    ends = [
        (8100, 3900.6, None),
        (8100, None, 9000.2),
        (8100, None, None),
        (8100, 7000.6, 9000.2),
        (None, 5, None),
    ]
    dates = ("2025-03-02", "2025-03-01", "2025-03-04")
    note = {"kind": "caution", "table": "result", "columns": ["n"], "rows": [0, 2], "text": MARKUP}
    tab = open_tab(site.url, site.token())
    show(tab, {"n": "number", "middle": "date"}, [(each, dates) for each in ends], [note])
    assert tab["#result td:first-child .soft"].all_text_contents() == [
        "at least 3,900",
        "at most 9,001",
        "could be anything",
        "7,000 to 9,001",
        "at least 5",
    ]
    expect(tab["#result td:last-child .soft"].first).to_have_text("2025-03-01 to 2025-03-04")
    expect(tab["#result .open"]).to_have_count(5)
    assert [row.locator(".mark").count() for row in tab["#result tbody tr"].all()] == [1, 0, 1, 0, 0]
    expect(tab["#result .notes"]).to_have_text(f"an: {MARKUP}")


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 390)])
def test_every_screen_passes_an_accessibility_check(site, open_tab, scheme, width):
    tab = open_tab(site.url)
    tab.page.emulate_media(color_scheme=scheme)
    tab.page.set_viewport_size({"width": width, "height": 800})
    assert tab.violations() == []
    tab.sign_in(site.token(epsilon=10, releases=[PROFILE, BOOK]))
    for add in ("Add a figure", "Add a group", "Add a condition"):
        tab.button(add).click()
    tab.button("Preview the cost").click()
    expect(tab["#forecast svg"]).to_be_visible()
    assert tab.violations() == []

    tab.release("SELECT date_trunc('month', day)::DATE AS month, kind, COUNT(*) AS n FROM t GROUP BY ALL", 2)
    expect(tab["#result .canvas polygon"]).to_have_count(3)
    expect(tab["#result .scroller"]).to_contain_text("more rows below")
    tab.preview("SELECT max(day), 'a', 1 FROM t -- why", 1)
    expect(tab["#problem"]).to_be_visible()
    tab["#examples-box summary"].click()
    assert tab.violations() == []
    assert tab.page.evaluate("() => document.documentElement.scrollWidth") <= width
    tab.button("Read the label").click()
    expect(tab["#label-box"]).to_be_visible()
    assert tab.violations() == []

    tab["#label-box"].evaluate("box => box.append(document.createElement('button'))")
    assert [rule for rule, _ in tab.violations()] == ["button-name"]  # the check can fail


def test_behind_a_tls_proxy_under_a_path(site, open_tab, tmp_path, monkeypatch):
    token = site.token()
    with tls_proxy(tmp_path, site.url.rstrip("/")) as (origin, certificate):
        tab = open_tab(f"{origin}/dither", token)
        tab.release(BY_KIND, 1)
        assert tab.download("CSV alone").path().read_text().startswith("kind,n,")
        tab.button("Read the label").click()
        expect(tab.page.frame_locator("#label").locator("h1")).to_be_visible()

        trusting = ssl.create_default_context(cafile=certificate)
        described = httpx.get(f"{origin}/dither/openapi.json", verify=trusting, trust_env=False)
        assert described.url.join(described.json()["servers"][0]["url"]) == f"{origin}/dither/"
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert dither.connect(f"{origin}/dither", token).query(BY_KIND, epsilon=1).release().reused


@pytest.mark.browser
def test_in_firefox(site, tmp_path):
    with firefox(tmp_path) as window:
        window.open(site.url)
        window.click("#token")
        window.type(site.token() + ENTER)
        window.click("[aria-label='Add a group']")
        window.click("#edit-built")
        window.type(" ORDER BY n DESC")
        window.press_together(CONTROL, ENTER)
        assert "±" in window.text("#forecast svg")
        window.click("#release")
        assert window.text("#result tbody td") == "plain"
        assert window.text("#result .canvas g").startswith("plain: 1,")
        assert window.text("[aria-label='Your allowance'][aria-valuenow='9'] + p").startswith("In epsilon")
    assert not window.errors
