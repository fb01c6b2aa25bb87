"""The top of the label, for the public: its words, its odds, and its page in a real browser."""

import html
import math
import re
import shutil
import zipfile
from fractions import Fraction

import numpy as np
import openpyxl
import pytest
from axe_playwright_python.sync_playwright import Axe
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright
from scipy.stats import norm

from dither._internal.core.release import Guarantee
from dither._internal.report.label import label_text
from dither._internal.report.label_markdown import label_markdown
from dither._internal.report.label_page import label_html
from dither._internal.report.plain_label import PlainLabel
from dither._internal.spec import Loss
from report.label_varieties import COUNT, HOSTILE, MAKERS, every_label, people

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("labels")]


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    return every_label(tmp_path_factory.mktemp("labels"))


@pytest.fixture(scope="module")
def pages(labels):
    return {name: label_html(label) for name, label in labels.items()}


def words_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def top_of(page):
    return re.search(r'<section id="promise".*?</section>', page, re.S)[0]


def best_guess(epsilon, delta=0.0):
    """Of 100, against the mechanism that leaks most: it tells all with chance delta, or else answers at random."""
    truth = 1 / (1 + math.exp(-epsilon))
    outcomes = np.array([delta, (1 - delta) * truth, (1 - delta) * (1 - truth), 0])
    return 100 * np.maximum(outcomes, outcomes[::-1]).sum() / 2


def both(epsilon, delta=0.0):
    changed = min(1, delta * (1 + math.exp(epsilon)))
    return math.ceil(best_guess(epsilon, delta)), math.ceil(best_guess(2 * epsilon, changed))


def shown(label):
    """The two totals, and the two figures under each other title."""
    first, second = (question.odds for question in PlainLabel.of(label).questions)
    parts = {title: (dict(first.parts).get(title), right) for title, right in second.parts}
    return (first.total, second.total), parts


def costing(label, loss):
    return label.model_copy(update={"total": Guarantee.of(loss)})


@pytest.mark.parametrize("epsilon", ["0.01", "0.1", "0.5", "1", "1.1", "2", "4.5", "10"])
@pytest.mark.parametrize("delta", ["0", "1e-6", "0.03"])
def test_the_odds_are_those_of_the_mechanism_that_leaks_most(labels, epsilon, delta):
    label = costing(labels["named"], Loss.parse(epsilon, None, delta))
    assert shown(label)[0] == both(float(epsilon), float(delta))


@pytest.mark.parametrize("rho", [0.001, 0.02, 0.1, 0.5, 2])
def test_the_odds_of_a_rho_cover_gaussian_noise_and_follow_the_conversion(labels, rho):
    presence, record = shown(costing(labels["rho"], Loss.parse(None, rho, 0)))[0]
    shift = math.sqrt(2 * rho)
    assert presence >= 100 * norm.cdf(shift / 2) and record >= 100 * norm.cdf(shift)
    # The conversion as a delta for each epsilon, at the best order.
    order, epsilons = 1 + np.geomspace(1e-3, 1e3, 600)[:, None], np.linspace(0, 8, 800)
    logs = (order - 1) * (order * rho - epsilons + np.log1p(-1 / order)) - np.log(order)
    pairs = [both(*pair) for pair in zip(epsilons, np.exp(logs.min(axis=0)), strict=True)]
    assert 0 <= presence - min(first for first, _ in pairs) <= 1
    assert 0 <= record - min(second for _, second in pairs) <= 1


def test_the_total_stands_beside_the_release_and_the_limit(labels):
    limit = both(2, 1e-7)
    assert shown(labels["named"]) == (
        both(1),
        {"This release alone": both(0.25), "At the publisher's limit": limit},
    )
    days = {"This release alone": both(0.5), "About a single day": both(0.25)}
    assert shown(labels["daily"]) == (both(0.75), days)
    assert shown(labels["daily-capped"]) == (both(0.75), days | {"At the lifetime limit": both(3, 3e-4)})


def test_a_collection_hides_answers_and_not_taking_part(labels):
    assert shown(labels["local"]) == ((100, both(1)[0]), {"From one report": (None, both(0.1)[0])})
    in_a_crowd = both(labels["shuffled"].total.epsilon, 1e-6)[0]
    alone = {"If the go-between or the crowd cheats": (None, both(4)[0])}
    assert shown(labels["shuffled"]) == ((100, in_a_crowd), alone)


@pytest.mark.parametrize("name", ["exact-totals", "huge", "seeded", "after-seeded", "stored"])
def test_no_odds_are_promised_where_none_hold(labels, name):
    assert shown(labels[name])[0] == (100, 100) and PlainLabel.of(labels[name]).is_warning


def test_a_delta_that_has_reached_one_promises_nothing(labels):
    plain = PlainLabel.of(costing(labels["named"], Loss("epsilon", Fraction(1, 10), Fraction(1))))
    assert "very weak" in plain.verdict and "nothing is promised" in dict(plain.small_print)["Can it fail?"]


@pytest.mark.parametrize(
    ("loss", "ending", "grade"),
    [
        (("2", None, "1e-5"), "1 in 100,000. For what their record says, it is at most 1 in 11,000.", "weak"),
        (("0.5", None, "1e-5"), "it is at most 1 in 37,000.", "moderate"),
        (("0.5", None, "1e-6"), "it is at most 1 in 370,000.", "strong"),
        (("20", None, "1e-6"), "For what their record says, it has no limit.", "very weak"),
        ((None, "0.02", "0"), "Here it is at most 1 in 1 billion.", "strong"),
    ],
)
def test_a_record_has_a_delta_of_its_own(labels, loss, ending, grade):
    plain = PlainLabel.of(costing(labels["named"], Loss.parse(*loss)))
    assert dict(plain.small_print)["Can it fail?"].endswith(f"{ending} The odds allow for it.")
    assert plain.questions[1].odds.grade == grade


