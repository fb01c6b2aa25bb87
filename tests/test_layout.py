"""The trusted code is where the manual says, and the import rules keep it there."""

import ast
import re
import shutil
import subprocess
import sys
from pathlib import Path

import grimp
import networkx as nx
import pytest
from support import project_of

from dither._internal.project.planners import planner
from dither.experimental import audit_replay

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "src" / "dither" / "_internal"
MODULES = [path.relative_to(SOURCE) for path in SOURCE.rglob("*.py") if path.name != "__init__.py"]
STEWARDS_TOOLS = ("advice", "audit", "evaluate", "experimental")

# By a contract's name: a file, and an import that would break it.
VIOLATIONS = {
    "Imports point down": ("spec/people.py", "core.ledger"),
    "Imports point down within the core": ("core/noise/bits.py", "core.mechanisms.meter"),
    "Kinds do not import each other": ("kinds/graph/degrees.py", "kinds.query.plan"),
    "Reading and writing files are apart": ("files/write/tables.py", "files.read.cells"),
    "Only trusted code and the steward's tools reach raw values": (
        "kinds/query/plan.py",
        "core.ownership.raw",
    ),
    "No plan opens a private table or runs the gate": ("kinds/fit/plan.py", "core.ownership.warehouse"),
    "Only trusted code and the steward's tools draw noise": ("kinds/synth/plan.py", "core.noise.samplers"),
}


def is_trusted(path):
    return (
        path.parts[0] in ("core", "spark")
        or "trusted" in path.parts
        or path.parts[:2] == ("files", "read")
        or path == Path("files/database.py")
    )


@pytest.mark.slow
def test_each_contract_catches_a_violation(tmp_path):
    shutil.copytree(ROOT / "src" / "dither", tmp_path / "dither")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for file, module in VIOLATIONS.values():
        with (tmp_path / "dither" / "_internal" / file).open("a") as source:
            source.write(f"\nimport dither._internal.{module}\n")
    linter = Path(sys.executable).with_name("lint-imports")
    report = " ".join(subprocess.run([linter], cwd=tmp_path, capture_output=True, text=True).stdout.split())
    assert f"0 kept, {len(VIOLATIONS)} broken" in report
    for file, module in VIOLATIONS.values():
        assert f"{file[:-3].replace('/', '.')} -> dither._internal.{module}" in report


def test_no_imports_go_in_a_circle():
    found = grimp.build_graph("dither", cache_dir=None)
    graph = nx.DiGraph({module: found.find_modules_directly_imported_by(module) for module in found.modules})
    assert [group for group in nx.strongly_connected_components(graph) if len(group) > 1] == []


def test_only_trusted_code_looks_inside_a_handle():
    """The import rules cannot see an attribute."""
    private = {
        "_connection",
        "_scratch",
        "_owned_rows",
        "_values",
        "_codes",
        "_weights",
        "_survey_weights",
        "_source",
        "_keys_at",
        "_reading",
        "trusted_rows",
    }
    looking = [
        f"{path}: {node.attr}"
        for path in MODULES
        if not (is_trusted(path) or path.parts[0] in STEWARDS_TOOLS)
        for node in ast.walk(ast.parse((SOURCE / path).read_text("utf-8")))
        if isinstance(node, ast.Attribute) and node.attr in private and ast.unparse(node.value) != "self"
    ]
    assert looking == []


def section(title):
    return (ROOT / "docs" / "architecture.md").read_text("utf-8").split(f"## {title}\n")[1].split("\n## ")[0]


def test_the_manual_lists_every_trusted_file():
    rows = re.findall(r"^\| `(\S+)/` \|.*\| (.*) \|$", section("Trusted files"), re.M)
    listed = {Path(folder, f"{name}.py") for folder, names in rows for name in re.findall(r"`(\w+)`", names)}
    assert listed == set(filter(is_trusted, MODULES))


def test_the_reading_order_is_as_long_as_the_manual_says():
    rows = re.findall(r"^\| \d+ \|.*\| (.*) \|$", section("Reading a query's guarantee"), re.M)
    files = [[SOURCE / name for name in re.findall(r"`(\S+\.py)`", row)] for row in rows]
    lines = [sum(len(file.read_text("utf-8").splitlines()) for file in claim) for claim in files]
    assert sum(lines[:8]) == pytest.approx(5500, rel=0.1) and sum(lines[8:]) == pytest.approx(1500, rel=0.1)


def test_the_worked_kind_of_release(tmp_path):
    names = {"__name__": __name__}
    exec("".join(re.findall(r"```py\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text("utf-8"), re.S)), names)
    project = project_of(tmp_path, {"u": [*range(500), *range(200)]}, unit="u")
    plan = planner(names["RegularsOptions"])(project, "t", least=2, epsilon=10)
    assert plan.release(seed=0).to_dicts() == [{"regulars": pytest.approx(200, abs=2)}]
    assert not audit_replay(plan, seed=0).findings
