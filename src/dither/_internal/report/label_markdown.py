"""A label as Markdown, to go beside a data set or in a model card."""

import re

from dither._internal.core.release import Label
from dither._internal.pages.text import one_line
from dither._internal.report import label as words

# Marks that act anywhere in a line, the starts of bare links, and marks that act only at its start.
_ACTIVE = re.compile(r"[\\`*_\[\]<>&|~$#@]|:(?=//)|(?<=www)\.|^[-+=]", re.IGNORECASE)


def label_markdown(label: Label) -> str:
    blocks = ["# Privacy label", _as_text(words.title(label))]
    parts = [
        ("", words.plain_fields(label)),
        ("## Summary", words.summary_fields(label)),
        ("## Details for experts", [("Request", label.request), *words.detail_fields(label)]),
    ]
    for title, fields in parts:
        blocks.append(title)
        for heading, content in fields:
            if isinstance(content, str) and content:
                blocks.append(f"**{_ended(heading)}** {_as_text(content)}")
            elif content:
                blocks += [f"**{_ended(heading)}**", "\n".join(f"- {_as_text(item)}" for item in content)]
    return "\n\n".join(filter(None, blocks))


def _ended(heading: str) -> str:
    return heading if heading.endswith("?") else f"{heading}:"


def _as_text(text: str) -> str:
    """On one line, with nothing that Markdown would obey."""
    escaped = _ACTIVE.sub(r"\\\g<0>", one_line(text))
    return re.sub(r"^(\d+)([.)])", r"\1\\\2", escaped)  # or it would start a numbered list
