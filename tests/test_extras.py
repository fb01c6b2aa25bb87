"""The command that a missing extra is named with."""

import json
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import PureWindowsPath

import pytest

from dither._internal.errors import InputError, needing
from dither._internal.extras import how_to_install, shell_path

LISTED = [
    "numpy>=2.2",
    "psycopg[binary]<4,>=3.2; extra == 'server'",
    "psutil>=6; (sys_platform != 'linux') and extra == 'server'",
    "pytest; extra == 'server-tests'",
]


@pytest.mark.skipif(not shutil.which("sh") or sys.platform == "win32", reason="needs a POSIX shell")
@pytest.mark.parametrize("folder", ["plain", "Ann's $HOME (old) & é"])
def test_a_shell_hands_pip_the_libraries_and_never_dither(tmp_path, monkeypatch, folder):
    (tmp_path / folder).mkdir()
    python = tmp_path / folder / "python"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{tmp_path}/echo.py" "$@"\n')
    python.chmod(0o700)
    (tmp_path / "echo.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setattr(metadata, "requires", lambda name: LISTED)
    with (
        pytest.raises(InputError, match="Serving needs absent_library") as refusal,
        needing("server", "Serving"),
    ):
        __import__("absent_library")
    command = str(refusal.value).partition("run: ")[2]
    given = json.loads(subprocess.check_output(["sh", "-c", command], cwd=tmp_path))
    assert given == [
        "-m",
        "pip",
        "install",
        "psycopg[binary]<4,>=3.2",
        "psutil>=6; (sys_platform != 'linux')",
    ]


@pytest.mark.parametrize(
    ("path", "written"),
    [
        (r"C:\work\.venv\Scripts\python.exe", "C:/work/.venv/Scripts/python.exe"),
        (r"C:\Program Files (x86)\python.exe", r'C:"\Program Files (x86)\python.exe"'),
        (r"\\files\home\ann\python.exe", r'\\files\home"\ann\python.exe"'),
    ],
)
def test_a_windows_path_never_starts_with_a_quote(path, written):
    assert shell_path(PureWindowsPath(path)) == written


def test_the_installed_copy_lists_its_libraries_in_the_form_that_is_read():
    assert how_to_install("pandas").endswith('pip install "pandas>=2.2.2"')


def test_a_copy_that_is_not_installed_points_at_its_own_folder(monkeypatch):
    def absent(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "requires", absent)
    assert how_to_install("spark").endswith('pip install ".[spark]"')
