"""The label: its content, its schema, and its page in a real browser."""

import html
import json
import math
import re
import shutil
import subprocess
import sys

import jsonschema
import pytest
from support import cli, edit, project_of

import dither
from core.test_periods import daily, visits
from dither import Label
from dither._internal.advice.registry import peers
from dither._internal.core.release import Guarantee, read_label
from dither._internal.report.label import label_text
from dither._internal.report.label_page import label_html
from dither._internal.spec import Loss

COUNT = "SELECT COUNT(*) FROM t"
HOSTILE = "<script>document.title='owned'</script><img src=x> " + "long" * 40
SHARING = {"sender": "The clinic", "information": "Visit counts", "subjects": "Patients of 2025", "recipients": "Planners", "terms": HOSTILE}  # fmt: skip

# Runs in a page of its own, and looks into the label, which allows no script.
PROBE = """<iframe style="width: %dpx; height: 600px; border: 0" srcdoc="%s" onload="
    const page = this.contentDocument, box = name => page.querySelector(name).getBoundingClientRect();
    document.body.textContent = JSON.stringify({
        title: page.title,
        overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
        active: page.querySelectorAll('script, img, link, iframe').length,
        requests: this.contentWindow.performance.getEntriesByType('resource').length,
        ordered: box('#summary').bottom <= box('#details').top,
        plot: [box('figure svg').width, box('figure svg').height],
        own: box('.gauge span').width / box('.gauge').width,
        text: page.body.innerText,
    })"></iframe>"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    made = project_of(
        tmp_path_factory.mktemp("label"),
        {"patient": range(5000)},
        unit="patient",
        epsilon=2,
        reason="The board agreed.",
    )
    edit(made, lambda document: document.update(sharing={**SHARING, "invariants": ["the number of beds"]}))
    for amount in (1, 0.5):
        made.query(COUNT, epsilon=amount).release(yes=True)
    made.raise_budget(epsilon=4, reason="A second report.")
    return made


@pytest.fixture
def browser(tmp_path):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    flags = "--headless --disable-gpu --no-sandbox --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"

    def show(page, action):
        (tmp_path / "page.html").write_text(page, encoding="utf-8")
        command = [
            "chromium",
            *flags.split(),
            f"--user-data-dir={tmp_path / 'profile'}",
            action,
            (tmp_path / "page.html").as_uri(),
        ]
        return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout

    return show


@pytest.mark.slow
def test_the_published_schema_is_current_and_labels_meet_it(project):
    schema = json.loads(cli("label", "--schema", cwd=project.folder.parent).stdout)
    assert schema == {"$schema": "https://json-schema.org/draft/2020-12/schema", **Label.model_json_schema()}
    for label in (project.label(1), project.query(COUNT, epsilon=1).label):
        jsonschema.validate(label.to_dict() | {"added later": 1}, schema)
    for broken in ({"total": None}, {"trust": {}}, {"format": 2}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(project.label().to_dict() | broken, schema)


@pytest.mark.slow
def test_text_and_page_cover_every_part(project):
    label = project.label(1)
    parts = [
        *(
            "for all time",
            "pure differential privacy",
            "Central",
            "One-off",
            "discrete Laplace",
            "epsilon 1.5",
        ),
        *(
            label.accuracy[0].description,
            "81.8%",
            "The board agreed.",
            "A second report.",
            "the number of beds",
            "can reveal more",
        ),
        *("The clinic", "Visit counts", "Patients of 2025", "Planners", "published deployments"),
    ]
    for shown in (label_text(label), label_html(label)):
        assert [part for part in parts if part not in " ".join(shown.split())] == []


def test_later_declarations_fill_gaps_and_replace_nothing(tmp_path):
    project = project_of(tmp_path, {"x": range(99)})
    edit(project, lambda document: document.update(sharing={"sender": "First", "invariants": ["beds"]}))
    project.query(COUNT, epsilon=1).release()
    edit(project, lambda document: document.update(sharing={"sender": "Second", "terms": "Open"}))
    edit(project, lambda document: document["budget"].update(reason="Added later."))
    label = project.label()
    assert (label.sharing.sender, label.sharing.terms, label.sharing.subjects) == ("First", "Open", None)
    assert (label.reason, label.invariants) == ("Added later.", ["beds"])


@pytest.mark.parametrize(
    ("unit", "scope"),
    [
        ({}, "person"),
        ({"name": "order_id"}, "event"),
        ({"kind": "event"}, "event"),
        ({"period": "1 day"}, "person-period"),
    ],
)
def test_it_is_placed_among_comparable_units_only(project, unit, scope):
    label = project.label()
    found = peers(label.model_copy(update={"unit": label.unit.model_copy(update=unit)}))
    assert ({record.covers for record, _ in found}, len(found) > 1) == ({scope}, True)


def test_a_unit_for_a_period_shows_the_whole_persons_total(project):
    stored = project.label().to_dict()
    stored["unit"]["period"] = "1 day"
    stored["horizon"] = {"span": "90 days", "total": Guarantee.of(Loss.parse(135, None, 0)).to_dict()}
    for shown in (label_text(read_label(stored)), label_html(read_label(stored))):
        assert all(
            part in " ".join(shown.split()) for part in ("1 day at a time", "epsilon 135", "Over 90 days")
        )


def test_seeded_noise_earns_no_place_among_real_deployments(tmp_path):
    project = project_of(tmp_path, {"x": range(99)})
    project.query(COUNT, epsilon=1).release(seed=1)
    label = project.query(COUNT, epsilon=2).release().label
    assert (label.private, label.risk.holds, "deployments" in label_html(label)) == (True, False, False)


@pytest.mark.slow
@pytest.mark.parametrize("width", [340, 1100])
def test_the_page_in_a_browser(project, browser, width):
    dom = browser(PROBE % (width, html.escape(label_html(project.label(1)))), "--dump-dom")
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.S)[1]))
    assert (seen["title"], seen["ordered"]) == ("Privacy label: release 1", True)
    assert (seen["overflow"], seen["active"], seen["requests"]) == (0, 0, 0)
    assert min(seen["plot"]) > 180
    assert seen["own"] == pytest.approx(1 / 4, abs=0.01)
    assert HOSTILE in seen["text"]


@pytest.mark.slow
def test_it_prints_on_two_pages(project, browser, tmp_path):
    browser(label_html(project.label(1)), f"--print-to-pdf={tmp_path / 'label.pdf'}")
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "label.pdf").read_bytes())) == 2


@pytest.mark.slow
def test_a_query_loads_no_plots_statistics_or_advice(project):
    script = f"""
