"""Stata, SPSS, SAS, Arrow and older spreadsheet files, and their labels."""

import datetime as dt
import gzip
import json
import sys
import zipfile
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
import xlwt
from reading import Notes, begin, contents
from support import declare, exact, spent

import dither
from dither._internal.core.release import Labelled
from dither._internal.core.sql import parse
from dither._internal.errors import StoppedError
from dither._internal.files import Table, column_of, notepad
from dither._internal.files.read import arrow_files, statistical_files
from dither._internal.files.read.package_times import scale_of, time_cell
from dither._internal.files.write import write_statistical
from dither._internal.report.exports.label_sources import LabelSources
from dither._internal.spec import ColumnSpec
from dither.experimental import audit_replay


def write_arrow(frame, path, new=pa.ipc.new_file):
    table = pa.Table.from_pandas(frame)
    with new(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=50)


def write_xls(frame, path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    styles = {
        dt.date: xlwt.easyxf(num_format_str="yyyy-mm-dd"),
        pd.Timestamp: xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm:ss"),
    }
    for y, row in enumerate([frame.columns, *frame.astype(object).itertuples(index=False)]):
        for x, cell in enumerate(row):
            if not pd.isna(cell):
                sheet.write(y, x, cell, styles.get(type(cell), xlwt.Style.default_style))
    book.save(path)


def write_ods(frame, path, more=""):
    def cell(value):
        if pd.isna(value):
            return "<table:table-cell/>"
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{escape(value)}</text:p></table:table-cell>'
        if isinstance(value, dt.date):
            return f'<table:table-cell office:value-type="date" office:date-value="{value.isoformat()}"/>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    rows = "".join(
        f"<table:table-row>{''.join(map(cell, row))}</table:table-row>"
        for row in [frame.columns, *frame.itertuples(index=False)]
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><table:table table:name="data">{rows}{more}</table:table></office:document-content>',
        )


WRITERS = {
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    "sas7bdat": pyreadstat.write_sas7bdat,
    "xpt": pyreadstat.write_xport,
    "feather": write_arrow,
    "arrows": lambda frame, path: write_arrow(frame, path, pa.ipc.new_stream),
    "xls": write_xls,
    "ods": write_ods,
}
BY_TOWN = "SELECT town, COUNT(*), SUM(amount), AVG(visits) FROM t WHERE day > DATE '1959-12-31' GROUP BY town"


