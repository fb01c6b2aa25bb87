"""Results at a Python prompt and in a notebook."""

import html

import pytest
from support import project_of, spent

import dither
from dither.experimental import audit_attacks, audit_mechanism, audit_replay

NASTY = "<script>$x$</script>"


@pytest.fixture
def project(tmp_path):
    declared = {"g": {"values": [NASTY, "\x1b[2J", *map(str, range(28))]}}
    return project_of(tmp_path, {"g": [NASTY] * 50, "<i>": range(50)}, declared, unit_name="<b>pupil")


def test_a_release_shows_its_cost_and_its_first_rows(project):
    release = project.query(
        'SELECT g AS "<u>", COUNT(*) AS n FROM t GROUP BY g ORDER BY n DESC', epsilon=500
    ).release()
    for shown in (repr(release), str(release), html.unescape(release._repr_html_())):
        assert "Release 1: epsilon 500" in shown and "the first 20 of 30 rows" in shown and NASTY in shown
        assert "NOT PRIVATE" not in shown
    assert "\x1b" not in repr(release)
    assert release._repr_html_().count("<tr>") == 21
    assert "stored on" in repr(project.recall())


def test_a_seeded_release_says_so(project):
    release = project.query("SELECT COUNT(*) FROM t", epsilon=1).release(seed=1)
    assert "NOT PRIVATE" in repr(release) and "NOT PRIVATE" in release._repr_html_()


@pytest.mark.slow
def test_users_text_stays_text_in_a_notebook(project):
    release = project.query(
        'SELECT g AS "<u>", COUNT(*) FROM t GROUP BY g ORDER BY 2 DESC', epsilon=500
    ).release()
    for shown in (project, release, release.label):
        assert not any(tag in shown._repr_html_() for tag in ("<script", "<i>", "<u>", "<b>"))
    assert "Each &lt;b&gt;pupil is protected" in project._repr_html_()
    assert "<h1>Privacy label</h1>" in html.unescape(release.label._repr_html_())


def test_advice_prints_as_its_command_does_and_looking_is_free(project):
    plan = project.query("SELECT COUNT(*) AS n FROM t", epsilon=1)
    for shown, words in (
        (project, "epsilon 1000"),
        (project.ledger(), "Budget  "),
        (plan, "It would cost epsilon 1"),
        (plan.label, "In plain words"),
        (dither.explain(epsilon=1), "73.2%"),
        (project.check(data=False), "1000"),
        (project.tradeoff("SELECT COUNT(*) AS n FROM t", epsilon=[1]), "73.2%"),
    ):
        assert words in repr(shown) and repr(shown) == str(shown) and "=" not in repr(shown).splitlines()[0]
    assert not spent(project)


@pytest.mark.slow
def test_an_audit_prints_its_verdict(tmp_path):
    project = project_of(tmp_path, {"g": ["a", "b", "c"] * 20, "ill": [True, False] * 30})
    bound = audit_mechanism(lambda count: count, [0, 1], epsilon=1, runs=400, seed=0)
    replay = audit_replay(project.query("SELECT COUNT(*) AS n FROM t", epsilon=1), seed=0)
    attacks = audit_attacks(project, "t", quasi="g", sensitive="ill", epsilon=1, targets=5, seed=0)
    for shown, start in ((bound, "Violation found"), (replay, "No violation"), (attacks, "Attacks on ill")):
        assert repr(shown).startswith(start) and repr(shown) == str(shown)
    assert "Steward only" in repr(replay) and "Steward only" in repr(attacks)
    assert "Membership: Exact counts of 5 or more +100%" in repr(attacks)
