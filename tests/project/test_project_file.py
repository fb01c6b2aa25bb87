import pandas as pd
import pytest
from reading import start
from support import project_of

from dither import InputError
from dither._internal.spec import parse_project


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", "Upgrade"),
        ("format = 1", "format =", "not valid TOML"),
        ('type = "integer"', 'type = "int"', "columns.a.type"),
        ('type = "integer"', 'type = "integer", bounds = [5, 1]', "low below high"),
        ('type = "integer"', 'type = "integer", bounds = [0, nan]', "does not fit"),
        ('type = "integer"', 'type = "integer", values = ["x"]', "does not fit"),
        ('type = "integer"', 'type = "integer", bound = [0, 1]', "columns.a.bound"),
        ('type = "integer"', 'type = "text", symbol = "$"', "take a symbol"),
        ('delimiter = ","', 'delimiter = "ab"', "one punctuation mark"),
        ('encoding = "utf-8"', 'encoding = "zip"', "not an encoding"),
        ("row_unit = true", "public = true", "needs a private table"),
    ],
)
def test_mistakes_in_the_project_file_are_named(tmp_path, old, new, message):
    start(tmp_path, "a\n1\n")
    with pytest.raises(InputError, match=message):
        parse_project((tmp_path / "dither.toml").read_text().replace(old, new))


def test_a_password_that_could_not_be_hidden_is_refused_without_being_quoted(tmp_path):
    project = project_of(tmp_path, pd.DataFrame({"person": [1]}), unit="person")
    with pytest.raises(InputError, match="%2F") as refusal:
        project.move_ledger("postgresql://me:hun/ter2@localhost/privacy")
    assert "ter2" not in str(refusal.value)
