"""The forms in which a label can be written, by the file's suffix."""

from collections.abc import Callable
from pathlib import Path

from dither._internal.atomic import write_text
from dither._internal.core.release import Label
from dither._internal.report.label_markdown import label_markdown
from dither._internal.report.label_page import label_html


def _yaml(label: Label) -> str:
    from dither._internal.advice.opendp import label_yaml

    return label_yaml(label)


LABEL_FORMS: dict[str, Callable[[Label], str]] = {
    ".html": label_html,
    ".json": Label.to_json,
    ".md": label_markdown,
    ".yaml": _yaml,
    ".yml": _yaml,
}


def save_label(label: Label, path: Path) -> None:
    write_text(path, LABEL_FORMS[path.suffix.lower()](label).rstrip() + "\n")
