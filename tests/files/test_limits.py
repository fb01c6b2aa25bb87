"""Input past a stated limit is refused, for free and in little memory. Input within it is read."""

import gzip
import json
import sys

import openpyxl
import pandas as pd
import pytest
from hardship import cap_memory, command
from reading import contents, start
from support import declare, spent

import dither

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's memory limits")


def refused(folder, *arguments):
    done = command(folder, *arguments, hardship=cap_memory)
    assert done.status == 2, done.stderr
    assert done.peak < 300_000_000 and len(done.stderr) < 1000
    return done.stderr


def far_cell(path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "a", 1
    book.save(path)


def gigabyte(path, start, piece):
    """Gzip members can be repeated, so a huge file is quick to make."""
    path.write_bytes(gzip.compress(start) + gzip.compress(piece * (10**7 // len(piece))) * 100)


FILES = {
    "wide.csv": (lambda p: p.write_text(",".join(f"c{i}" for i in range(100_000)) + "\n"), "limit is 2,000"),
    "wide.jsonl": (lambda p: p.write_text("\n".join(json.dumps({f"c{i}": 1}) for i in range(50_000))), "no key that many rows share"),
    "wider.jsonl": (lambda p: p.write_text((json.dumps({f"c{i}": 1 for i in range(5000)}) + "\n") * 30), "limit is 2,000"),
    "wide.parquet": (lambda p: pd.DataFrame([range(2001)]).rename(columns=str).to_parquet(p), "limit is 2,000"),
    "line.csv.gz": (lambda p: gigabyte(p, b"a,b\n1,", b"x"), "line 2 is longer than the limit"),
    "quote.csv.gz": (lambda p: gigabyte(p, b'a,b\n1,"', b"2,x\n"), "line 2 has a quote that is not closed within"),
    "line.jsonl.gz": (lambda p: gigabyte(p, b'{"a": "', b"x"), "line 1 is longer than the limit"),
    "far.xlsx": (far_cell, "limit is 20,000,000"),
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_files(tmp_path, name):
    make, message = FILES[name]
    make(tmp_path / name)
    assert message in refused(tmp_path, "init", name, "--row-unit", "--epsilon", 1, "--encoding", "utf-8")


def test_a_huge_cell_in_parquet(tmp_path):
    project = start(tmp_path, pd.DataFrame({"a": ["x" * 3_000_000]}).to_parquet(), "t.parquet")
    assert "limit is 2,000,000" in refused(tmp_path, "query", "SELECT COUNT(a) FROM t", "--epsilon", 1)
    assert spent(project) == 0


REQUESTS = {
    "length": (("query", "SELECT COUNT(*) FROM t WHERE a IN (" + "1," * 60_000 + "1)"), "limit is 100,000"),
    "nesting": (("query", "SELECT SUM(" + "(" * 20_000 + "a" + ")" * 20_000 + ") FROM t"), "100 levels"),
    "chain": (("query", "SELECT SUM(" + "a + " * 20_000 + "a) FROM t"), "100 levels"),
    "statements": (("query", "SELECT COUNT(*) FROM t;" * 101), "1 to 100"),
    "groups": (("query", "SELECT a, b, c, COUNT(*) FROM t GROUP BY ALL"), "1,000,000 groups"),
    "rows": (("synth", "t", "--rows", 10**12, "-o", "out.csv"), "20,000,000"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", REQUESTS)
def test_requests(tmp_path, name):
    project = start(tmp_path, "a,b,c\n1,2,3\n")
    for column in "abc":
        declare(project, "t", column, bounds=[1, 999])
    arguments, message = REQUESTS[name]
    assert message in refused(tmp_path, *arguments, "--epsilon", 1)
    assert spent(project) == 0


@pytest.mark.slow
def test_a_long_cell_and_many_columns_within_the_limits(tmp_path):
    header = ",".join(f"c{i}" for i in range(200))
    project = start(tmp_path, f"{header}\n{'é' * 900_000}{',x' * 199}\n")
    assert contents(project)[1] == [("é" * 900_000, *"x" * 199)]


def test_a_gzip_file_without_its_suffix_is_named(tmp_path):
    (file := tmp_path / "t.csv").write_bytes(gzip.compress(b"id,x\n1,2\n" * 50, mtime=0))
    with pytest.raises(dither.InputError, match=r"Rename it t\.csv\.gz"):
        dither.init(file, row_unit=True, epsilon=1, project=tmp_path)
