"""Plots in one style, as files or as SVG inside a page. Matplotlib is slow to import, so import this late."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, NullFormatter

from dither._internal.atomic import check_writable, replacing

PLOT_SUFFIXES = (".png", ".svg", ".pdf")
COLOURS = ("#14635b", "#c2571a", "#3b6fb6", "#8a4f9e", "#a38a00", "#566072")

REAL_AND_MADE: Any = ({"label": "Real", "color": COLOURS[5]}, {"label": "Synthetic", "color": COLOURS[1]})

_STYLE: Any = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.grid": True,
    "axes.axisbelow": True,
    "date.converter": "concise",
    "grid.color": "#e6e9ee",
    "legend.frameon": False,
    "savefig.dpi": 150,
    "svg.hashsalt": "dither",  # the same plot gives the same bytes
    "text.parse_math": False,  # users' text with a $ in it stays text; log axes need a plain formatter
}


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@contextmanager
def drawing(width: float = 7, height: float = 4) -> Iterator[Figure]:
    """A figure of this size in inches. Draw on it inside the block, where the style applies."""
    with _styled():
        yield Figure((width, height), layout="constrained")


def plain_log(axes: Axes, which: str) -> None:
    """Logarithmic "x", "y" or "xy" axes, with plain numbers on them."""
    for name in which:
        if not np.isfinite(getattr(axes.dataLim, f"minpos{name}")):
            continue  # there is nothing to show
        axes.set(**{f"{name}scale": "log"})
        axis = getattr(axes, f"{name}axis")
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
        axis.set_minor_formatter(NullFormatter())


def save(figure: Figure, path: Path, *, private: bool = False) -> None:
    check_writable(path, PLOT_SUFFIXES)
    with _styled(), replacing(path, private=private) as draft:
        figure.savefig(draft, format=path.suffix.lower()[1:])


def inline_svg(figure: Figure) -> Markup:
    text = io.StringIO()
    with _styled():
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])
