"""The shipped records against their sources, and OpenDP's format in and out."""

import csv
import json
import re
from datetime import date
from decimal import Decimal

import jsonschema
import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st
from support import edit, project_of
from typer.testing import CliRunner

import dither
from dither import InputError
from dither._internal.advice.deployment_files import read_records
from dither._internal.advice.opendp import from_opendp, label_yaml, record_yaml
from dither._internal.advice.registry import Record, find, registry_text, select, shipped
from dither._internal.cli import app
from dither._internal.pages.figures import inline_svg
from dither._internal.report.plots import registry_plot
from dither._internal.report.registry import comparison_text, list_text, record_text


@pytest.fixture(scope="module")
def surveyed(shared):
    with (shared / "reference" / "deployments.csv").open(encoding="utf-8") as file:
        return {row["id"]: row for row in csv.DictReader(file) if not row["note"].startswith("Part of")}


@pytest.fixture(scope="module")
def opendp(shared):
    return shared / "reference" / "opendp-registry"


@pytest.fixture(scope="module")
def validate(opendp):
    schema = yaml.safe_load((opendp / "schemas" / "deployments-schema.yaml").read_text("utf-8"))
    validator = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())
    return lambda text: validator.validate(yaml.safe_load(text))


def test_there_is_one_record_for_each_deployment_with_its_surveys_facts(surveyed):
    assert sorted(record.id for record in shipped()) == sorted({id.split(".")[0] for id in surveyed})
    for record in shipped():
        rows = {
            source: surveyed[id] for source in ("kt", "dv") if (id := f"{record.id}.{source}") in surveyed
        }
        assert set(record.sources) - {"opendp"} == set(rows)
        for ours, theirs in (("epsilon",) * 2, ("delta",) * 2, ("rho",) * 2, ("year",) * 2):
            stated = {float(row[theirs] or 0) or None for row in rows.values()}
            assert getattr(record, ours) in stated, (record.id, ours)
            assert len(stated) == 1 or record.disputes, (record.id, ours)
        assert record.trust in {row["trust_model"] or None for row in rows.values()}


def test_every_published_total_is_reproduced_to_its_last_digit(surveyed):
    published = {id: row["accumulated_epsilon_published"] for id, row in surveyed.items()}
    published = {id: Decimal(total) for id, total in published.items() if total}
    assert len(published) == 18
    for id, total in published.items():
        record = find(shipped(), id.split(".")[0]).model_copy(update={"total_epsilon": None})
        assert Decimal(record.total.guarantee.epsilon).quantize(total) == total, id


def test_computed_figures_and_unknowns():
    facts = {record.id: record.facts() for record in shipped()}
    assert facts["google-gboard-en-us"]["base"]["epsilon"] == pytest.approx(4.697, abs=1e-3)
    assert facts["google-vaccination-search"]["total"]["delta"] == 3e-4
    assert facts["google-rappor-chrome"]["unchanged_value_limit"] == pytest.approx(2.0433, abs=1e-4)
    assert [facts["mozilla-prio"][key] for key in ("base", "total", "trust", "scope")] == [None] * 4
    assert facts["google-shopping"]["total"] is None
    assert "each year adds epsilon 365" in record_text(find(shipped(), "google-shopping"))


def test_an_unknown_delta_is_not_shown_as_zero():
    record = find(shipped(), "census-onthemap")
    assert record.facts()["base"]["delta"] is None
    assert all("epsilon 8.6, delta unknown" in text(record) for text in (record_text, record_yaml))


def test_a_retention_limit_is_no_horizon():
    assert "no-horizon" in [finding.id for finding in dither.check("apple-emoji").findings]
    assert "90 days, renews" in list_text([find(shipped(), "apple-emoji")])


@pytest.mark.parametrize(
    ("id", "epsilon", "delta"),
    [
        ("linkedin-audience", 34.884, 7e-9),
        ("facebook-urls", 16.17, 1e-4),
        ("google-vaccination-search", 2.19, 1e-5),
    ],
)
def test_exported_parameters_are_those_of_the_unit(id, epsilon, delta):
    loss = yaml.safe_load(record_yaml(find(shipped(), id)))["deployment"]["privacy_loss"]
    assert loss["privacy_parameters"] == pytest.approx({"epsilon": epsilon, "delta": delta}, rel=1e-4, abs=0)


def test_a_renyi_epsilon_is_exported_as_one():
    assert "variant_name: Renyi DP" in record_yaml(Record(id="r", year=2020, epsilon=1, alpha=2))


