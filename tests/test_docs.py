"""The manual's examples run, and it covers the public surface."""

import os
import re
import shlex
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import pytest
from support import make_shop
from surface import commands

import dither
from dither._internal.spec import parse_project

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "SECURITY.md",
    ROOT / "CONTRIBUTING.md",
    *sorted((ROOT / "docs").glob("*.md")),
]


@pytest.fixture(scope="module")
def shop_tables():
    """With enough customers that no example is stopped as hopeless."""
    return make_shop(2000)


def examples(language):
    found = [
        block
        for page in PAGES
        for block in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)
    ]
    assert found
    return found


@pytest.mark.slow
@pytest.mark.parametrize("code", examples("python"), ids=lambda code: str(len(code)))
def test_python_examples(tmp_path, monkeypatch, shop_tables, code):
    monkeypatch.chdir(tmp_path)
    shop_tables["orders"].to_parquet("orders.parquet")
    exec(code, {})
    if ".release(" in code:
        assert dither.open().ledger()["releases"]


@pytest.mark.slow
def test_sql_examples(shop):
    for sql in examples("sql"):
        assert len(shop.project.query(sql, epsilon=1).release().names) == sql.count(";")


def test_the_project_file_example():
    assert all(parse_project(text).tables for text in examples("toml") if "[tables." in text)


def command_lines():
    """Those in the manual's indented and fenced blocks, and the examples in the help."""
    for page in PAGES:
        text = page.read_text("utf-8").replace("\\\n", " ")
        shell = "\n".join(re.findall(r"```sh\n(.*?)```", text, re.S))
        yield from re.findall(r"^ {4,}(dither [a-z].*)", text, re.M) + re.findall(r"^dither .*", shell, re.M)
    for _, command in commands():
        yield from re.findall(r"Example: (.*)", command.help)


def test_every_command_line_is_understood():
    lines, known = list(command_lines()), dict(commands())
    assert len(lines) > 120
    for line in lines:
        words = list(takewhile(lambda word: word not in ("|", ">", ">>"), shlex.split(line, comments=True)))
        depth = max(n for n in (1, 2, 3) if " ".join(words[:n]) in known)
        assert depth > 1, line
        known[" ".join(words[:depth])].make_context(line, words[depth:])


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text("utf-8"), re.S))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=tmp_path,
        env={**os.environ, "PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "stored answer" in done.stderr
    assert dither.open(tmp_path / "clinic").ledger()["spent"]["epsilon"] == 2
    assert "The regional planning office" in (tmp_path / "clinic" / "label.html").read_text("utf-8")


def test_every_command_option_and_name_is_documented():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    for path, command in commands():
        assert path in manual or (path.count(" ") == 2 and re.search(rf"\b{command.name}\b", manual)), path
        for option in command.params:
            assert option.param_type_name == "argument" or any(flag in manual for flag in option.opts), (
                option.opts
            )
    for name in dither.__all__:
        assert re.search(rf"`(dither\.)?{name}`", manual), name


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
            found = page.parent / target if target else page
            assert found.exists() and (not anchor or anchor in anchors(found)), (
                f"{page.name}: {target}#{anchor}"
            )


def test_every_page_is_linked_from_another():
    links = {name for page in PAGES for name in re.findall(r"([\w-]+\.md)[)#]", page.read_text("utf-8"))}
    assert {page.name for page in PAGES[1:]} <= links
