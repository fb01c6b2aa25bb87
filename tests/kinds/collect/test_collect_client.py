"""The client: its collection, its cap, what it remembers, and its state under races, kills and damage."""

import base64
import errno
import json
import math
import signal
import subprocess
import sys
from datetime import date
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hardship import Running, command, limit_files, signal_at
from support import is_private

from dither import BudgetError, InputError, LedgerError
from dither._internal.core.noise import SeededSource
from dither._internal.kinds.collect.trusted.methods import METHODS
from dither._internal.kinds.collect.trusted.reports import send
from dither._internal.spec import calendar
from dither.client import Client, Collection, new_collection


def body(line):
    return base64.b64decode(line.split(":")[-1])


def collection_of(method="response", **options):
    domain = {"listed": {"values": ["a", "b", "c"]}, "number": {"bounds": (0, 10)}, "text": {}}[
        METHODS[method].domain
    ]
    return new_collection("test", method=method, **{"epsilon": 2} | domain | options)


def test_the_client_is_light(tmp_path):
    collection_of().write(tmp_path / "c.toml")
    code = """
import sys
from dither.client import Client
from dither._internal.cli import app
app(["collect", "encode", "c.toml", "a", "--state", "s"], standalone_mode=False)
print([name for name in ("duckdb", "scipy", "matplotlib") if name in sys.modules])
"""
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert printed[0].startswith("dither:1:report:") and printed[1:] == ["[]"]


class Unspeakable:
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize("method", METHODS)
def test_any_value_gives_a_report_like_any_other(tmp_path, method):
    odd = ["a", None, "", math.nan, -math.inf, 10**5000, "\ud800", b"\xff", [1], "x" * 10**5, Unspeakable()]
    client = Client(collection_of(method, reports=len(odd)), tmp_path / "state")
    lines = [client.encode(value) for value in odd]
    assert len({(len(line), line.rpartition(":")[0]) for line in lines}) == 1
    assert len({body(line)[:16] for line in lines}) == len(odd)


def test_spellings_of_a_listed_value():
    method = collection_of(values=["é", 3, "true"])._method
    assert method.codes([" e\u0301 ", 3.0, "3.0", True, "É"]).tolist() == [0, 1, 1, 2, 3]


def test_numpy_and_pandas_values_are_spelled_as_plain_ones():
    method = collection_of("sketch")._method
    theirs = [np.float32(3), np.float32("nan"), pd.NA, pd.NaT]
    assert method.codes(theirs).tolist() == method.codes([3, None, None, None]).tolist()


def test_the_cap_holds_across_restarts(tmp_path):
    collection, state = collection_of(epsilon="0.1", reports=3), tmp_path / "state"
    for _ in range(3):
        Client(collection, state).encode("a")
    before = state.read_bytes()
    with pytest.raises(BudgetError, match="cap of 3"):
        Client(collection, state).encode("a")
    assert state.read_bytes() == before and is_private(state)
    assert Client(collection, state).status().items() >= {"sent": 3, "epsilon": 0.3, "cap": 0.3}.items()


def test_the_daily_cap_does_not_renew_when_the_clock_goes_back(tmp_path, monkeypatch):
    client, outcomes = Client(collection_of(reports=9, per_day=1), tmp_path / "state"), []
    for day in (5, 5, 4, 5, 6):
        monkeypatch.setattr(calendar, "today", lambda _, day=day: date(2026, 1, day))
        try:
            outcomes.append(bool(client.encode("a")))
        except BudgetError:
            outcomes.append(False)
    assert outcomes == [True, False, False, False, True]


def test_averaging_reveals_only_the_remembered_answer(tmp_path):
    collection = collection_of(
        "rappor", epsilon=None, reports=1000, settings={"f": 0.5, "p": 0.25, "q": 0.75}
    )
    state, lines = tmp_path / "state", []
    for restart in range(10):
        lines += next(
            send(collection, state, SeededSource(restart), "client", ["a"] * 100, [""] * 100).blocks
        )[0].split()
    reports = [int.from_bytes(body(line.decode())[16:34]) for line in lines]
    majority = sum((sum(report >> bit & 1 for report in reports) > 500) << bit for bit in range(144))
    (answer,) = json.loads(state.read_text())["clients"][""]["answers"].values()
    assert majority == int(answer, 16) and (majority % 2**128).bit_count() > 15 and len(set(reports)) == 1000
    assert Client(collection, state).status()["epsilon"] == pytest.approx(4 * math.log(3))


