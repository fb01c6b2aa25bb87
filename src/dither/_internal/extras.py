"""The command that installs an extra, written so that sh, zsh, cmd and PowerShell all read it alike.

It names the extra's libraries and never Dither, as a package index may hold somebody else's package of that name.
"""

import re
import shlex
import shutil
import sys
from importlib import metadata, util
from pathlib import Path, PurePath


def how_to_install(extra: str) -> str:
    """A sentence that ends in the command."""
    python = shell_path(Path(sys.executable))
    if util.find_spec("pip") is None and shutil.which("uv"):  # whose environments have no pip
        install = f"uv pip install --python {python}"
    else:
        install = f"{python} -m pip install"
    if not (libraries := _libraries(extra)):  # Dither is run from its source
        return (
            f'To add the extra `{extra}`, run this in the folder of Dither\'s source: {install} ".[{extra}]"'
        )
    quoted = " ".join(f'"{library}"' for library in libraries)
    return f"To add the extra `{extra}`, run: {install} {quoted}"


def shell_path(path: PurePath) -> str:
    """The absolute path of a program. It never starts with a quote, which PowerShell would take for mere text."""
    if re.fullmatch(r"(\w:)?(/[\w.-]+)+", path.as_posix()):
        return path.as_posix()
    if path.drive:
        return f'{path.drive}"{str(path).removeprefix(path.drive)}"'
    return "/" + shlex.quote(str(path).removeprefix("/"))


def _libraries(extra: str) -> list[str]:
    """As the installed copy of Dither lists them, each with any condition of its own."""
    try:
        requirements = metadata.requires("dither") or []
    except metadata.PackageNotFoundError:
        return []
    marker = re.compile(rf"(;| and) extra == '{re.escape(extra)}'$")
    return [marker.sub("", each) for each in requirements if marker.search(each)]
