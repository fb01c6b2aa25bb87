"""The manual's examples run, and it covers the public surface."""

import re
from pathlib import Path

import pytest
import typer

import dither
from dither.cli import app
from dither.spec import parse_project

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language):
    found = [
        block
        for page in PAGES
        for block in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)
    ]
    assert found
    return found


@pytest.mark.parametrize("code", examples("python"), ids=lambda code: str(len(code)))
def test_python_examples(tmp_path, monkeypatch, shop_tables, code):
    monkeypatch.chdir(tmp_path)
    shop_tables["orders"].to_parquet("orders.parquet")
    exec(code, {})
    if ".release(" in code:
        assert dither.open().ledger()["releases"]


def test_sql_examples(shop):
    for sql in examples("sql"):
        assert len(shop.project.query(sql, epsilon=1).release().names) == sql.count(";")


def test_the_project_file_example():
    assert all(parse_project(text).tables for text in examples("toml") if "[tables." in text)


def test_every_command_option_and_name_is_documented():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    for name, command in typer.main.get_command(app).commands.items():
        assert f"dither {name}" in manual
        assert f"Example: dither {name}" in command.help
        for option in command.params:
            assert option.param_type_name == "argument" or any(flag in manual for flag in option.opts), (
                option.opts
            )
    for name in dither.__all__:
        assert re.search(rf"`(dither\.)?{name}`", manual), name


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
