"""Explaining a guarantee, and working back from a risk."""

import json
import math

import pytest
from support import cli
from typer.testing import CliRunner

from dither import InputError, explain
from dither._internal.advice.spans import Timetable
from dither._internal.cli import app
from dither._internal.core.release import Guarantee
from dither._internal.report.advice import explanation_text
from dither._internal.spec import Loss


def test_the_command_converts_names_the_conversion_and_plots(tmp_path):
    result = cli("explain", "--rho", 0.25, "--delta", "1e-10", "--json", "-o", "curve.png", cwd=tmp_path)
    found = json.loads(result.stdout)
    assert (round(found["epsilon"], 3), found["conversion"]) == (4.697, "Canonne-Kamath-Steinke")
    assert [round(method["epsilon"], 3) for method in found["methods"]] == [4.697, 5.049, 4.492]
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_a_schedule_becomes_its_total():
    found = explain("epsilon 2, twice a day, 90 days")
    assert (found.epsilon, found.delta, found.releases) == (360, 0, 180)
    assert [method.composition for method in found.methods] == ["plain", "zcdp", "optimal"]
    assert "epsilon 360, delta 0 (plain sum)" in explanation_text(found)
    assert "name only" in found.verdict


@pytest.mark.parametrize(
    ("text", "releases"),
    [
        ("Twice daily for 90 days", 180),
        ("every 6 hours for 1 month", 122),
        ("4 times a day, 31 days", 124),
        ("monthly over two years", 24),
        ("weekly for a year", 53),
        ("once per 6 months for 5 years", 10),
        ("1,000 reports per hour, 1 day", 24_000),
    ],
)
def test_schedules(text, releases):
    assert Timetable.parse(text).releases == releases


@pytest.mark.parametrize(
    ("options", "epsilon", "delta"),
    [
        ({"epsilon": 0.1, "delta": 1e-6, "releases": 3}, 0.3, 3e-6),
        ({"epsilon": 0.1, "releases": 100, "composition": "optimal", "total_delta": 1e-6}, 4.7746, 1e-6),
        ({"epsilon": 0.1, "releases": 50, "composition": "zcdp", "total_delta": 1e-10}, 4.6969, 1e-10),
        ({"epsilon": 0.15, "releases": 3000, "composition": "bounded-range"}, 34.884, 1e-9),
        ({"alpha": 10, "epsilon": 0.5, "releases": 2, "delta": 1e-5}, 1.9180, 1e-5),
        ({"mu": 0.5, "releases": 100, "delta": 1e-5}, 33.104, 1e-5),
        ({"rho": 0.25, "omega": 4, "delta": 1e-10}, 7.9255, 1e-10),
        ({"rho": 0.16, "group": 4, "delta": 1e-10}, 17.158, 1e-10),
        ({"epsilon": 0.5, "delta": 1e-6, "group": 4}, 2, 9.8487e-6),
        ({"epsilon": 6.8, "delta": 1e-6, "sample": 0.124}, 4.7204, 1.24e-7),
        ({"epsilon": 4, "shuffle": 100_000, "delta": 1e-6}, 0.16981, 1e-6),
        ({"truth": 0.75, "choices": 3790}, 9.3385, 0),
        ({"sigma": 2, "sample": 0.1, "releases": 500, "delta": 1e-6}, 6.2167, 1e-6),
    ],
    ids=str,
)
def test_totals(options, epsilon, delta):
    found = explain(**options)
    assert (found.epsilon, found.delta) == pytest.approx((epsilon, delta), rel=1e-4, abs=0)
    assert str(found._guarantee) in explanation_text(found)


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("epsilon 2, twice a day for 90 days.", {"epsilon": 2, "schedule": "twice a day for 90 days"}),
        ("epsilon 1, 1,000 releases --sample 0.7%", {"epsilon": 1, "releases": 1000, "sample": 0.007}),
        ("--epsilon 1 --shuffle 1e3", {"epsilon": 1, "shuffle": 1000}),
        ("--max-guess 75% --composition Plain", {"max_guess": 0.75, "composition": "plain"}),
    ],
)
def test_amounts_are_read_as_people_write_them(words, options):
    result = CliRunner().invoke(app, ["explain", *words.split(), "--json"], catch_exceptions=False)
    assert json.loads(result.stdout) == explain(**options).to_dict()


def test_a_large_delta_is_not_called_conservative():
    assert "conservative" in explain(epsilon=1, delta=1e-6).verdict
    assert "one record in 100 " in explain(epsilon=1, delta=0.01).verdict


