"""Canary and one-run audits, the demonstrations, and `dither audit` as a user runs it."""

import json
import math
import sys
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import cli, project_of, spent
from typer.testing import CliRunner

from dither import InputError
from dither._internal.audit.one_run import chance
from dither._internal.audit.publishers import groups_of
from dither._internal.cli import audits
from dither._internal.core.accounting import rho_for_epsilon
from dither._internal.core.mechanisms import Meter
from dither.experimental import audit_attacks, audit_synthesizer, audit_training

SECRET = "<b>ill</b> \x1b[31m$x$"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "u": np.arange(900) % 600,
            "age": rng.integers(18, 90, 900),
            "town": pd.Series(rng.choice(list("abcdefgh"), 900)).mask(rng.random(900) < 0.05),
            "state": rng.choice(["well", SECRET], 900, p=[0.7, 0.3]),
        }
    )
    return project_of(
        tmp_path_factory.mktemp("people"), frame, {"state": {"values": ["well", SECRET]}}, unit="u"
    )


def audit(*arguments):
    return CliRunner().invoke(audits.app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.slow
def test_a_canary_gives_away_synthesizers_that_copy_or_read_ranges_off_the_data(project):
    def resampled(rows):
        return pd.DataFrame(rows).sample(100, replace=True, random_state=rng)

    def within_the_range(rows):
        return [{"age": age} for age in rng.uniform(0, max(row["age"] for row in rows), 100)]

    def from_nothing(rows):
        return [{"age": age} for age in rng.uniform(0, 200, 100)]

    rng, plan = np.random.default_rng(0), project.synth("t", epsilon=1)
    for synthesizer in (resampled, within_the_range, from_nothing):
        bound = audit_synthesizer(plan, synthesizer, units=100, seed=0)
        assert bound.violated == (synthesizer is not from_nothing), bound
        assert "not private" in str(bound)
    with pytest.raises(InputError, match="SystemExit"):
        audit_synthesizer(plan, sys.exit)
    with pytest.raises(InputError, match="list of rows"):
        audit_synthesizer(plan, len)
    with pytest.raises(InputError, match=r"Project\.synth"):
        audit_synthesizer(project.query("SELECT COUNT(*) FROM t", epsilon=1))


def test_a_synthesizer_that_sees_no_ids_is_held_to_its_claim_for_one_row(project):
    def by_row(rows):
        return [{}] * (len(rows) + 30 + rng.geometric(1 - 1 / math.e) - rng.geometric(1 - 1 / math.e))

    rng = np.random.default_rng(0)
    for columns, rows in ((["age"], 1), (["u", "age"], 20)):
        bound = audit_synthesizer(project.synth("t", epsilon=1, columns=columns), by_row, units=20, seed=0)
        assert bound.violated == (rows > 1)
        assert f"with {rows} outlying row" in bound.evidence[0]


@pytest.mark.slow
@pytest.mark.parametrize("noise", [True, False])
def test_a_canary_gives_away_dithers_synthesizer_only_without_its_noise(tmp_path, monkeypatch, noise):
    project = project_of(tmp_path, {"a": [1, 2] * 20}, {"a": {"values": [1, 2, 3]}})
    if not noise:
        monkeypatch.setattr(Meter, "_noised", staticmethod(lambda source, values, distribution: values))
    bound = audit_synthesizer(project.synth("t", epsilon=0.1, delta=0), runs=20, seed=0)
    assert bound.ceiling > 0.1
    assert bound.violated == (not noise)
    assert spent(project) == 0


def dp_sgd(noise_share, steps=4, width=2000):
    """Full-batch DP-SGD at epsilon 1 for least squares. Canary i has feature i alone, and a huge label."""
    rng = np.random.default_rng(0)
    deviation = math.sqrt(steps / (2 * rho_for_epsilon(Fraction(1), Fraction(1, 10**6))))
    real, labels = rng.normal(size=(50, width)) / width**0.5, rng.normal(size=50)

    def train(canaries):
        x, y = np.vstack([real, np.eye(width)[canaries]]), np.append(labels, [100] * len(canaries))
        weights = np.zeros(width)
        for _ in range(steps):
            gradients = (x @ weights - y)[:, None] * x
            clipped = gradients / np.maximum(np.linalg.norm(gradients, axis=1, keepdims=True), 1)
            weights -= 0.1 * (clipped.sum(axis=0) + rng.normal(0, noise_share * deviation, width))
        return weights

    return train


@pytest.mark.parametrize(("noise_share", "violated"), [(1, False), (1 / 50, True)])
def test_one_run_catches_training_that_divides_its_noise_by_the_batch_size(noise_share, violated):
    bound = audit_training(dp_sgd(noise_share), np.take, range(2000), epsilon=1, delta="1e-6", seed=0)
    assert bound.violated == violated
    assert 0 < bound.lower_bound <= bound.ceiling


def test_one_run_accuses_as_rarely_as_promised():
    """Randomized response on each canary's membership is the worst that epsilon 1 allows."""

    def train(canaries):
        return np.isin(range(300), canaries) ^ (rng.random(300) < 1 / (1 + math.e))

    rng = np.random.default_rng(0)
    bounds = [
        audit_training(train, np.take, range(300), epsilon=1, confidence=0.8, seed=i).lower_bound
        for i in range(20)
    ]
    assert sum(bound > 1 for bound in bounds) <= 4
    assert np.median(bounds) > 0.7
    assert audit_training(list, lambda *_: 0, range(300), epsilon=1, seed=0).lower_bound == 0


def test_the_one_run_bound_against_its_formula():
    tail = stats.binom(100, math.e / (1 + math.e)).sf
    near = max((tail(85 - i - 1) - tail(84)) / i for i in range(1, 86))
    assert chance(85, 100, 1000, 1, 1e-4) == pytest.approx(tail(84) + 2 * 1000 * 1e-4 * near)


def test_groups_are_k_anonymous():
    codes, everyone = np.random.default_rng(0).integers(0, 9, (400, 3)), np.arange(400)
    groups = groups_of(codes, everyone, everyone, 5)
    assert all(i in group and 5 <= group.size < 20 for i, group in enumerate(groups))
    assert sum(map(len, {tuple(group) for group in groups})) == 400
    assert all(
        np.array_equal(groups_of(codes, everyone, everyone[i : i + 1], 5)[0], groups[i]) for i in range(9)
    )


@pytest.mark.slow
def test_the_demonstrations(project, tmp_path):
    ledger = (project.folder / "dither.ledger").read_bytes()
    result = audit("attacks", "t", "--quasi", "age", "--quasi", "town", "--sensitive", "state", "--epsilon", 0.2,
                   "-k", 2, "--targets", 100, "--seed", 0, "--json", "-o", tmp_path / "page.html", "--project", project.folder)  # fmt: skip
    shown = json.loads(result.stdout)
    assert (result.exit_code, shown["people"]) == (0, 600)
    membership, differencing, linkage = (
        [(one["present"] - one["absent"]) / one["targets"] for one in attack["attempts"]]
        for attack in shown["attacks"]
    )
    assert membership[:2] == [1, 1]
    assert differencing[0] > 0.8  # not every target is unique
    assert linkage[1] > 0.1
    assert all(gaps[2] < shown["most_gap"] + 0.1 for gaps in (membership, differencing, linkage))
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;ill" in page and "<b>" not in page
    assert "not private" in page and "not private" in shown["warning"]
    assert (project.folder / "dither.ledger").read_bytes() == ledger


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"quasi": "u"}, "never published"),
        ({"quasi": "state"}, "another as --sensitive"),
        ({"value": "wel"}, "Did you mean 'well'"),
        ({"sensitive": "age", "quasi": "town", "k": 50}, "commoner value"),
        ({"quasi": "town", "delta": 0}, "delta above 0"),
    ],
)
def test_demonstrations_that_cannot_work_are_refused(project, settings, message):
    with pytest.raises(InputError, match=message):
        audit_attacks(project, "t", **{"quasi": "age", "sensitive": "state", "epsilon": 1, **settings})