def test_every_record_shows_and_checks():
    for record in shipped():
        assert any(name in record_text(record) for name in ("Khavkin", "Del Vasto")), record.id
        assert dither.check(record.id).findings
    rappor = find(shipped(), "google-rappor-chrome")
    assert "25.63" in record_text(rappor)
    assert "do not rank them" in " ".join(comparison_text([rappor, find(shipped(), "census-2020")]).split())


def test_filters():
    assert {r.id for r in select(shipped(), year="-2014", trust="LOCAL")} == {
        "google-rappor-chrome",
        "google-rappor-windows",
    }
    assert {r.organization for r in select(shipped(), sector="nonprofit", unit="event")} == {
        "Wikimedia Foundation"
    }
    assert "No deployment" in list_text(select(shipped(), year="1999"))
    for bad in ({"year": "soon"}, {"year": "20"}, {"sector": "goverment"}, {"unit": "cat"}):
        with pytest.raises(InputError):
            select(shipped(), **bad)


@pytest.mark.parametrize("by", ["year", "sector", "trust", "unit"])
def test_plots_group_by_each_fact(by):
    chosen = select(shipped(), year="2019")
    (axes,) = registry_plot(chosen, by).axes
    fact = "covers" if by == "unit" else by
    names = {f"{getattr(r, fact) or 'unknown'}, {r.span or 'span unknown'}" for r in chosen if r.base}
    assert [label.get_text() for label in axes.get_yticklabels()] == sorted(names)


def test_text_from_a_file_stays_text(tmp_path):
    (tmp_path / "odd one.yaml").write_text(
        'sector: "$\\\\frac{</svg><script>$\\e[2J"\nepsilon: 1\nyear: 2020'
    )
    records = read_records([tmp_path])
    assert "\x1b" not in list_text(records) + record_text(records[0])
    assert "<script>" not in inline_svg(registry_plot(records, "sector"))
    (tmp_path / "escape.toml").write_text('["../up"]\nepsilon = 1')
    with pytest.raises(InputError, match="pattern"):
        read_records([tmp_path])


@pytest.mark.slow
def test_all_opendp_records_load_and_survive_a_round_trip(opendp, validate, tmp_path):
    records = read_records([opendp / "deployments"])
    assert len(records) == 41
    (tmp_path / "kept.toml").write_text(registry_text(records), encoding="utf-8")
    assert read_records([tmp_path / "kept.toml"]) == records
    for record, path in zip(records, sorted((opendp / "deployments").iterdir()), strict=True):
        original = yaml.safe_load(path.read_text("utf-8"))["deployment"]["privacy_loss"].get(
            "privacy_parameters"
        )
        validate(text := record_yaml(record))
        assert yaml.safe_load(text)["url_slug"] == yaml.safe_load(path.read_text("utf-8"))["url_slug"]
        exported = yaml.safe_load(text)["deployment"].get("privacy_loss", {}).get("privacy_parameters", {})
        assert exported == {
            key: value for key, value in (original or {}).items() if not isinstance(value, str)
        }
    scenes = dither.check(opendp / "deployments" / "apple_iconic_scenes_photo_selections_2023.yaml")
    assert "relaxation-called-pure" in [finding.id for finding in scenes.findings]


def test_shipped_records_export_valid(validate):
    for record in shipped():
        validate(record_yaml(record))
    with pytest.raises(jsonschema.ValidationError):
        validate(record_yaml(shipped()[0]).replace("Draft", "Finished"))


@pytest.fixture(scope="module")
def label(tmp_path_factory):
    project = project_of(tmp_path_factory.mktemp("label"), {"x": range(99)})
    return project.query("SELECT COUNT(*) FROM t", epsilon=1).release().label


@given(name=st.text(), sender=st.text())
@example(name="国勢調査" * 80, sender="総務省")
@example(name="(Draft) 1e3", sender="yes")
@example(name="2026-01-01", sender="null")
@example(name=" ", sender="=")
@example(name="m² \x85 _", sender="a: b #c\n- d")
def test_any_name_exports_valid_and_can_be_imported(label, validate, name, sender):
    sharing = label.sharing.model_copy(update={"information": name, "sender": sender})
    record = shipped()[0].model_copy(update={"name": name, "organization": sender})
    for text in (label_yaml(label.model_copy(update={"sharing": sharing})), record_yaml(record)):
        validate(text)
        content = yaml.safe_load(text)
        assert re.fullmatch(r"[\w-]+-\d{4}", content["url_slug"]) and "_" not in content["url_slug"]
        imported = from_opendp(content, "export.yaml")
    assert imported.id == record.id