def visits():
    rows = range(120)
    return pd.DataFrame(
        {
            "person": [900_000_000_000_000 + i // 2 for i in rows],
            "town": [["Zürich", "東京", "NA", None][i % 4] for i in rows],
            "visits": pd.array([None if i % 7 == 0 else i % 5 for i in rows], "Int64"),
            "amount": [i * 1.25 - 7.1 for i in rows],
            "day": [dt.date(1950, 1, 1) + dt.timedelta(200 * i) for i in rows],
            "seen": [dt.datetime(1955, 3, 14, 9, 30) + dt.timedelta(150 * i, 61 * i) for i in rows],
        }
    )


@pytest.fixture(scope="module")
def from_csv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("csv")
    visits().to_csv(folder / "t.csv", index=False)
    project = begin(folder, folder / "t.csv", unit="person", delta=1e-3)
    return project.schema, sorted(contents(project)[1], key=str), exact(project, BY_TOWN)


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_format_gives_the_same_schema_rows_and_answers(tmp_path, monkeypatch, from_csv, suffix):
    monkeypatch.setattr(statistical_files, "CHUNK_CELLS", 240)
    monkeypatch.setattr(arrow_files, "CHUNK_BYTES", 1)
    WRITERS[suffix](visits(), tmp_path / f"t.{suffix}")
    project = begin(tmp_path, tmp_path / f"t.{suffix}", unit="person", delta=1e-3)
    assert (project.schema, sorted(contents(project)[1], key=str), exact(project, BY_TOWN)) == from_csv


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("share", [0.02, 0.9])
def test_a_file_that_is_cut_short_is_refused(tmp_path, suffix, share):
    WRITERS[suffix](visits(), file := tmp_path / f"t.{suffix}")
    whole = file.read_bytes().rstrip(b"\0")
    file.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(dither.InputError, match=rf"t\.{suffix} is damaged"):
        begin(tmp_path, file, unit="person")


def test_a_transport_file_of_two_tables_is_refused(tmp_path):
    pyreadstat.write_xport(visits(), file := tmp_path / "t.xpt")
    file.write_bytes(file.read_bytes() + file.read_bytes()[240:])
    with pytest.raises(dither.InputError, match="several tables"):
        begin(tmp_path, file, unit="person")


def test_a_file_that_is_replaced_between_chunks_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(statistical_files, "CHUNK_CELLS", 100)
    pyreadstat.write_dta(visits(), file := tmp_path / "t.dta")
    next(chunks := statistical_files.StatisticalFile(file, None).chunks([0]))
    pyreadstat.write_dta(pd.concat([visits()[:1], visits()]), file)
    with pytest.raises(dither.InputError, match="changed while it was read"):
        list(chunks)


def test_a_far_off_cell_of_an_ods_sheet_is_refused(tmp_path):
    far = '<table:table-row table:number-rows-repeated="90000"><table:table-cell table:number-columns-repeated="900" office:value="1"/></table:table-row>'
    write_ods(visits(), tmp_path / "t.ods", far)
    with pytest.raises(dither.InputError, match="spans 81,"):
        begin(tmp_path, tmp_path / "t.ods")
    write_ods(visits(), tmp_path / "t.ods", far.replace("90000", "1050000").replace('"900"', '"1"'))
    with pytest.raises(dither.InputError, match="has 1,050,121 rows"):
        begin(tmp_path, tmp_path / "t.ods")


@pytest.mark.parametrize(
    ("package", "display", "number", "expected"),
    [
        ("stata", "%tdDD/NN/CCYY", -1, "1959-12-31"),
        ("stata", "%-d", 366, "1961-01-01"),
        ("stata", "%tw", -1, "1959-12-24"),
        ("stata", "%tm", 601, "2010-02-01"),
        ("stata", "%tq", -1, "1959-10-01"),
        ("stata", "%th", 3, "1961-07-01"),
        ("stata", "%tcDDmonCCYY_HH:MM", 1_893_456_000_123, "2020-01-01 00:00:00.123"),
        ("stata", "%tC", 1_893_456_027_000, "2020-01-01 00:00:00"),
        ("stata", "%tcHH:MM:SS", 34_200_000, "09:30:00"),
        ("stata", "%td", 1e300, None),
        ("spss", "MOYR8", 12_219_379_200, "1970-01-01"),
        ("spss", "DATETIME23.2", 13_797_216_000.07, "2020-01-01 00:00:00.07"),
        ("spss", "DTIME11", 90_000, "25:00:00"),
        ("sas", "MONYY7.", 21_915, "2020-01-01"),
        ("sas", "DEUDFDD10.", 21_915, "2020-01-01"),
        ("sas", "DTDATE9", 1_893_456_000, "2020-01-01 00:00:00"),
        ("sas", "e8601dn", -0.5, "1959-12-31 23:59:59.5"),
        ("sas", "TIME8.", -60, "-00:01:00"),
        ("sas", "DATETIME", 1e18, None),
    ],
)
def test_dates_and_times(package, display, number, expected):
    sql, _ = time_cell("x", package, scale_of(package, display))
    with notepad() as connection:
        found = connection.execute(f"SELECT CAST({sql} AS VARCHAR) FROM (SELECT ?::DOUBLE AS x)", [number])
        assert found.fetchall() == [(expected,)]


def test_other_formats_are_plain_numbers():
    plain = {
        "stata": ["%ty", "%9.0g", None],
        "spss": ["F8.2", "MONTH3", "WKDAY9"],
        "sas": ["BEST12", "DAYTYPE"],
    }
    assert not any(scale_of(package, display) for package in plain for display in plain[package])


def test_statas_floats_missing_values_and_old_encodings(tmp_path):
    frame = pd.DataFrame({"x": np.float32([1.1, 2.5]), "name": ["Zoë", "Bob"], "d": [21915.0, 0]})
    frame.to_stata(tmp_path / "t.dta", write_index=False, version=114)
    project = begin(tmp_path, tmp_path / "t.dta")
    declare(project, "t", "d", type="date")
    assert contents(project)[1] == [(1.1, "Zoë", dt.date(2020, 1, 1)), (2.5, "Bob", dt.date(1960, 1, 1))]
    tagged = pd.DataFrame({"x": ["a", 1.5, "z"], "name": list("abc"), "d": 0})
    pyreadstat.write_dta(tagged, tmp_path / "t.dta", missing_user_values={"x": ["a", "z"]})
    assert [row[0] for row in contents(project)[1]] == [None, 1.5, None]


def test_one_units_cells_do_not_change_how_anothers_are_read(tmp_path):
    """A fraction, a missing value and bytes of another encoding are what make libraries choose other types."""
    frame = pd.DataFrame({"n": [2.0**53 - 1] * 100, "name": ["Zoë"] * 100})
    pyreadstat.write_xport(frame, file := tmp_path / "t.xpt")
    before = contents(project := begin(tmp_path, file))[1]
    pyreadstat.write_xport(pd.concat([frame, pd.DataFrame({"n": [0.5, None], "name": "Zo@"})]), file)
    file.write_bytes(file.read_bytes().replace(b"Zo@", b"Zo\x80"))
    assert contents(project)[1] == [*before, (None, "Zo€"), (None, "Zo€")]
    assert before[0] == (2**53 - 1, "Zoë")
    assert begin(tmp_path / "again", file).schema == project.schema


def test_ids_that_a_float_has_rounded_stop_the_start(tmp_path):
    pd.DataFrame({"id": np.float32(np.arange(50) + 10**8)}).to_stata(tmp_path / "t.dta", write_index=False)
    with pytest.raises(StoppedError, match="rounded"):
        begin(tmp_path, tmp_path / "t.dta", unit="id")


REGIONS = {1: "North", 2: "South", 3: "Jo's island"}


def survey(path, regions=REGIONS, people=400):
    """Jo has many rows, and is alone on the island, with the code 97, and in `is_jo`."""
    ids = np.array([*range(1, people), *[0] * 30])
    frame = pd.DataFrame(
        {
            "id": ids,
            "region": np.where(ids == 0, 3, ids % 2 + 1),
            "age": np.where(ids == 0, 97, np.where(ids % 10 == 0, 99, 30 + ids % 2 * 10)),
            "is_jo": (ids == 0).astype(int),
        }
    )
    words = {
        "column_labels": {"region": "Region of residence", "age": "Age in years", "is_jo": "name==Jo"},
        "variable_value_labels": {
            "id": {0: "Jo", 1: "Al"},
            "region": regions,
            "age": {97: "Not asked, as Jo left", 99: "Refused"},
        },
    }
    if path.suffix == ".sav":
        pyreadstat.write_sav(frame, path, missing_ranges={"age": [{"lo": 90, "hi": 99}]}, **words)
    else:
        pyreadstat.write_dta(frame, path, **words)
    return path


def surveyed(folder, suffix="sav", **options):
    return begin(folder, survey(folder / f"t.{suffix}"), unit="id", delta=1e-3, **options)


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_only_what_many_units_have_becomes_public(tmp_path, suffix):
    project = surveyed(tmp_path, suffix, notify=(notes := Notes()))
    text = (tmp_path / "dither.toml").read_text()
    assert "Jo" not in text and "97" not in text and "Al" not in text
    assert 'category = true, label = "Region of residence", labels = { 1 = "North", 2 = "South" }' in text
    assert 'missing = ["99"], label = "Age in years", labels = { 99 = "Refused" }' in text
    assert "some labels of 'region', 'age', 'is_jo' rest on fewer than 20 units" in notes
    assert {row[2] for row in contents(project)[1]} == {30, 40, None}
    declare(project, "t", "age", keep_missing=True, missing=[])
    assert {row[2] for row in contents(project)[1]} == {30, 40, 97, 99}


def test_the_project_file_is_the_same_without_one_unit(tmp_path):
    surveyed(tmp_path)
    frame, meta = pyreadstat.read_sav(tmp_path / "t.sav", user_missing=True)
    (other := tmp_path / "other").mkdir()
    pyreadstat.write_sav(
        frame[frame.id > 0],
        other / "t.sav",
        column_labels={**meta.column_names_to_labels, "is_jo": "name==Al"},
        variable_value_labels={"region": {1: "North", 2: "South"}, "age": {99: "Refused"}},
        missing_ranges={"age": [99]},
    )
    begin(other, other / "t.sav", unit="id", delta=1e-3)
    assert (other / "dither.toml").read_text() == (tmp_path / "dither.toml").read_text()


@pytest.mark.parametrize(("patients", "is_public"), [(19, False), (20, True)])
def test_support_is_counted_in_units_across_files(tmp_path, patients, is_public):
    """The doctor's patients come twice, in two files that have their rows and columns in other orders."""
    frame = pd.DataFrame({"id": range(300), "doctor": ["x"] * patients + ["y"] * (300 - patients)})
    (folder := tmp_path / "t").mkdir()
    labels = {"doctor": {"x": "Dr Rare", "y": "Dr Usual"}}
    pyreadstat.write_sav(frame, folder / "a.sav", variable_value_labels=labels)
    pyreadstat.write_sav(frame.iloc[::-1, ::-1], folder / "b.sav", variable_value_labels=labels)
    begin(tmp_path, folder, unit="id")
    text = (tmp_path / "dither.toml").read_text()
    assert ("Dr Rare" in text, "Dr Usual" in text) == (is_public, True)


def test_a_tiny_table_publishes_no_names_and_a_public_one_all(tmp_path):
    for name in ("t", "p"):
        labels = {"who": {1: f"{name} Jo", 2: f"{name} Al"}}
        pyreadstat.write_dta(
            pd.DataFrame({"who": [1, 2]}), tmp_path / f"{name}.dta", variable_value_labels=labels
        )
    begin(tmp_path, tmp_path / "t.dta", public=tmp_path / "p.dta")
    text = (tmp_path / "dither.toml").read_text()
    assert "t Jo" not in text and "p Jo" in text


@pytest.mark.slow
def test_answers_and_codebooks_show_labels(tmp_path):
    project = surveyed(tmp_path)
    declare(project, "t", "region", values=[1, 2, 3])
    sql = "SELECT region AS r, AVG(age) AS age FROM t GROUP BY r ORDER BY r"
    release = project.query(sql, epsilon=20).release()
    assert [(row["r"], row["r_label"]) for row in release.to_dicts()] == [
        (1, "North"),
        (2, "South"),
        (3, None),
    ]
    assert "North" in str(release)
    release.write(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().startswith("r,r_label,age\n1,North,")
    release.write(tmp_path / "out.xlsx")
    assert (
        "1 = North; 2 = South" in pd.read_excel(tmp_path / "out.xlsx", "Contents", engine="calamine").to_csv()
    )
    release.write(tmp_path / "out.zip")
    with zipfile.ZipFile(tmp_path / "out.zip") as package:
        codebook = package.read("codebook.html").decode()
        field = json.loads(package.read("datapackage.json"))["resources"][0]["schema"]["fields"][0]
    assert "Region of residence" in codebook and "Mean of age (age: Age in years)" in codebook
    assert (field["title"], field["valueLabels"]) == ("Region of residence", {"1": "North", "2": "South"})

    paid = spent(project)
    declare(project, "t", "region", labels={"1": "North", "2": "South", "3.0": "Islands"})
    assert project.query(sql, epsilon=20).release().to_dicts()[2]["r_label"] == "Islands"
    assert spent(project) == paid


@pytest.mark.parametrize(
    ("sql", "labelled"),
    [
        (
            "WITH p AS (SELECT id, region AS r FROM t GROUP BY ALL) SELECT r, COUNT(*) FROM p GROUP BY r",
            ["r"],
        ),
        (
            "SELECT s.region, COUNT(*) FROM (SELECT x.* FROM t x) s WHERE id IN (SELECT id FROM t) GROUP BY 1",
            ["region"],
        ),
        ("WITH t AS (SELECT 3 - region AS region FROM t) SELECT region, COUNT(*) FROM t GROUP BY 1", []),
        ("SELECT region, COUNT(*) FROM (SELECT * REPLACE (3 - region AS region) FROM t) GROUP BY 1", []),
        ("SELECT region, COUNT(*) FROM (SELECT age, region FROM t) s(region, other) GROUP BY 1", []),
        ("SELECT region, COUNT(*) FROM t x(region, other) GROUP BY 1", []),
        ("SELECT 3 - region AS region, COUNT(*) FROM t GROUP BY 1", []),
    ],
)
def test_labels_follow_a_column_only_while_it_is_unchanged(sql, labelled):
    known = [
        Labelled(table="t", column="region", label=None, labels={"1": "North"}, missing=[], category=True)
    ]
    ((_, tree),) = parse(sql)
    key = tree.selects[0].unalias()
    found = key.key == "column" and LabelSources(tree, known).of(key)
    assert ([key.name] if found else []) == labelled


@pytest.mark.slow
def test_comparisons_and_models_show_labels(tmp_path):
    project = surveyed(tmp_path)
    compared = project.compare("t", by="region", value="age", epsilon=20).release(seed=0).to_dicts()
    assert [row["group_label"] for row in compared] == ["North", "South"]
    weights = (
        project.fit("t", "age", columns=["region"], model="linear", epsilon=20).release(seed=0).to_dicts()
    )
    assert {("1", "North"), ("2", "South")} <= {(row["value"], row["value_label"]) for row in weights}


def test_the_steward_can_publish_all_labels_but_those_of_ids(tmp_path):
    surveyed(tmp_path, public_labels=True)
    text = (tmp_path / "dither.toml").read_text()
    assert "Jo's island" in text and "name==Jo" in text and '"Al"' not in text and 'missing = ["99"]' in text


def test_a_recoded_file_stops_a_release_and_new_words_are_told(tmp_path):
    project, notes = surveyed(tmp_path), Notes()
    survey(tmp_path / "t.sav", {1: "South", 2: "North"})
    with pytest.raises(StoppedError, match="codes of 'region' have changed"):
        project.query("SELECT region, COUNT(*) FROM t GROUP BY region", epsilon=1).release()
    assert not project.ledger()["releases"]
    survey(tmp_path / "t.sav", {1: "Northern", 2: "South"})
    contents(project, notes=notes)
    assert "labels 1 of 'region' as 'Northern', and answers will show 'North'" in notes


def test_a_folder_whose_files_are_coded_differently(tmp_path):
    (folder := tmp_path / "t").mkdir()
    survey(folder / "a.dta")
    survey(folder / "b.dta", {1: "South", 2: "North"}, people=100)
    with pytest.raises(StoppedError, match="code 'region' differently"):
        begin(tmp_path, folder, unit="id")
    assert len(contents(begin(tmp_path, folder, unit="id", yes=True))[1]) == 429 + 129
    assert "North" not in (tmp_path / "dither.toml").read_text()


def test_a_sas_catalog_gives_the_labels(tmp_path, monkeypatch):
    """pyreadstat cannot write a catalog."""
    catalog = pyreadstat.metadata_container()
    catalog.value_labels = {"SEXF": {1.0: "Male", 2.0: "Female", "R": "Refused"}}
    pyreadstat.write_sas7bdat(
        pd.DataFrame({"sex": [1, 2] * 50}), file := tmp_path / "t.sas7bdat", variable_format={"sex": "SEXF6."}
    )
    (tmp_path / "formats.sas7bcat").write_bytes(b"junk")
    begin(tmp_path / "damaged", file, notify=(notes := Notes()))
    assert "formats.sas7bcat cannot be read" in notes
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda *_, **__: ({}, catalog))
    begin(tmp_path, file)
    assert 'labels = { 1 = "Male", 2 = "Female" }' in (tmp_path / "dither.toml").read_text()


@pytest.mark.slow
def test_synthetic_copies_carry_labels(tmp_path):
    project = surveyed(tmp_path)
    release = project.synth("t", epsilon=20).release(seed=0)
    release.write(tmp_path / "copy.sav")
    release.save_model(tmp_path / "model.json")
    dither.sample(tmp_path / "model.json").write(tmp_path / "copy.dta")
    for rows, meta in (
        pyreadstat.read_sav(tmp_path / "copy.sav"),
        pyreadstat.read_dta(tmp_path / "copy.dta"),
    ):
        assert list(rows) == ["id", "region", "age", "is_jo"] and set(rows.region.dropna()) == {1, 2}
        assert meta.variable_value_labels == {"region": {1: "North", 2: "South"}, "age": {99: "Refused"}}
        assert meta.column_labels == [None, "Region of residence", "Age in years", None]
    assert pyreadstat.read_sav(tmp_path / "copy.sav", user_missing=True)[1].missing_ranges == {
        "age": [{"lo": 99, "hi": 99}]
    }
    with pytest.raises(dither.InputError, match="own files"):
        release.write(tmp_path / "t.sav")


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_awkward_names_and_values_are_written_and_read_back(tmp_path, suffix):
    cells = {
        "class": ("integer", [2_147_483_647, -5, 0]),
        "with": ("integer", [2**62 + 1, 1, 0]),
        "2 a-b.": ("number", [0.125, -1e100, 0]),
        "2 a+b.": ("boolean", [True, False, False]),
        "größe" * 20: ("text", ["é" * 3000, "東京", ""]),
        "day": ("date", [dt.date(1600, 1, 2), dt.date(9999, 12, 31), None]),
        "at": ("timestamp", [dt.datetime(1959, 1, 2, 3, 4, 5, 678000), dt.datetime(2400, 1, 1), None]),
        "empty": ("text", ["", "", ""]),
    }
    columns = tuple(column_of(values, kind, [False, False, True]) for kind, values in cells.values())
    table = Table(tuple(cells), tuple(kind for kind, _ in cells.values()), columns)
    described = {"class": ColumnSpec(type="integer", label="é" * 300, labels={"-5": "é" * 100})}
    write_statistical(table, file := tmp_path / f"t.{suffix}", described, "A copy")
    names, rows = contents(begin(tmp_path, file, yes=True))
    assert names[:2] == ("class", "v_with") and len(set(names)) == len(cells)
    assert rows[0] == (2_147_483_647, str(2**62 + 1), 0.125, 1, "é" * 3000, *table.rows()[0][5:7], None)
    assert rows[1:] == [(-5, "1", -1e100, 0, "東京", *table.rows()[1][5:7], None), (None,) * len(cells)]


@pytest.mark.parametrize(
    ("suffix", "module", "extra"), [("dta", "pyreadstat", "stats"), ("feather", "pyarrow", "arrow")]
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, suffix, module, extra):
    WRITERS[suffix](visits(), file := tmp_path / f"t.{suffix}")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(dither.InputError, match=f"needs {module}.*the extra `{extra}`.* -m pip install"):
        begin(tmp_path, file)


def test_names_that_differ_only_in_case_are_two_columns(tmp_path):
    frame = pd.DataFrame({"pid": [*range(200), *[999] * 25], "PID": range(225), "doc": [1] * 200 + [2] * 25})
    frame.to_stata(
        tmp_path / "t.dta", write_index=False, value_labels={"doc": {1: "Clinic", 2: "Ann's home"}}
    )
    project = begin(tmp_path, tmp_path / "t.dta", unit="pid")
    assert "Ann" not in (tmp_path / "dither.toml").read_text()
    assert contents(project) == (("pid", "PID_2", "doc"), list(frame.itertuples(index=False, name=None)))


@pytest.mark.parametrize("rare", ["Asthma", "Dengue"])
def test_a_gap_in_the_codes_does_not_show_a_rare_value(tmp_path, rare):
    words = ["Cold", "Flu"] * 100 + [rare]
    pd.DataFrame({"dx": pd.Categorical(words)}).to_stata(file := tmp_path / "t.dta", write_index=False)
    with pytest.raises(StoppedError, match="codes of 'dx' may show a rare value"):
        begin(tmp_path, file)
    assert contents(begin(tmp_path, file, yes=True))[1] == [(word,) for word in words]
    assert 'dx = { type = "text", decode = true }' in (tmp_path / "dither.toml").read_text()
    assert begin(tmp_path / "public", file, public_labels=True).schema == {"t": {"dx": "integer"}}


@pytest.mark.parametrize(
    ("labels", "codes"),
    [
        ({1: "Cold", 2: "Dengue", 3: "Flu", 9: "Refused"}, [3, 1, 9] * 100 + [2]),
        ({1: "Cold", 2: "Ébola", 3: "Flu"}, [3, 1] * 100 + [2]),
        ({1: "Flu", 2: "Dengue", 3: "Cold"}, [1, 2] + [3, 1] * 100),
    ],
)
def test_other_ways_to_number_the_words_that_occur(tmp_path, labels, codes):
    pd.DataFrame({"dx": codes}).to_stata(
        file := tmp_path / "t.dta", write_index=False, value_labels={"dx": labels}, version=118
    )
    with pytest.raises(StoppedError, match="may show a rare value"):
        begin(tmp_path, file)


def test_a_rare_last_code_moves_no_other(tmp_path):
    for name, more in (("with", ["Gout"]), ("without", [])):
        (tmp_path / name).mkdir()
        frame = pd.DataFrame({"dx": pd.Categorical(["Cold", "Flu"] * 100 + more)})
        frame.to_stata(tmp_path / name / "t.dta", write_index=False)
        begin(tmp_path / name, tmp_path / name / "t.dta")
    assert (tmp_path / "with/dither.toml").read_text() == (tmp_path / "without/dither.toml").read_text()


def test_strings_of_iso_dates_are_dates(tmp_path):
    strings = {
        "day": ["2014-01-02", ""] * 100,
        "at": ["2014-01-02T11:45", "2014-01-03"] * 100,
        "partial": ["2014-01-02", "2014-01-03", "2013-07", "2003"] * 50,
        "site": ["701"] * 199 + ["2014-01-02"],
    }
    pyreadstat.write_xport(pd.DataFrame(strings), tmp_path / "t.xpt")
    first = contents(begin(tmp_path, tmp_path / "t.xpt"))[1][0]
    assert first == (dt.date(2014, 1, 2), dt.datetime(2014, 1, 2, 11, 45), "2014-01-02", "701")


@pytest.mark.parametrize(
    ("name", "label"), [("USUBJID", None), ("PAT_ID", None), ("V1", "Respondent sequence number")]
)
def test_a_persons_id_is_known_by_its_short_name_or_its_label(tmp_path, name, label):
    frame = pd.DataFrame({"TERM": [f"HLT_{i % 150}" for i in range(600)], name: [i // 5 for i in range(600)]})
    pyreadstat.write_xport(frame, tmp_path / "t.xpt", column_labels=[None, label])
    with pytest.raises(StoppedError, match=f"'{name}' may be the real unit"):
        begin(tmp_path, tmp_path / "t.xpt", notify=(notes := Notes()))
    assert "--unit TERM" not in notes


@pytest.mark.parametrize("name", ["t.dta.gz", "t.xpt.gz", "t.zip"])
def test_a_compressed_file_is_read_and_leaves_no_copy(tmp_path, from_csv, name):
    suffix = name.split(".")[1].replace("zip", "sav")
    WRITERS[suffix](visits(), plain := tmp_path / f"plain.{suffix}")
    if name == "t.zip":
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.write(plain, "wave 1/survey.SAV")
            archive.writestr("wave 1/questions.pdf", "")
    else:
        (tmp_path / name).write_bytes(gzip.compress(plain.read_bytes()))
    project = begin(tmp_path, tmp_path / name, unit="person", delta=1e-3)
    assert (project.schema, sorted(contents(project)[1], key=str)) == from_csv[:2]
    assert not list(tmp_path.rglob("unpacked"))


def test_periods_and_intervals_in_a_feather_file(tmp_path):
    frame = pd.DataFrame(
        {
            "month": pd.period_range("2024-02", periods=3, freq="M"),
            "band": pd.cut([1, 7, 99], [0, 5, 10], right=False),
        }
    )
    frame.to_feather(tmp_path / "t.feather")
    expected = [("2024-02", "[0, 5)"), ("2024-03", "[5, 10)"), ("2024-04", None)]
    with pytest.raises(dither.InputError, match="pandas keeps Arrow from opening"):
        begin(tmp_path, tmp_path / "t.feather")
    pa.unregister_extension_type("pandas.interval")  # as in the command; pandas fails on its own file
    try:
        assert contents(begin(tmp_path, tmp_path / "t.feather"))[1] == expected
    finally:
        pa.register_extension_type(pa.array(pd.arrays.IntervalArray.from_breaks([0, 1])).type)


@pytest.mark.parametrize("kind", [pa.timestamp("s", "UTC"), pa.timestamp("ms"), pa.duration("s")], ids=str)
def test_an_impossible_time_in_an_arrow_file_is_missing(tmp_path, kind):
    table = pa.table({"at": pa.array([0, 2**62, -(2**63)], kind)})
    with pa.ipc.new_file(tmp_path / "t.arrow", table.schema) as writer:
        writer.write_table(table)
    assert [cell is None for (cell,) in contents(begin(tmp_path, tmp_path / "t.arrow"))[1]] == [
        False,
        True,
        True,
    ]


@pytest.mark.slow
def test_a_copy_keeps_labelled_codes_that_are_too_rare_to_be_found(tmp_path):
    frame = pd.DataFrame({"race": [1] * 1000 + [2] * 30})
    pyreadstat.write_sav(frame, tmp_path / "t.sav", variable_value_labels={"race": {1: "White", 2: "Black"}})
    project = begin(tmp_path, tmp_path / "t.sav", delta=1e-30)

    def codes():
        return set(project.synth("t", epsilon=5).release(seed=0).to_pandas().race.dropna())

    def identity(**labels):
        declare(project, "t", "race", labels=labels)
        return project.synth("t", epsilon=5)._plan.identity

    assert codes() == {1, 2}
    assert not audit_replay(project.synth("t", epsilon=5), units=2000, seed=0).violated
    assert identity(**{"1": "a", "2": "b"}) == identity(**{"1": "c", "2": "d"}) != identity()
    assert codes() == {1}


def test_a_label_in_place_of_its_code_is_told_the_code(tmp_path):
    with pytest.raises(dither.InputError, match="For 'South', write 2"):
        surveyed(tmp_path).query("SELECT COUNT(*) FROM t WHERE region IN (1, 'south')", epsilon=1)
