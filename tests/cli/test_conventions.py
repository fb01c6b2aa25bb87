"""What all commands have in common: names of options, help, JSON and progress."""

import json
import os
import subprocess
import sys
from collections import defaultdict

import pytest
from support import cli, project_of, spent
from surface import commands

QUERY = "SELECT g, COUNT(*) AS n FROM t GROUP BY g"
LEAVES = {path: command for path, command in commands() if not hasattr(command, "commands")}


def flags(command):
    return {flag for option in command.params for flag in option.opts}


@pytest.fixture
def project(tmp_path):
    rows = {"g": ["a", "b"] * 500, "h": [True, False, False, True] * 250, "x, y": [1.5, 2, 3, 4] * 250}
    return project_of(tmp_path, rows, {"g": {"values": ["a", "b"]}, "x, y": {"bounds": [0, 5]}})


def printed(project, *arguments):
    done = cli(*arguments, "--json", cwd=project.folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_every_command_has_an_example_and_every_option_has_help():
    for path, command in list(commands())[1:]:
        assert f"Example: {path}" in command.help
        assert all(option.help for option in command.params if option.param_type_name == "option"), path


def test_no_summary_is_cut_short_on_a_narrow_terminal():
    assert [
        path for path, command in list(commands())[1:] if command.get_short_help_str(63).endswith("...")
    ] == []


def test_every_command_with_a_result_prints_json():
    without = {path for path, command in LEAVES.items() if "--json" not in flags(command)}
    assert without == {
        f"dither {name}" for name in ("demo", "serve", "collect encode", "registry plot", "registry export")
    }


def test_every_release_takes_the_same_options():
    releases = [command for command in LEAVES.values() if "--fresh" in flags(command)]
    assert len(releases) == 9
    for command in releases:
        assert {"--epsilon", "--rho", "--delta", "--dry-run", "--json", "--project"} <= flags(command)
        assert command.name == "open" or {"--during", "--output", "-o"} <= flags(command)


def test_a_short_flag_always_means_the_same():
    meanings = defaultdict(set)
    for command in LEAVES.values():
        for option in command.params:
            meanings[min(option.opts, key=len)].add(max(option.opts, key=len))
    assert (meanings["-o"], meanings["-f"]) == ({"--output"}, {"--file"})


@pytest.mark.slow
def test_a_release_as_json(tmp_path):
    # With declared values, noise alone would now and then add a row for the others.
    project = project_of(tmp_path, {"g": ["a", "b"] * 500})
    planned = printed(project, "query", QUERY, "--epsilon", 5, "--dry-run")
    assert (planned["cost"]["epsilon"], planned["refusal"], planned["label"]["status"]) == (
        5,
        None,
        "planned",
    )
    assert printed(project, "query", QUERY, "--epsilon", 2000, "--dry-run")["refusal"]
    assert printed(project, "query", QUERY, "--margin", 10)["cost"]["epsilon"] < 1
    assert not spent(project)

    first = printed(project, "query", QUERY, "--epsilon", 5)
    (table,) = first["tables"]
    assert [list(row) for row in table["rows"]] == [["g", "n", "n_low", "n_high"]] * 2
    assert (first["release"], first["reused"], first["files"], first["label"]["total"]["epsilon"]) == (
        1,
        False,
        {},
        5,
    )
    assert printed(project, "query", QUERY, "--epsilon", 5, "--dry-run")["stored"] == 1
    assert printed(project, "export")["tables"] == [table]
    written = printed(project, "query", QUERY, "--epsilon", 5, "-o", "a.csv")
    assert (written["reused"], written["tables"], written["files"]) == (True, [], {"result": "a.csv"})


@pytest.mark.slow
def test_models_streams_and_tokens_as_json(project):
    fitted = printed(project, "fit", "t", "--target", "h", "--epsilon", 5, "--save-model", "fit.json")
    assert fitted["label"]["kind"] == "fit"
    assert len(printed(project, "predict", "fit.json", "t.parquet")["tables"][0]["rows"]) == 1000
    printed(project, "synth", "t", "--epsilon", 5, "-o", "s.csv", "--save-model", "model.json")
    assert len(printed(project, "sample", "model.json", "--rows", 3)["tables"][0]["rows"]) == 3

    assert printed(project, "stream", "open", "s", "t", "--steps", 3, "--epsilon", 5)["release"] == 3
    step = printed(project, "stream", "add", "s", "t.parquet", "--batch", "first")
    assert (step["step"], step["batch"]) == (1, "first")
    assert printed(project, "stream", "export", "s")["tables"] == step["tables"]
    assert printed(project, "stream", "close", "s")["ended"]

    assert printed(project, "token", "add", "team", "--epsilon", 1)["token"].startswith("dither_")
    assert printed(project, "token", "revoke", "team")[0]["status"] == "revoked"
    assert printed(project, "budget", "--epsilon", 1001, "--reason", "More")["budget"]["epsilon"] == 1001


def test_a_new_project_as_json(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text(f"who,{name}\n1,2.5\n1,3\n")
    made = json.loads(cli("init", "a.csv", "--unit", "who", "--epsilon", 1, "--json", cwd=tmp_path).stdout)
    assert (made["schema"]["a"]["a"], made["ledger"]["left"]["epsilon"]) == ("number", 1)
    assert list(json.loads(cli("add", "b.csv", "--json", cwd=tmp_path).stdout)["schema"]) == ["b"]


@pytest.mark.parametrize("given", ["g,h", ["g", "h"], ["g, h"], ("G", "h,")], ids=str)
def test_lists_of_columns_take_commas_or_repeats(project, given):
    assert (
        project.synth("t", epsilon=1, columns=given).label == project.synth("t", epsilon=1, drop="x, y").label
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ("fit", "t", "--target", "h", "--epsilon", 1, "-o", "m.json", "--save-model", "m.json"),
        ("sample", "m.json", "-o", "./m.json"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_one_file_is_not_put_to_two_uses(project, arguments):
    (project.folder / "m.json").write_text("kept")
    assert cli(*arguments, cwd=project.folder).returncode == 2
    assert (spent(project), (project.folder / "m.json").read_text()) == (0, "kept")


def at_a_terminal(folder, typed, *arguments):
    """The exit status, standard output, and what was shown on the terminal that is standard input and error."""
    screen, device = pytest.importorskip("pty", exc_type=ImportError).openpty()
    command, environment = [sys.executable, "-m", "dither", *arguments], {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdin=device, stderr=device, stdout=subprocess.PIPE
    ) as process:
        os.close(device)
        os.write(screen, typed)
        shown = b""
        try:
            while more := os.read(screen, 4096):
                shown += more
        except OSError:  # Linux's way to say that the other end has closed
            pass
        os.close(screen)
        return process.wait(), process.stdout.read().decode(), shown.decode()


@pytest.mark.slow
def test_a_terminal_gets_a_bar_and_a_chance_to_stop(project):
    hopeless = ("query", 'SELECT h, AVG("x, y") FROM t GROUP BY h', "--epsilon", "0.001")
    status, output, shown = at_a_terminal(project.folder, b"n\n", *hopeless)
    assert (status, output, spent(project)) == (2, "", 0)
    before, _, _ = shown.partition("Go on anyway?")
    assert "Reading the files" in before and before.rindex("\x1b[?25h") > before.rindex(
        "\x1b[?25l"
    )  # the bar has made way
    status, output, _ = at_a_terminal(project.folder, b"y\n", *hopeless)
    assert (status, output[:2], "\x1b" in output) == (0, "h,", False)
    assert "\x1b" not in cli(*hopeless, "--fresh", cwd=project.folder).stderr