def test_names_in_other_scripts_and_shipped_records_have_slugs_of_their_own():
    named = [shipped()[0].model_copy(update={"name": name}) for name in ("Перепись", "国勢調査", "تعداد")]
    slugs = [yaml.safe_load(record_yaml(record))["url_slug"] for record in [*shipped(), *named]]
    assert len(set(slugs)) == len(slugs)


@pytest.mark.parametrize("budget", [{"epsilon": 2}, {"rho": 0.5}], ids=str)
def test_labels_export_valid_with_the_total(tmp_path, validate, budget):
    project = project_of(tmp_path, {"x": range(99)}, **budget)
    ((currency, amount),) = budget.items()
    for _ in range(2):
        project.query("SELECT COUNT(*) FROM t", **{currency: amount / 4}).release(fresh=True)
        project.write_label(tmp_path / "label.yaml", 1)
        validate((tmp_path / "label.yaml").read_text("utf-8"))
        edit(
            project, lambda document: document.update(sharing={"sender": "Ås: kommune", "interactive": True})
        )
    (record,) = read_records([tmp_path / "label.yaml"])
    assert (getattr(record, currency), record.organization) == (amount / 2, "Ås: kommune")
    assert record.total.guarantee.epsilon <= project.label().total.epsilon


def test_an_exported_label_claims_no_more_and_no_less_than_it_has(tmp_path, validate):
    project, path = project_of(tmp_path, {"x": range(99)}, epsilon=2), tmp_path / "label.yaml"
    project.query("SELECT COUNT(*) FROM t", epsilon=1).release()
    project.write_label(path)
    assert "exact-invariants" not in [finding.id for finding in dither.check(path).findings]
    project.query("SELECT COUNT(*) AS n FROM t", epsilon=1).release(seed=1)
    project.write_label(path, 1)
    validate(text := path.read_text("utf-8"))
    assert ("NOT PRIVATE" in text, read_records([path])[0].each) == (True, None)


def test_a_model_is_exported_as_one(tmp_path):
    label = project_of(tmp_path, {"x": range(99)}).query("SELECT COUNT(*) FROM t", epsilon=1).release().label
    products = {"query": "Summary statistics", "synth": "Synthetic data", "fit": "Machine learning model"}
    for kind, product in products.items():
        assert f"data_product_type: {product}" in label_yaml(label.model_copy(update={"kind": kind}))


def test_a_daily_label_exports_what_a_whole_person_loses(tmp_path, validate):
    rows = {"who": [1, 1], "at": [date(2026, 1, 1), date(2026, 1, 2)]}
    project, path = (
        project_of(tmp_path, rows, unit="who", time="at", period="day", epsilon=1),
        tmp_path / "l.yaml",
    )
    for day in ("2026-01-01", "2026-01-02"):
        project.query("SELECT COUNT(*) FROM t", epsilon=1, during=day).release(yes=True)
    project.write_label(path)
    validate(text := path.read_text("utf-8"))
    assert "2026-01-02: epsilon 2," in " ".join(text.split())
    assert read_records([path])[0].timing == "1 per day, with no stated end"


@pytest.mark.slow
def test_the_commands(tmp_path, monkeypatch):
    def run(*arguments):
        return CliRunner().invoke(app, ["registry", *arguments], catch_exceptions=False).stdout

    monkeypatch.chdir(tmp_path)
    run("export", "apple-emoji", "census-2020", "-o", "out")
    run("import", "out", "-o", "mine.toml")
    listed = json.loads(run("--from", "mine.toml", "--trust", "local", "--json"))
    assert [(r["id"], r["base"]["epsilon"]) for r in listed] == [("apple-emoji", 4)]
    assert f"{len(shipped())} listed" in run()
    assert "epsilon 360" in run("compare", "apple-emoji", "uber", "-o", "two.svg")
    assert (tmp_path / "two.svg").exists()
    assert run("uber") == run("show", "uber")
    for output in ("out", "out/apple-emoji.yaml", "emoji.json"):
        with pytest.raises(InputError, match=r"would replace|is YAML"):
            run("export", "apple-emoji", "--from", "out", "-o", output)
    assert run("export", "apple-emoji") == (tmp_path / "out" / "apple-emoji.yaml").read_text("utf-8")
    for arguments in ((), ("-o", "all.yaml")):
        with pytest.raises(InputError, match="holds one record"):
            run("export", *arguments)
    with pytest.raises(InputError, match="Did you mean 'apple-emoji'"):
        run("show", "apple-emojis")
