"""The server, the shuffler and the aggregators, on honest files and hostile ones, and the commands round them."""

import base64
import csv
import gzip
import json
import os
import tracemalloc
from importlib.resources import files
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest
import typer
import yaml
from scipy import stats

from dither import BudgetError, InputError, LedgerError
from dither._internal.cli import collect as collecting
from dither._internal.cli import main
from dither._internal.core.noise import SeededSource
from dither._internal.kinds.collect.label import collection_label
from dither._internal.kinds.collect.trusted import batches, intake
from dither._internal.kinds.collect.trusted.reports import send
from dither._internal.kinds.collect.trusted.used_ids import Used
from dither._internal.report.label import label_text
from dither._internal.report.label_page import label_html
from dither.client import new_collection
from dither.collect import estimate

HELD = ["a"] * 60 + ["b"] * 30 + ["z"] * 10


def made(**options):
    return new_collection("test", **{"epsilon": 40, "values": ["a", "b"], "reports": 9} | options)


def reports(folder, collection, values=HELD, seed=0):
    """The lines for each recipient."""
    blocks = send(collection, folder / f"{collection.id}.state", SeededSource(seed), "row", values).blocks
    return [b"".join(side).splitlines(keepends=True) for side in zip(*blocks, strict=True)]


def written(path, lines):
    path.write_bytes(b"".join(lines))
    return path


def counts(found):
    return {row["value"]: round(row["estimate"]) for row in found.to_dicts()}


def altered(line, place, byte):
    head, _, body = line.rpartition(b":")
    raw = bytearray(base64.b64decode(body))
    raw[place] = byte
    return head + b":" + base64.b64encode(raw) + b"\n"


def test_bad_lines_are_counted_and_change_nothing(tmp_path):
    collection = made()
    (good,), ((spare, *_),) = reports(tmp_path, collection), reports(tmp_path, collection, seed=1)
    bad = {
        "malformed": [b"\xff\x00junk\n", spare[:-5] + b"\n", spare[:-3] + b"==\n", spare[:-2] + b"!\n", altered(spare, 20, 1)],
        "too long": [b"x" * 3_000_000 + spare, b" " * 500_000 + spare],
        "of another version": [spare.replace(b":1:", b":2:")],
        "of another collection": reports(tmp_path, made())[0][:3],
        "of another kind": [spare.replace(b":report:", b":shuffled:")],
        "impossible": [altered(spare, 18, 3)],
        "repeated": [good[0], good[0], altered(good[1], 18, 2)],
    }  # fmt: skip
    mixed = [*good[:50], *(line for lines in bad.values() for line in lines), b"\n", *good[50:]]
    (tmp_path / "in").mkdir()
    written(tmp_path / "in" / "1.txt", [*good[:2], *mixed[2:]])
    written(tmp_path / "in" / "2.txt", [spare[:-2] + b"\n" + b"A\n", spare[:-3] + b"==\n"])
    found = estimate(collection, tmp_path / "in")
    assert counts(found) == {"a": 60, "b": 30, None: 10} and found.label.collection.accepted == 100
    assert found.label.collection.rejected == {why: len(lines) for why, lines in bad.items()} | {
        "malformed": 8
    }


IMPOSSIBLE = [
    ("unary", {}, 0, 1),
    ("hashing", {}, 2, 4),
    ("hadamard", {}, 0, 1),
    ("sketch", {}, 0, 4),
    ("hadamard-sketch", {}, 4, 2),
    ("rappor", {"reports": 1}, 1, 32),
    ("words", {}, 0, 5),
    ("mean", {"values": None, "bounds": (0, 1)}, 0, 2),
    ("histogram", {"values": None, "bounds": (0, 1)}, 0, 127),
]


