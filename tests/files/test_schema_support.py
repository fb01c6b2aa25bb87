"""A schema is public, so nothing in it may hang on a few units. Nor may `init` take a doubtful unit unasked."""

import json

import numpy as np
import pytest
from PIL import Image
from reading import Notes, begin, start
from support import cli

from dither import InputError

UNITS = 400


def proposed(folder, text, name="t.csv", **options):
    """The project file, which is all that is public."""
    folder.mkdir()
    start(folder, text, name, **{"unit": "id", **options})
    return (folder / "dither.toml").read_text()


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def table(cells, odd=()):
    """Many units with these cells in turn, and then one unit with those."""
    rows = [f'{i},"{cells[i % len(cells)]}"\n' for i in range(UNITS)]
    return "id,c\n" + "".join(rows + [f'{UNITS},"{cell}"\n' for cell in odd])


@pytest.mark.slow
@pytest.mark.parametrize("rows", [1, 12, 2000])
@pytest.mark.parametrize(
    "odd", [{"contacts": {"clinic@example.org": 1}}, {"hiv": True}, {"home": {"clinic@example.org": 1}}]
)
def test_a_key_of_one_unit_is_left_out_however_many_rows_it_has(tmp_path, odd, rows):
    people = [{"id": i, "age": 20 + i % 50, "home": {"town": "a"}} for i in range(UNITS)]
    without = proposed(tmp_path / "a", lines(people), "t.jsonl")
    extra = [{"id": UNITS, "age": 41, **odd}] * rows
    assert proposed(tmp_path / "b", lines(extra + people), "t.jsonl", notify=(notes := Notes())) == without
    assert "left out" in notes and "dither.toml" in notes


def test_a_key_of_many_units_is_kept(tmp_path):
    people = [{"id": i} | ({"pet": "cat"} if i < 25 else {}) for i in range(UNITS)]
    assert "pet" in proposed(tmp_path / "a", lines(people), "t.jsonl")


@pytest.mark.slow
@pytest.mark.parametrize("rows", [1, 1000])
@pytest.mark.parametrize(
    ("cells", "odd"),
    [
        ([""], "20 Exa"),
        ([""], "7"),
        (["no", "yes"], "refused"),
        (["1", "22"], "n/a: ask Dr X"),
        (["1", "22"], "1.5"),
        (["1", "22"], "007"),
        (["1", "22"], "$5"),
        (["1", "22"], "99999999999999999999999"),
        (["1.5", "2.25"], "1,5"),
        (["2025-01-02"], "2025-01-02 10:00:00"),
        (["2025-01-02"], "soon"),
        (["01/02/2025", "03/04/2025"], "25/04/2025"),
    ],
)
def test_one_units_cells_change_no_type_or_format(tmp_path, cells, odd, rows):
    assert proposed(tmp_path / "a", table(cells, [odd] * rows)) == proposed(tmp_path / "b", table(cells))


def test_lettered_codes_among_decimals_make_text(tmp_path):
    cells = [f"V{i % 7}" if i % 60 == 0 else f"{250 + i % 90}.{i % 9}" for i in range(3000)]
    text = "id,c\n" + "".join(f"{i},{cell}\n" for i, cell in enumerate(cells))
    assert 'c = { type = "text" }' in proposed(tmp_path / "a", text)


def test_a_first_row_that_could_be_a_persons_is_not_published_unasked(tmp_path):
    names = ["Ana", "Ben", "Cho", "Dee"]
    (tmp_path / "t.csv").write_text(
        "".join(f"{names[i % 4]}{'e' * (i % 9)},flu,north\n" for i in range(UNITS))
    )
    done = cli("init", "t.csv", "--row-unit", "--epsilon", 1, cwd=tmp_path)
    assert done.returncode == 2 and "may have no header" in done.stderr
    assert [file.name for file in tmp_path.iterdir() if file.is_file()] == ["t.csv"]
    assert cli("init", "t.csv", "--row-unit", "--epsilon", 1, "--skip", 0, cwd=tmp_path).returncode == 0


def test_photos_that_all_differ_in_size_get_a_standard_shape(tmp_path):
    for i in range(30):
        (folder := tmp_path / "photos" / "ab"[i % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.zeros((40 + i, 51 + i, 3), np.uint8)).save(folder / f"{i}.png")
    project = begin(tmp_path, tmp_path / "photos")
    assert list(project._gate().warehouse.spec.tables["photos"].columns["x"].shape) == [32, 32, 3]


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("patient_id,cost\n" + "".join(f"{i // 4},{i}\n" for i in range(UNITS)), {}),
        ("login,cost\n" + "".join(f"{c}im{i},1\n" for i in range(UNITS) for c in "kK"), {"unit": "login"}),
    ],
    ids=["a person's id repeats", "ids differ in case"],
)
def test_a_doubtful_unit_is_refused_until_told(tmp_path, text, unit):
    with pytest.raises(InputError, match="--yes"):
        start(tmp_path, text, **unit)
    assert not (tmp_path / "dither.toml").exists()
    assert start(tmp_path, text, yes=True, **unit).schema


def test_a_row_that_spells_the_unit_columns_name_is_not_the_header(tmp_path):
    rows = "".join(f"{i},{i},doctor,{20 + i % 50}\n" for i in range(UNITS))
    header, odd = ",id,reported_by,age\n", "777,Ann Smith,id,47\n"
    assert proposed(tmp_path / "a", header + odd + rows) == proposed(tmp_path / "b", header + rows)


def test_one_units_object_does_not_remove_a_key(tmp_path):
    people = [{"id": i, "extra": None} for i in range(UNITS)]
    odd = [{"id": UNITS, "extra": {"a": 1}}]
    assert proposed(tmp_path / "a", lines(people + odd), "t.jsonl") == proposed(
        tmp_path / "b", lines(people), "t.jsonl"
    )


def test_a_panel_is_noticed_under_any_name(tmp_path):
    with pytest.raises(InputError, match="'nr' may be the real unit"):
        start(tmp_path, "nr,year,wage\n" + "".join(f"{i // 8},{1980 + i % 8},{i % 31}\n" for i in range(800)))


@pytest.mark.parametrize(
    ("title", "value", "unit"),
    [
        ("name", lambda i: f"n{i // 2}", {"unit": "customer"}),
        ("name", lambda i: f"n{max(i, 2)}", {}),
        ("county_id", lambda i: i // 3, {}),
    ],
)
def test_shared_names_and_places_do_not_stop_it(tmp_path, title, value, unit):
    assert start(
        tmp_path, f"customer,{title}\n" + "".join(f"{i},{value(i)}\n" for i in range(UNITS)), **unit
    ).schema


def test_naming_the_time_column_settles_dates_without_separators(tmp_path):
    text = "id,date\n" + "".join(f"{i},202603{1 + i % 28:02}\n" for i in range(UNITS))
    assert start(tmp_path, text, unit="id", time="date").schema["t"]["date"] == "date"


def test_nor_is_it_where_the_header_is_half_empty(tmp_path):
    rows = [f"{i},{i},doctor,{20 + i % 50},flu,n\n" for i in range(UNITS)]
    with pytest.raises(InputError, match="no header"):
        start(
            tmp_path,
            "".join([",id,by,age,,\n", *rows[:7], "777,Ann Smith,id,47,HIV,y\n", *rows[7:]]),
            unit="id",
        )