def test_the_rho_that_is_allowed_leaves_room_for_the_given_delta():
    rho = explain(max_guess=0.75, delta=0.05, releases=4).allowance.rho
    assert 0.749 < Guarantee.of(Loss.parse(None, 4 * rho, 0.2)).attack.best_guess <= 0.75


def test_members_of_a_group_are_sampled_one_by_one():
    one = explain(epsilon=0.5, sample=0.1).epsilon
    assert explain(epsilon=0.5, sample=0.1, group=4).epsilon == pytest.approx(4 * one)


def test_sampling_a_zcdp_release_never_costs_more_and_keeps_its_delta():
    whole, sampled = (explain(rho=0.1, releases=20, delta=1e-6, sample=rate) for rate in (1, 0.001))
    assert (sampled.epsilon < whole.epsilon / 3, sampled.delta <= 1e-6) == (True, True)
    assert explain(rho=0.1, releases=20, delta=1e-6, sample=0.9).epsilon == whole.epsilon


def test_risk_is_that_of_the_matching_randomized_response():
    found = explain(epsilon=math.log(3), prior=0.25, fpr=0.25)
    risk = found.risk
    assert (found.randomized_response.truth, risk.best_guess, risk.true_positive_rate) == pytest.approx(
        [0.75] * 3
    )
    assert (risk.belief_after, risk.belief_exception) == (pytest.approx(0.5), 0)
    assert explain(epsilon=1, delta=0.01).risk.belief_after == 1


@pytest.mark.parametrize(
    ("limit", "figure"),
    [("max_guess", "best_guess"), ("max_tpr", "true_positive_rate"), ("max_belief", "belief_after")],
)
@pytest.mark.parametrize("options", [{}, {"releases": 12, "group": 2}], ids=str)
def test_backwards_finds_the_largest_budget_within_the_risk(limit, figure, options):
    allowance = explain(**{limit: 0.7}, **options).allowance.to_dict()
    assert allowance.pop("record_epsilon") == pytest.approx(allowance["epsilon"] / 2, rel=0.003)
    for currency, amount in allowance.items():
        within, beyond = (
            getattr(explain(**{currency: amount * f}, **options).risk, figure) for f in (1, 1.003)
        )
        assert within <= 0.7 < beyond


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"epsilon": "nan"},
        {"mu": "inf"},
        {"epsilon": 1, "rho": 1},
        {"epsilon": 1, "max_guess": 0.7},
        {"rho": 1, "delta": 0},
        {"rho": 1, "alpha": 2},
        {"rho": 1, "shuffle": 100},
        {"rho": 1, "omega": 3, "group": 3},
        {"rho": 1, "composition": "optimal"},
        {"alpha": 2, "epsilon": 1, "group": 2},
        {"epsilon": 1, "releases": 10**30},
        {"epsilon": 1, "sample": "nan"},
        {"epsilon": 1, "delta": 1e-3, "releases": 10, "total_delta": 1e-3},
        {"epsilon": 1, "schedule": "twice a day"},
        {"epsilon": 1, "schedule": "every minute for 900 years"},
        {"epsilon": 1, "schedule": "epsilon 2, daily for a week"},
        {"epsilon": 1, "epsilom": 1},
        {"truth": 0.5},
        {"epsilon": 1, "releases": 9, "sample": 0.5, "composition": "bounded-range"},
        {"truth": 0.75, "releases": 100, "composition": "bounded-range"},
        {"epsilon": 1, "releases": 3, "schedule": "10 releases"},
        {"epsilon": 1, "releases": "1.25e1"},
        {"epsilon": 1, "schedule": 10},
        {"max_tpr": 0.001},
        {"max_guess": 0.51, "delta": 0.4},
    ],
    ids=str,
)
def test_bad_questions_are_refused(options):
    with pytest.raises(InputError):
        explain(**options)


@pytest.mark.parametrize(
    "options",
    [
        {"epsilon": 1e6, "delta": 0.5, "releases": 10**7, "group": 10**6, "sample": 1e-9},
        {"epsilon": 1e-6, "releases": 10**7, "total_delta": 1e-100},
        {"epsilon": 1e-6, "shuffle": 10**8, "releases": 2, "group": 2},
        {"epsilon": 30, "shuffle": 2},
        {"rho": 1e6, "releases": 10**7, "group": 10**6, "delta": 1e-100},
        {"mu": 1e3, "sample": 0.5, "delta": 0.5},
        {"rho": 1e-12, "delta": 0.5, "sample": 0.5, "group": 2},
    ],
    ids=str,
)
def test_extremes_give_finite_figures(options):
    found = explain(**options)
    assert all(0 <= method.epsilon < math.inf and 0 <= method.delta <= 1 for method in found.methods)
    assert "nan" not in explanation_text(found).lower()