@pytest.mark.parametrize(
    ("method", "options", "place", "byte"), IMPOSSIBLE, ids=[each[0] for each in IMPOSSIBLE]
)
def test_each_method_rejects_a_payload_that_no_client_sends(tmp_path, method, options, place, byte):
    collection = made(method=method, epsilon=2, **options)
    (lines,) = reports(tmp_path, collection)
    path = written(tmp_path / "r.txt", [altered(lines[0], 16 + place, byte), *lines[1:]])
    facts = estimate(collection, path, candidates=["a"] if method == "words" else None).label.collection
    assert (facts.accepted, facts.rejected) == (99, {"impossible": 1})


SAVED = {
    "crlf.txt": lambda text: text.replace(b"\n", b"\r\n"),
    "joined.txt": lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b" \n\n\xef\xbb\xbf", 1).rstrip(),
    "powershell.txt": lambda text: text.decode().encode("utf-16"),
    "packed.gz": gzip.compress,
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(tmp_path, name):
    collection = made()
    found = estimate(
        collection, written(tmp_path / name, [SAVED[name](b"".join(reports(tmp_path, collection)[0]))])
    )
    assert counts(found) == {"a": 60, "b": 30, None: 10} and not found.label.collection.rejected


def test_an_estimate_of_zero_has_no_sign(tmp_path):
    collection = made()
    found = estimate(collection, written(tmp_path / "r.txt", reports(tmp_path, collection, ["a"])[0]))
    assert [str(row["estimate"]) for row in found.to_dicts()] == ["1.0", "0.0", "0.0"]


@pytest.mark.slow
def test_memory_does_not_grow_with_the_files(tmp_path, monkeypatch):
    """Repeats are still found across blocks. DuckDB's own memory is held to its limit, and is not traced here."""
    monkeypatch.setattr(intake, "_WAITING", 5000)
    monkeypatch.setattr(intake, "block_rows", lambda width: 7000)
    collection = made(epsilon=2, method="unary")
    (lines,) = reports(tmp_path, collection, HELD * 1500)
    paths = [written(tmp_path / "r.txt", lines)] * 3 + [tmp_path / "line.gz"]
    paths[-1].write_bytes(gzip.compress(b"x" * 40_000_000, 1))
    tracemalloc.start()
    facts = estimate(collection, paths).label.collection
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (facts.accepted, facts.rejected) == (150_000, {"repeated": 300_000, "too long": 1}) and peak < 12e6


def test_a_shuffler_hides_order_and_ids_and_uses_no_report_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "block_rows", lambda width: 64)
    collection = made(values=range(300), method="response", trust="shuffle", min_batch=200)
    (lines,) = reports(tmp_path, collection, range(300))
    lines.sort(key=lambda line: base64.b64decode(line.split(b":")[-1])[16:])

    def shuffle(chosen, name):
        inbox = [written(tmp_path / "inbox", chosen)]
        return batches.shuffle(collection, inbox, tmp_path / "used", tmp_path / name, SeededSource(1))

    with pytest.raises(BudgetError, match=r"has 199 reports.*at least 200"):
        shuffle(lines[:199] * 2, "small")
    assert not (tmp_path / "small").exists() and shuffle(lines[:250], "batch").accepted == 250
    bodies = [base64.b64decode(line.split(":")[-1]) for line in (tmp_path / "batch").read_text().split()]
    order = [int.from_bytes(body[16:19]) for body in bodies]
    assert sorted(order) == list(range(250)) and stats.spearmanr(order, range(250)).pvalue > 0.001
    assert not {body[:16] for body in bodies} & {
        base64.b64decode(line.split(b":")[-1])[:16] for line in lines
    }
    assert sum(counts(estimate(collection, [tmp_path / "batch"] * 2)).values()) == 250
    with pytest.raises(BudgetError, match="250 used in an earlier batch"):
        shuffle(lines, "overlapping")
    with pytest.raises(InputError, match="cannot be made again"):
        shuffle(lines, "batch")
    with pytest.raises(InputError, match="only the batches"):
        estimate(collection, tmp_path / "inbox")
    for damaged in (b"", (tmp_path / "used").read_bytes()[:-16]):
        (tmp_path / "used").write_bytes(damaged)
        with pytest.raises(LedgerError, match="is damaged"):
            shuffle(lines, "again")


