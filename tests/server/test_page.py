"""The service's page, in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import Service
from support import project_of, spent

MARKUP = "<img src=x onerror=alert(1)>"
LONG = 2**53 + 1
expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        yield browser.new_page(viewport={"width": 1200, "height": 900})
        browser.close()


@pytest.mark.slow
def test_from_signing_in_to_a_label(page, tmp_path):
    frame = {"kind": [MARKUP] * 300 + ["plain"] * 600, "code": [LONG] * 900, MARKUP: range(900)}
    project = project_of(tmp_path, frame, {"kind": {"values": [MARKUP, "plain"]}}, epsilon=100)
    token = project.add_token("team", epsilon=10, monthly=True)
    fetched, trouble = [], []
    page.on("request", lambda request: fetched.append(request.url))
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on("console", lambda message: "Content Security" in message.text and trouble.append(message.text))
    allowance = page.get_by_role("meter", name="Your allowance")

    def preview(sql, epsilon):
        page.fill("#sql", sql)
        page.get_by_label("Epsilon").fill(epsilon)
        expect(page.locator("#busy")).to_be_hidden()
        page.get_by_text("Preview the cost").click()

    with Service(tmp_path, "--workers", 1) as service:
        page.goto(service.url)
        for attempt, sign in (("wrong", "#door-problem"), (f" {token} ", "#desk")):
            page.get_by_label("Your token").fill(attempt)
            page.get_by_role("button", name="Sign in").click()
            expect(page.locator(sign)).to_be_visible()
        page.fill("#sql", "")
        page.get_by_role("button", name=MARKUP).click()
        expect(page.locator("#sql")).to_have_value(f'"{MARKUP}"')

        preview("SELECT COUNT(*) FROM nowhere", "1")
        expect(page.locator("#problem")).to_contain_text("no table 'nowhere'")
        sql = "SELECT kind, code, COUNT(*) AS n FROM t GROUP BY ALL ORDER BY n"
        preview(sql, "11")
        expect(page.locator("#plan")).to_contain_text("It would be refused")
        expect(page.locator("#release")).to_have_count(0)
        preview(sql, "2")
        expect(page.locator("#plan")).to_contain_text("±")
        page.get_by_label("Epsilon").fill("3")  # what was previewed is no longer what is asked
        expect(page.locator("#plan")).to_be_hidden()
        preview(sql, "2")
        assert spent(project) == 0
        page.get_by_text("Release it for epsilon 2").dblclick()

        rows = page.locator("#result tbody tr")
        expect(rows).to_have_count(2)
        expect(allowance).to_have_attribute("aria-valuenow", "8")
        answer = project.recall().to_dicts(intervals=True)
        for row, values in zip(rows.all(), answer, strict=True):
            cells = [
                values["kind"],
                str(LONG),
                str(values["n"]),
                f"{values['n_low']} to {values['n_high']}",
                "",
            ]
            assert row.locator("td").all_text_contents() == cells
            scale = answer[-1]["n_high"] / row.locator("svg").bounding_box()["width"]
            assert row.locator("rect").bounding_box()["width"] * scale == pytest.approx(values["n"], abs=2)
            start = row.locator(".interval").get_attribute("x1").rstrip("%")
            assert float(start) / 100 * answer[-1]["n_high"] == pytest.approx(values["n_low"])
        with page.expect_download() as download:
            page.get_by_text("as CSV").click()
        assert download.value.path().read_text().startswith("kind,code,n,n_low,n_high")

        page.reload()
        page.locator("#history").get_by_text("Answer").click()
        expect(page.locator("#result")).to_contain_text("free")
        page.locator("#history").get_by_text("Label").click()
        expect(page.frame_locator("#label").locator("h1")).to_have_text("Privacy label")
        page.get_by_text("Close").click()
        page.set_viewport_size({"width": 380, "height": 700})
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 380

        project.revoke_token("team")
        page.get_by_text("Preview the cost").click()
        expect(page.locator("#door-problem")).to_contain_text("revoked")
        assert MARKUP not in page.inner_text("body")
    assert spent(project) == 2 and not trouble
    assert all(url.startswith((service.url, f"blob:{service.url}")) for url in fetched)


@pytest.mark.slow
def test_an_open_end_is_put_in_words(page, tmp_path):
    project_of(tmp_path, {"x": range(50)})
    ends = [(8100, 3900.6, None), (8100, None, 9000.2), (8100, None, None), (8100, 7000.6, 9000.2)]
    table = {
        "columns": [{"name": "n", "type": "number", "interval": True}],
        "rows": [dict(zip(("n", "n_low", "n_high"), row, strict=True)) for row in ends],
    }
    with Service(tmp_path, "--workers", 1) as service:
        page.goto(service.url)
        shown = page.evaluate(
            """async (table) => {
                const { resultTable } = await import(new URL("results.js", document.querySelector("script").src));
                return [...resultTable(table)[0].querySelectorAll("td.soft")].map((cell) => cell.textContent);
            }""",
            table,
        )
    assert shown == ["at least 3,900", "at most 9,001", "could be anything", "7,000 to 9,001"]
