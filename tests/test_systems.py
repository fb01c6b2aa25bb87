"""What differs on Windows and macOS. Each test runs on every system, and simulates what that one lacks."""

import errno
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import pytest
from support import is_private, project_of, spent

import dither
from dither._internal import atomic, cli, owner_only
from dither._internal.cli.wildcards import expand_wildcards
from dither._internal.core.ledger import sqlite as ledger_file
from dither._internal.errors import InputError, is_disk_full
from dither._internal.files.write.names import folder_names
from dither._internal.owner_only import private_folder
from dither._internal.sqlite_files import sqlite_uri

WINDOWS = sys.platform == "win32"
COUNT = "SELECT COUNT(*) AS n FROM t"


@pytest.fixture
def as_windows(monkeypatch):
    """For writing files. Gives the set of those that are open in another program."""
    in_use = set()
    system = SimpleNamespace(is_open=in_use.__contains__, flush_folder=lambda folder: None)
    monkeypatch.setattr(atomic, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(atomic, "windows", system, raising=False)
    monkeypatch.setattr(atomic, "_PAUSES", (0, 0, 0))
    return in_use


@pytest.mark.parametrize("path", [r"\\files\stats\a b\dither.ledger", r"\\?\C:\100% é#\dither.ledger"])
def test_sqlite_is_given_no_server_name_and_the_path_as_it_was(path):
    parts = urlsplit(sqlite_uri(PureWindowsPath(path), "mode=rw"))
    assert (parts.netloc, unquote(parts.path), parts.query) == ("", path, "mode=rw")


def test_sqlite_opens_a_path_with_the_characters_of_a_uri(tmp_path):
    file = tmp_path / "100% é#&=.sqlite"
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 7")
    for path in [file] if WINDOWS else [file, Path(f"/{file}")]:  # two slashes, as a network path has
        with closing(sqlite3.connect(sqlite_uri(path, "mode=ro"), uri=True)) as database:
            assert database.execute("PRAGMA user_version").fetchone() == (7,)


def test_a_charge_asks_for_a_full_flush_and_then_syncs_the_removal_of_the_journal(tmp_path, monkeypatch):
    project, synced = project_of(tmp_path, {"x": range(99)}), []
    with ledger_file.FileStore(tmp_path / "dither.ledger").transaction(write=True) as transaction:
        settings = [
            transaction.database.execute(f"PRAGMA {name}").fetchone() for name in ("fullfsync", "synchronous")
        ]
    assert settings == [(1,), (3,)]
    monkeypatch.setattr(ledger_file, "sync_folder", lambda folder: synced.append([*folder.glob("*-journal")]))
    project.ledger()
    assert not synced
    project.query(COUNT, epsilon=1).release()
    assert synced and not any(synced)


@pytest.mark.parametrize("supported", [True, False])
def test_macos_flushes_the_drive_for_a_file_and_its_folder(tmp_path, monkeypatch, supported):
    asked = []

    def control(descriptor, command):
        asked.append(command)
        if not supported:
            raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr(atomic, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(atomic, "fcntl", SimpleNamespace(fcntl=control, F_FULLFSYNC=51), raising=False)
    atomic.write_text(tmp_path / "state", "a\nb\r\n")
    assert asked == [51] * (1 if WINDOWS else 2)  # Windows cannot open the folder in that way
    assert (tmp_path / "state").read_bytes() == b"a\nb\r\n"


def test_on_macos_what_is_private_inherits_no_access_list(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(owner_only, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(owner_only.subprocess, "run", lambda command, **_: asked.append(command[1:]))
    owner_only.private_folder(tmp_path / "state")
    owner_only.private_file(tmp_path / "report.html")
    assert asked == [["-N", tmp_path / "state"], ["-N", tmp_path / "report.html"]]


@pytest.mark.parametrize("name", ["con.csv", "NUL.2026.csv", "at 09:30.csv", "why?.csv", "open.csv"])
def test_an_output_that_windows_cannot_write_is_refused_at_the_start(tmp_path, as_windows, name):
    (tmp_path / "open.csv").touch()
    as_windows.add(tmp_path / "open.csv")
    atomic.check_writable(tmp_path / "console.csv", [".csv"])
    with pytest.raises(
        InputError, match="is open in another" if name == "open.csv" else "Windows does not allow"
    ):
        atomic.check_writable(tmp_path / name, [".csv"])


@pytest.mark.parametrize("refusals", [3, 4])
def test_a_rename_on_windows_outlasts_a_short_reader(tmp_path, monkeypatch, as_windows, refusals):
    target, replace, left = tmp_path / "a.csv", Path.replace, [refusals]
    target.write_text("old")

    def stubborn(source, target):
        if left[0]:
            left[0] -= 1
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", stubborn)
    if refusals == 3:
        atomic.write_text(target, "new")
    else:
        with pytest.raises(InputError, match="Close any program that has it open"):
            atomic.write_text(target, "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["new" if refusals == 3 else "old"]


def test_a_file_that_is_really_open_is_replaced_once_it_is_closed(tmp_path):
    (target := tmp_path / "a.csv").write_text("old")
    with target.open() as reader:
        (closer := threading.Timer(0.05, reader.close)).start()
        atomic.write_text(target, "new")
        closer.join()
    assert target.read_text() == "new"


def test_only_the_owner_can_read_what_is_private(tmp_path):
    project_of(tmp_path, {"x": range(99)}).query(COUNT, epsilon=1).release()
    atomic.write_text(tmp_path / "report.html", "", private=True)
    (restored := tmp_path / "restored").mkdir()
    assert not is_private(restored) or WINDOWS  # where the temporary folder is private already
    kept = ["dither.ledger", ".dither", ".dither/answers/1", "report.html"]
    assert all(map(is_private, [private_folder(restored), *(tmp_path / name for name in kept)]))


def test_a_change_shows_even_if_the_size_and_the_time_of_writing_are_kept(tmp_path):
    (table := tmp_path / "t.csv").write_text("x\n" + "1\n" * 99)
    project = dither.init(table, row_unit=True, epsilon=9, project=tmp_path)
    project.query(COUNT, epsilon=1).release()
    before = table.stat()
    table.write_text("x\n" + "2\n" * 99)
    os.utime(table, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(InputError, match="have changed since"):
        project.query(COUNT, epsilon=1).release()
    assert spent(project) == 1


def test_a_star_in_an_argument_is_never_expanded(monkeypatch):
    given = {}
    monkeypatch.setattr(cli, "app", given.update)
    monkeypatch.setattr(sys, "stdout", None)
    monkeypatch.setattr(sys, "stderr", None)
    cli.main()
    assert given["windows_expand_args"] is False


def test_patterns_among_the_files_of_a_command(tmp_path):
    for name in ("b.txt", "a.txt", "[a].txt"):
        (tmp_path / name).touch()
    found = expand_wildcards([tmp_path / name for name in ("?.txt", "[a].txt", "*.csv")])
    assert [path.name for path in found] == ["a.txt", "b.txt", "[a].txt", "*.csv"]


@pytest.mark.slow
def test_a_pipe_gets_utf8_whatever_the_code_page_is(tmp_path):
    project_of(tmp_path, {"x": range(99)})
    command = [sys.executable, "-m", "dither", "query", "--epsilon", "1"]
    code_page = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done, failed = (
        subprocess.run([*command, sql], cwd=tmp_path, env=code_page, capture_output=True)
        for sql in ('SELECT COUNT(*) AS "人数" FROM t', 'SELECT COUNT(*) FROM "Łódź"')
    )
    assert done.stdout.startswith("人数\n".encode()) and "Łódź".encode() in failed.stderr


def test_classes_keep_folders_of_their_own_where_case_and_last_dots_are_ignored():
    wanted = ["Cat", "cat", "cat.", "a/b", "a:b", "aux", "nul.x", "", "big dog"]
    assert folder_names(wanted) == ["Cat", "cat_2", "cat-", "a-b", "a-b_2", "aux_2", "nul-x", "-", "big dog"]


def test_a_full_disk_in_the_words_of_windows():
    assert is_disk_full(
        Exception('IO Error: Could not write file "x": There is not enough space on the disk.')
    )
    assert is_disk_full(OSError(errno.ENOSPC, "Der Datenträger ist voll"))
    assert not is_disk_full(OSError(errno.EACCES, "Access is denied"))