def test_no_batch_is_beside_its_output_before_its_ids_are_on_disk(tmp_path, monkeypatch):
    """A kill would leave it there, and the next batch would overlap it."""
    collection, outbox, seen = made(trust="shuffle", min_batch=50), tmp_path / "outbox", []
    inbox = [written(tmp_path / "inbox", reports(tmp_path, collection)[0])]
    outbox.mkdir()
    monkeypatch.setattr(Used, "add", lambda *_: seen.extend(file.read_bytes() for file in outbox.iterdir()))
    batches.shuffle(collection, inbox, tmp_path / "used", outbox / "batch", SeededSource(1))
    assert b"".join(seen) == bytes((outbox / "batch").stat().st_size)


def listed(folder, collection, shares):
    for side, lines in zip("ab", shares, strict=True):
        inbox = [written(folder / side, lines)]
        batches.roster(collection, side, inbox, folder / f"{side}.used", folder / f"{side}.roster")


def added(folder, collection, side, rosters="ab", name="sum"):
    paths, output = [folder / f"{each}.roster" for each in rosters], folder / f"{side}.{name}"
    batches.add_up(collection, side, [folder / side], paths, folder / f"{side}.used", output)
    return output


def summed(folder, collection, shares):
    listed(folder, collection, shares)
    return [added(folder, collection, side) for side in "ab"]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["response", "hashing"])
def test_two_aggregators_add_up_the_shares_that_both_hold(tmp_path, method):
    settings = {"buckets": 1024} if method == "hashing" else {}
    collection = made(trust="two-aggregator", min_batch=50, method=method, settings=settings)
    first, second = reports(tmp_path, collection, ["a"] * 60)
    sums = summed(tmp_path, collection, [first[2:] + first[5:9], second[:-3]])
    found = estimate(collection, sums + sums[:1])
    assert counts(found)["a"] == found.label.collection.accepted == 55
    with pytest.raises(InputError, match="half of a batch"):
        estimate(collection, sums[:1])
    with pytest.raises(InputError, match="not an aggregator's sum"):
        estimate(collection, tmp_path / "a")
    with pytest.raises(BudgetError, match="55 used in an earlier batch"):
        added(tmp_path, collection, "b", name="again")


def test_the_sums_fit_though_an_inbox_changes_after_its_roster(tmp_path):
    collection = made(trust="two-aggregator", min_batch=50)
    first, second = reports(tmp_path, collection)
    listed(tmp_path, collection, [first[:90], second])
    written(tmp_path / "a", first[1:])
    with pytest.raises(InputError, match="1 shares on both rosters are not in these files"):
        added(tmp_path, collection, "a")
    written(tmp_path / "a", first)
    with pytest.raises(InputError, match="Give --roster twice"):
        added(tmp_path, collection, "a", rosters="b")
    sums = [added(tmp_path, collection, side) for side in "ab"]
    assert sum(counts(estimate(collection, sums)).values()) == 90


@pytest.mark.parametrize("value", ["a", "b"])
def test_one_share_is_uniform_whatever_the_value(tmp_path, value):
    shares = reports(tmp_path, made(trust="two-aggregator", min_batch=2), [value] * 2000)
    for lines, width in zip(shares, (32, 12), strict=True):
        raw = np.array([list(base64.b64decode(line.split(b":")[-1])[16 : 16 + width]) for line in lines])
        assert min(stats.chisquare(np.bincount(column % 16, minlength=16)).pvalue for column in raw.T) > 1e-5


def test_a_sum_that_no_reports_could_make_is_refused(tmp_path):
    collection = made(trust="two-aggregator", min_batch=50)
    first, second = reports(tmp_path, collection)
    with pytest.raises(InputError, match="false shares"):
        estimate(collection, summed(tmp_path, collection, [first, [altered(second[0], 17, 0), *second[1:]]]))