def test_a_new_value_past_the_limit_is_neither_silent_nor_paid_for(tmp_path):
    client = Client(collection_of("sketch", reports=6, remember=2), tmp_path / "state")
    a, b, c, again, d = (body(client.encode(value))[16:] for value in ("a", "b", "c", "a", "d"))
    assert a != b == c and again == a == d
    assert client.status().items() >= {"sent": 5, "remembered": 2, "epsilon": 4, "cap": 4}.items()


def test_a_drifting_number_is_rounded_by_one_lasting_offset(tmp_path):
    collection, names = collection_of("mean", reports=2, remember=2), list(map(str, range(4000)))
    for seed, value in enumerate((5, 5.5)):
        send(collection, tmp_path / "state", SeededSource(seed), "unit", [value] * 4000, names)
    clients = json.loads((tmp_path / "state").read_text())["clients"].values()
    assert sum(len(client["answers"]) == 2 for client in clients) == pytest.approx(200, abs=50)  # not 2,000


def test_reports_leave_in_no_order(tmp_path):
    sent = send(
        collection_of(epsilon=40), tmp_path / "state", SeededSource(0), "row", ["a"] * 50 + ["b"] * 50
    )
    said = [body(line.decode())[18] for line in next(sent.blocks)[0].split()]
    assert sum(said) == 50 and 15 < sum(said[:50]) < 35


CHANGES = [{"reports": 9}, {"epsilon": 3}, {"name": "new"}, {"values": ["b", "a", "c"]}, {"salt": "0" * 16}]


@pytest.mark.parametrize("change", CHANGES, ids=lambda change: next(iter(change)))
def test_a_changed_collection_cannot_use_the_state(tmp_path, change):
    collection = collection_of(reports=2, remember=1)
    Client(collection, tmp_path / "state").encode("a")
    with pytest.raises(LedgerError, match="belongs to the collection 'test'"):
        Client(Collection.model_validate(collection.model_dump() | change), tmp_path / "state").encode("a")
    reworded = Collection.model_validate(collection.model_dump() | {"reason": "why", "epsilon": "2.00"})
    assert Client(reworded, tmp_path / "state").status()["sent"] == 1


def test_rows_cannot_be_encoded_again_as_units(tmp_path):
    collection = collection_of()
    send(collection, tmp_path / "state", SeededSource(0), "row", ["a"])
    with pytest.raises(LedgerError, match="keeps the budget of a file's rows"):
        send(collection, tmp_path / "state", SeededSource(0), "unit", ["a"], ["ann"])