CODE = """
import dataclasses, random
from dither.experimental import custom_plan

@dataclasses.dataclass
class Coin:
    bias: "float"

rng = random.Random(0)
print("loaded")
def fair(x): return bool(x) ^ (rng.random() < Coin(0.3).bias)
def leaky(x): return "\\x1b[2J" if x else None
def stops(canaries): raise SystemExit(0)
def copied(rows): return rows
def train(canaries): return set(canaries)
def score(model, canary): return canary in model
def exact(project): return custom_plan(project, lambda t, m: {"n": len(t["t"].trusted_rows())}, epsilon=1)
"""


@pytest.fixture
def here(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(CODE)
    (tmp_path / "broken.py").write_text("import nothing_of_the_kind")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


@pytest.mark.slow
def test_a_violation_exits_with_1(here, project):
    passed = audit(
        "mechanism", "mine.py:fair", "--inputs", -1, 0, "--epsilon", 1, "--runs", 4000, "--seed", 0, "--json"
    )
    assert passed.exit_code == 0
    assert 0.6 < json.loads(passed.stdout)["lower_bound"] < math.log(7 / 3)
    folder = ("--units", 50, "--project", project.folder)
    for arguments in (
        (
            "mechanism",
            "mine.py:leaky",
            "--search",
            "number",
            "--epsilon",
            1,
            "--runs",
            400,
            "-o",
            "curve.svg",
        ),
        ("training", "mine.py:train", "mine.py:score", "--epsilon", 1),
        ("synth", "t", "--synthesizer", "mine.py:copied", "--epsilon", 1, *folder),
        ("replay", "--plan", "mine.py:exact", *folder),
    ):
        result = audit(*arguments)
        assert result.exit_code == 1
        assert "Violation found" in result.stdout and "\x1b" not in result.stdout
        assert ("not private" in result.stdout) == ("--project" in arguments)
    assert "Claimed: epsilon 1" in (here / "curve.svg").read_text(encoding="utf-8")
    assert spent(project) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("mechanism mine.py --inputs 0 1", "FILE.py:FUNCTION"),
        ("mechanism gone.py:f --inputs 0 1", "does not exist"),
        ("mechanism mine.py:fare --inputs 0 1", "no function 'fare'"),
        ("mechanism broken.py:f --inputs 0 1", "ModuleNotFoundError"),
        ("mechanism mine.py:fair --inputs 0 one", "not JSON"),
        ("mechanism mine.py:fair --inputs 0 1 -o curve.txt", ".png"),
        ("mechanism mine.py:score --inputs 0 1", "one argument"),
        ("training mine.py:score mine.py:train", "model = train"),
        ("training mine.py:train mine.py:score --canaries 3", "from 10"),
        (f"training mine.py:train mine.py:score --canaries {10**30}", "from 10"),
        ("training mine.py:stops mine.py:score", "SystemExit"),
        ("mechanism mine.py:fair --inputs 0 0", "are the same"),
        ("replay", "exactly one of"),
        ("replay --plan mine.py:exact", "sets the cost"),
    ],
)
def test_bad_input_is_explained(here, arguments, message):
    with pytest.raises(InputError, match=message):
        audit(*arguments.split(), "--epsilon", 1)


@pytest.mark.slow
@pytest.mark.parametrize("on_import", [False, True])
def test_code_under_audit_cannot_spend_the_real_budget(tmp_path, on_import):
    project = project_of(tmp_path, {"x": [1] * 50})
    code = 'def f(x): return dither.open().query("SELECT COUNT(*) FROM t", epsilon=1).release(fresh=True).to_dicts()'
    (tmp_path / "m.py").write_text(f"import dither\n{code}\n" + "f(0)" * on_import)
    done = cli("audit", "mechanism", "m.py:f", "--inputs", 0, 1, "--epsilon", 1, "--runs", 20, cwd=tmp_path)
    assert (done.returncode, "tried to spend" in done.stderr, project.ledger()["releases"]) == (2, True, [])