def test_what_is_not_stated_takes_one_row(labels):
    page = label_html(labels["rows"])
    summary = words_of(re.search(r'<section id="summary".*?</section>', page, re.S)[0])
    assert summary.count("Not stated") == 1 and "Sent to · On these terms · Why this budget" in summary


def test_a_simulated_collection_is_not_private(labels):
    assert "NOT PRIVATE" in PlainLabel.of(labels["local"].model_copy(update={"private": False})).verdict


SAYS = {
    "named": [
        "Each patient, with",
        "strong for whether they are in the data, and moderate for",
        "1 in 26 million",
    ],
    "rows": ["Each person with one entry", "several entries is protected less", "Here it is zero"],
    "events": [
        "Each order, with",
        "Anyone with several is protected less",
        "weak for what its record says",
    ],
    "hostile": ["Each individual (one “<img src=x>", "published exactly, and can reveal more"],
    "daily": ["one day at a time", "2026-01-01 to 2026-01-03", "There is no lifetime limit"],
    "daily-capped": ["grows with every day", "A lifetime limit, which the publisher can raise, stops"],
    "edge": ["many links is protected much less", "Who is in the network is not hidden"],
    "node": ["with all their links", "Who is in the network is not hidden"],
    "split": ["only up to a set size (x 500,000)", "the largest hardly at all", "Each entry in the data"],
    "rho": ["Canonne-Kamath-Steinke", "1 in 1 billion"],
    "stream": ["every update"],
    "model": ["anyone who has the model", "this one included"],
    "exact-totals": ["very weak: some totals are published exactly"],
    "huge": ["is very weak", "almost every time"],
    "large-delta": ["is weak", "failing altogether is large", "1 in 500, which is large"],
    "public": ["already public, and adds no risk", "At most 50 of 100"],
    "seeded": ["NOT PRIVATE. This release", "Nobody"],
    "after-seeded": ["NOT PRIVATE. Another release"],
    "local": ["Taking part is not hidden", "after 10 reports"],
    "remembered": ["when an answer changes is not hidden", "very weak"],
    "shuffled": ["as long as a go-between can be trusted"],
    "stored": [
        "Each individual (one “who” in the data)",
        "very weak",
        "1 in 4,100",
        "last raised on 2026-12-30",
    ],
}


@pytest.mark.parametrize("name", MAKERS)
def test_every_form_leads_with_the_same_plain_words(labels, pages, name):
    label, plain = labels[name], PlainLabel.of(labels[name])
    tops = [
        words_of(top_of(pages[name])),
        " ".join(label_text(label).split("\n\n")[1].split()),
        words_of(MarkdownIt().render(label_markdown(label).split("## Summary")[0])),
    ]
    for top in tops:
        expected = [*SAYS[name], plain.verdict, plain.from_what, *(each.answer for each in plain.questions)]
        assert [part for part in expected if part not in top] == []
        assert not re.search(r"each row|epsilon|\bunits?\b|steward|attacker", top, re.I)
    assert not any("dither.toml" in form for form in (pages[name], label_text(label), label_markdown(label)))
    pictures = re.findall(r'<svg class="dots".*?</svg>', pages[name], re.S)
    dots = [(picture.count("<circle"), 100 - picture.count('"wrong"')) for picture in pictures]
    assert dots == [(100, right) for right in shown(label)[0]]


def test_markdown_keeps_text_as_text(labels):
    page = MarkdownIt().enable(["table", "strikethrough"]).render(label_markdown(labels["hostile"]))
    assert set(re.findall(r"<(\w+)", page)) == {"h1", "h2", "p", "strong", "ul", "li"}
    assert f"1. {HOSTILE}" in words_of(page) and f"- {HOSTILE}" in words_of(page)


def test_exports_lead_with_the_plain_words(tmp_path):
    project = people(tmp_path)
    release = project.query(COUNT, epsilon=1).release()
    verdict = PlainLabel.of(release.label).verdict
    release.write(tmp_path / "out.xlsx"), release.write(tmp_path / "out.zip")
    rows = [row for row in openpyxl.load_workbook(tmp_path / "out.xlsx")["Label"].values if row[1]]
    assert rows[0] == ("In plain words", verdict)
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        for name in ("label.html", "codebook.html", "datapackage.json"):
            assert verdict in archive.read(name).decode()
    project.write_label(tmp_path / "label.md")
    assert verdict in (tmp_path / "label.md").read_text("utf-8")


@pytest.fixture
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


def test_on_a_phone_in_light_and_dark(browser, pages):
    page, fetched = browser.new_page(viewport={"width": 390, "height": 844}, bypass_csp=True), []
    page.on("request", lambda request: fetched.append(request.url))
    for name, content in pages.items():
        page.set_content(content)
        assert page.evaluate("document.documentElement.scrollWidth") == 390, name
    papers = set()
    for name in ("named", "hostile", "seeded", "remembered"):
        page.set_content(pages[name])
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            papers.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            found = Axe().run(page)
            assert not found.violations_count, found.generate_report()
    page.set_content(pages["named"])
    assert page.evaluate("document.querySelector('.questions').getBoundingClientRect().bottom") <= 844
    assert (fetched, len(papers)) == ([], 2)
    page.emulate_media(media="print", color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