DAMAGE = {
    "empty": lambda text: "",
    "cut": lambda text: text[:-30],
    "edited": lambda text: text.replace('"sent": 1', '"sent": 0'),
    "other": lambda text: "[]",
    "deep": lambda text: "[" * 10**5,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_state_is_never_reset(tmp_path, damage):
    client, state = Client(collection_of(reports=5), tmp_path / "state"), tmp_path / "state"
    client.encode("a")
    state.write_text(damaged := DAMAGE[damage](state.read_text()))
    with pytest.raises(LedgerError, match="is damaged"):
        client.encode("a")
    assert state.read_text() == damaged


ENCODE = ("collect", "encode", "c.toml", "a", "--state", "state")


def test_racing_processes_share_one_cap_and_one_answer(tmp_path):
    collection_of("sketch", reports=4, remember=1).write(tmp_path / "c.toml")
    done = [each.wait() for each in [Running(tmp_path, ENCODE) for _ in range(7)]]
    assert sorted(each.status for each in done) == [0] * 4 + [3] * 3
    assert len({body(each.stdout)[16:] for each in done if each.stdout}) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")
def test_no_report_leaves_before_its_charge_is_on_disk(tmp_path):
    collection_of(reports=50).write(tmp_path / "c.toml")
    client = Client(tmp_path / "c.toml", tmp_path / "state")
    client.encode("a")
    full = command(tmp_path, *ENCODE, hardship=partial(limit_files, 10))
    assert (full.status, full.stdout) == (2, "") and "the disk is full" in full.stderr
    step = 1
    while (done := command(tmp_path, *ENCODE, hardship=partial(signal_at, signal.SIGKILL, step))).status:
        assert (done.status, done.stdout) == (-signal.SIGKILL, "")
        step += 1
    assert step > 3 and done.stdout and client.status()["sent"] == 3  # one kill came just after the charge


REFUSED = [
    ({"epsilon": None}, "epsilon is missing"),
    ({"epsilon": "nan"}, "epsilon must be"),
    ({"values": ["a", " a"]}, "listed twice"),
    ({"values": ["a", ""]}, "one is empty"),
    ({"other": "z"}, "names one of the values"),
    ({"reports": 0}, "greater than or equal to 1"),
    ({"bounds": (0, 1)}, "takes no bounds"),
    ({"method": "mean", "bounds": 5}, "two numbers"),
    ({"method": "rappor", "reports": "3"}, "valid integer"),
    ({"trust": "shuffle"}, "needs a min_batch"),
    ({"min_batch": 100}, "go with a trust of"),
    ({"trust": "shuffle", "min_batch": 100, "reports": 2, "remember": 1}, "can be linked"),
    ({"method": "sketch", "trust": "two-aggregator", "min_batch": 100}, "a share would hold"),
    ({"method": "sketch", "settings": {"bukets": 8}}, "Did you mean 'buckets'"),
    ({"method": "sketch", "settings": {"buckets": 100}}, "power of two"),
    ({"method": "mean", "bounds": (1, 1)}, "first bound"),
    ({"method": "mean", "settings": {"flip": "nan"}}, "must be a number"),
    ({"method": "rappor", "settings": {"f": 0, "p": 0.5, "q": 0.75}}, "f above 0"),
    ({"method": "rappor", "epsilon": 1, "settings": {"f": 0.5, "p": 0.5, "q": 0.75}}, "more than is stated"),
]


@pytest.mark.parametrize(("options", "words"), REFUSED, ids=[words for _, words in REFUSED])
def test_bad_collections_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        collection_of(**options)


@pytest.mark.parametrize("method", METHODS)
def test_a_collection_is_the_same_once_written_and_read(tmp_path, method):
    odd = {"values": ['"', "a\nb", "\\", "\x7f", "😀", "=1"]} if METHODS[method].domain != "number" else {}
    collection, path = collection_of(method, reason="it's", **odd), tmp_path / "c.toml"
    collection.write(path)
    with pytest.raises(InputError, match="exists"):
        collection_of().write(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert (read := Collection.read(path)).id == collection.id and read.values == collection.values


def test_a_reason_typed_in_another_encoding_can_be_written(tmp_path):
    collection_of(reason="caf\udce9").write(tmp_path / "c.toml")
    assert Collection.read(tmp_path / "c.toml").reason == "caf?"


def test_a_collection_that_cannot_be_written_is_bad_input_and_removes_nothing(tmp_path, monkeypatch):
    collection, path = collection_of(), tmp_path / "c.toml"
    collection.write(path)
    with pytest.raises(InputError, match="Cannot write"):
        collection.write(path / "inside.toml")

    def no_descriptor(*arguments, **options):
        raise OSError(errno.EMFILE, "Too many open files")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="Too many open files"):
        patch.setattr(type(path), "open", no_descriptor)
        collection.write(path)
    assert Collection.read(path).id == collection.id


def test_a_collection_and_its_client_print_in_a_line(tmp_path):
    collection = collection_of(values=map(str, range(1000)), reports=3)
    assert str(collection) == repr(collection)
    assert repr(collection) == (
        f"<Collection 'test' ({collection.id}): randomized response at epsilon 2 a report, "
        "and 6 in all for a client that sends 3>"
    )
    state = tmp_path / "state"
    assert (
        repr(Client(collection, state)) == f"<Client of 'test' ({collection.id}), with its state in {state}>"
    )


def test_a_changed_copy_of_a_collection_has_its_own_noise_and_id():
    first = collection_of(epsilon=8)
    copy = first.model_copy(update={"epsilon": 1})
    assert (first._method.once, copy._method.once) == (8, 1) and copy.id != first.id == first.model_copy().id