def test_the_label_shows_one_report_beside_all():
    label = collection_label(made(epsilon="0.1", reports=30, reason="<script>"))
    assert (label.guarantee.epsilon, label.total.epsilon, label.trust.model) == (0.1, 3, "local")
    assert "epsilon 3, delta 0, over the 30 reports" in label_text(label)
    assert "&lt;script&gt;" in label_html(label) and "All 30 that a client may send" in label_html(label)
    jsonschema.validate(
        label.to_dict(),
        json.loads(files("dither._internal.advice").joinpath("label.schema.json").read_text()),
    )


def test_the_label_says_what_remembering_does_not_hide():
    label = collection_label(made(method="rappor", epsilon=1, reports=365, remember=3))
    assert (label.guarantee.epsilon, label.total.epsilon) == pytest.approx((1, 6), rel=1e-5)
    assert label.unit.relation == "replace-values-same-pattern" and "when they change" in label.risk.sentence
    assert collection_label(made(remember=1)).unit.relation == "replace-values"


def test_the_label_claims_a_crowds_gain_only_where_there_is_one():
    label = collection_label(made(epsilon=4, reports=1, trust="shuffle", min_batch=10**5, delta="1e-6"))
    assert 0.169 < label.guarantee.epsilon < 0.176 and label.total.delta == 1e-6
    assert label.collection.local_total.epsilon == 4 and "If the shuffler works with" in label.risk.sentence
    small = collection_label(made(epsilon=4, reports=2, trust="shuffle", min_batch=10))
    assert (small.total.epsilon, small.total.delta) == (8, 0)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(
        {"who": np.arange(3000) // 2, "pet": ["cat", "cat", "=dog()"] * 1000, "age": np.arange(3000) % 30}
    )
    table.to_csv("t.csv", index=False)

    def run(line, status=0):
        monkeypatch.setattr("sys.argv", ["dither", "collect", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed.out + printed.err * ("--json" not in line)

    return run


@pytest.mark.slow
def test_text_whose_lines_look_like_rows_is_read_as_the_refusal_advises(run):
    Path("m.csv").write_text('id,pet,age\n1,"x,y\n2,z,3\n",4\n5,cat,6\n7,dog,8\n')
    run("new c.toml --values cat,dog --epsilon 2")
    for line in (
        "encode c.toml --file m.csv --column pet --row-unit --state s",
        "simulate m.csv pet --epsilon 2",
    ):
        assert "give --multiline" in run(line, 2)
        run(f"{line} --multiline")


def test_from_a_new_collection_to_its_estimates_and_label(run):
    assert "epsilon 30" in run("new c.toml --values cat,=dog() --epsilon 30")
    encode = "encode c.toml --file t.csv --column pet --unit who --state s"
    assert "something other than reports" in run(f"{encode} -o {written(Path('notes'), [b'mine'])}", 2)
    assert "this command's inputs" in run(f"{encode} -o s.lock", 2)
    assert "is not one" in run(f"{encode} -o {os.devnull}", 2)
    assert "Cannot write" in run(f"{encode} -o nowhere/r.txt", 2)
    assert "1,500 were past their unit's cap" in run(f"{encode} -o r.txt")
    assert "Every unit has reached the cap" in run(f"{encode} -o r.txt", 3)
    with Path("r.txt").open("a") as file:
        file.write("dither:1:rep")
    run("encode c.toml emu --state mine -o r.txt")
    assert json.loads(run("status c.toml --state mine --json"))["sent"] == 1
    assert "1,501 accepted. Rejected: 1 malformed" in run(
        "estimate c.toml r.txt --intervals -o e.csv --label l.yaml"
    )
    rows = list(csv.reader(Path("e.csv").read_text().splitlines()))
    assert rows[0] == ["value", "estimate", "estimate_low", "estimate_high"]
    assert [row[:2] for row in rows[1:]] == [["cat", "1000.0"], ["'=dog()", "500.0"], ["", "1.0"]]
    assert (
        yaml.safe_load(Path("l.yaml").read_text())["deployment"]["deployment_model"]["model_name"] == "Local"
    )
    assert json.loads(run("label c.toml --json"))["collection"]["reports"] == 1


@pytest.mark.slow
def test_the_commands_of_a_shuffler_and_of_two_aggregators(run):
    run("new s.toml --method sketch --epsilon 30 --trust shuffle --min-batch 3000")
    run("encode s.toml --file t.csv --column pet --row-unit --state s -o r.txt")
    assert json.loads(run("shuffle s.toml r.txt --state used -o batch --json")) == {
        "accepted": 3000,
        "rejected": {},
    }
    assert "--candidates" in run("estimate s.toml batch", 2)
    Path("pets.txt").write_text("cat\r\n\r\nemu\r\n")
    found = json.loads(run("estimate s.toml batch --candidates pets.txt --consistent --json"))["estimates"]
    assert {row["value"]: row["estimate"] for row in found} == pytest.approx({"cat": 2000, "emu": 0}, abs=25)
    run("new p.toml --bounds 0 30 --epsilon 30 --trust two-aggregator --min-batch 1000")
    assert "Give -o twice" in run("encode p.toml --file t.csv --column age --row-unit --state p -o a", 2)
    assert "Give -o twice" in run("encode p.toml 7 --state mine", 2)
    run("encode p.toml --file t.csv --column age --row-unit --state p -o a -o b")
    assert "other than shares for aggregator A" in run("encode p.toml 7 --state mine -o b -o a", 2)
    assert "other than reports" in run("encode s.toml cat --state mine -o batch", 2)
    assert not Path("mine").exists()
    for side in "ab":
        run(f"roster p.toml {side} --side {side} --state {side}.used -o {side}.roster")
    both = "--roster b.roster --roster a.roster"
    for side in "ab":
        run(f"sum p.toml {side} --side {side} {both} --state {side}.used -o {side}.sum")
    (row,) = json.loads(run("estimate p.toml a.sum b.sum --json"))["estimates"]
    assert row["estimate"] == pytest.approx(14.5, abs=1.5)


@pytest.mark.slow
def test_simulate_needs_no_project_and_says_that_it_is_not_private(run):
    assert "NOT PRIVATE" in run("simulate t.csv age --epsilon 2 -o e.parquet")
    found = pd.read_parquet("e.parquet")
    assert list(found) == ["value", "estimate"] and found["value"].tolist() == list(range(30))
    assert abs(found["estimate"].mean() - 100) < 50 and Path("e.png").read_bytes().startswith(b"\x89PNG")
    drawn = json.loads(run("simulate t.csv pet --epsilon 30 --weight age --clients 10000 --seed 1 --json"))
    assert (drawn["private"], drawn["clients"]) == (False, 10000)
    figures = dict.fromkeys(("estimate", "estimate_low", "estimate_high"), pytest.approx(3563, abs=200))
    assert drawn["estimates"][0] == {"value": "=dog()", **figures}
    assert "Did you mean 'pet'" in run("simulate t.csv pets --epsilon 2", 2)
    assert "does not hold numbers" in run("simulate t.csv pet --epsilon 2 --bounds 0 1", 2)
    assert "among this command's inputs" in run("simulate t.csv pet --epsilon 2 -o t.csv", 2)


def test_simulate_says_when_noise_hides_every_count(run):
    assert "--bounds" in run("simulate t.csv age --epsilon 0.5 --seed 1")
    assert "--bounds" not in run("simulate t.csv age --epsilon 5 --seed 1")


def test_every_command_and_option_is_documented():
    manual = (Path(__file__).parents[2].parent / "docs" / "collect.md").read_text("utf-8")
    for name, command in typer.main.get_command(collecting.app).commands.items():
        assert f"dither collect {name}" in manual and f"Example: dither collect {name}" in command.help
        for option in command.params:
            assert option.param_type_name == "argument" or any(flag in manual for flag in option.opts), (
                option.opts
            )