import sys, dither._internal.cli
dither._internal.cli.app(["query", {COUNT!r}, "--epsilon", "1"], standalone_mode=False)
print({{"matplotlib", "scipy.stats", "dither._internal.advice"}} & set(sys.modules))"""
    output = subprocess.run(
        [sys.executable, "-c", script], cwd=project.folder, capture_output=True, text=True
    ).stdout
    assert output.endswith("\nset()\n")


def test_the_risk_covers_being_there_and_what_is_in_a_record(tmp_path):
    risk = project_of(tmp_path, {"x": range(99)}).query(COUNT, epsilon=1).release().label.risk
    assert "73.2%" in risk.sentence and "88.1%" in risk.sentence
    # A changed answer moves two counts, and the best guess at it is the one that both of them favour.
    chance = math.exp(2) / (1 + math.exp(2))
    assert risk.record_guess == pytest.approx(chance) == dither.explain(epsilon=1).risk.record_guess
    assert "88.1%" in str(project_of(tmp_path / "other", {"x": range(99)}, epsilon=1, delta=0).check())


def test_a_figure_for_each_day_is_ranked_only_among_others(project, tmp_path):
    each_day = daily(tmp_path, visits(300, 2)).query(COUNT, epsilon=0.5, during="2026-01-01").label
    assert {str(record.unit_period) for record, _ in peers(each_day)} == {"1 day"}
    assert not any(record.period or record.renews for record, _ in peers(project.label()))
