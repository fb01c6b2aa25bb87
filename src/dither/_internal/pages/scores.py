"""The scores of synthetic data of trips, graphs and images, as text."""

from collections.abc import Mapping
from typing import Any

from dither._internal.pages.text import grid

_CAPITALS = ("mlp", "cnn")
_TEACHERS = {"from_synthetic": "synthetic", "from_real": "real", "baseline": "nothing (a baseline)"}


def score_title(name: str) -> str:
    """A score's name in JSON, as a page writes it."""
    title = " ".join(word.upper() if word in _CAPITALS else word for word in name.split("_"))
    return title[0].upper() + title[1:]


def score_figure(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:,.3f}"


def scores_text(scores: Mapping[str, Any]) -> str:
    """Each side's figures, what can be learned from each, and their distances. Names are those of the JSON."""
    parts = []
    if "real" in scores:
        sides = scores["real"], scores["synthetic"]
        rows = [[name, *(score_figure(side[name]) for side in sides)] for name in scores["real"]]
        parts.append(grid(["figure", "real", "synthetic"], rows, [False, True, True]))
    if learned := scores.get("prediction") or scores.get("classification"):
        target = scores.get("attribute") or "the next place"
        rows = [[teacher, f"{learned[key]:.1%}"] for key, teacher in _TEACHERS.items()]
        parts.append(grid([f"predicting {target}, learned from", "accuracy"], rows, [False, True]))
    rows = [[name, f"{value:.3f}"] for name, value in scores["distances"].items() if value is not None]
    parts.append(grid(["distance", "0 is best"], rows, [False, True]))
    return "\n\n".join(parts)


WARNING = (
    "Steward only: these scores come from the raw data and are not private. They prove nothing about privacy, "
    "and changing settings because of them is not covered by the guarantee."
)
