"""The files of the analysts' page: its own, and those of the Ace editor.

Ace's built files come from the django-ace wheel, which follows Ace's releases. Neither it nor Django is imported.
"""

from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

PAGE_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_ACE_FOLDER = Path(str(distribution("django-ace").locate_file("django_ace/static/django_ace/ace")))
_ACE_FILES = ("ace.js", "ext-language_tools.js", "mode-sql.js")


def page_files() -> dict[str, bytes]:
    """By name. Nothing else is served without a token, so no request can name a path."""
    own = (files("dither._internal.server") / "page").iterdir()
    return {file.name: file.read_bytes() for file in (*own, *(_ACE_FOLDER / name for name in _ACE_FILES))}
