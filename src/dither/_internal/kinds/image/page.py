"""Synthetic images beside real ones, as a page."""

import base64
import io

import numpy as np
from PIL import Image

from dither._internal.kinds.image.trusted.comparison import ImageComparison, Labelled
from dither._internal.pages.html import render

_ACROSS, _CLASSES = 10, 20
_MEANINGS = {
    "classes": "The share of images that would have to change their class",
    "mlp": "The accuracy that a perceptron with 100 hidden units loses, by learning from the synthetic images",
    "cnn": "The same, for a network of two convolutions",
}


def images_html(comparison: ImageComparison) -> str:
    commonest = np.sort(np.argsort(-np.bincount(comparison.real.labels), kind="stable")[:_CLASSES])
    rows = [
        (comparison.classes[label], _strip(comparison.real, label), _strip(comparison.made, label))
        for label in commonest
    ]
    return render("images.html", e=comparison.scores, meanings=_MEANINGS, rows=rows)


def _strip(images: Labelled, label: int) -> str:
    """The first few of a class, side by side, as a PNG in base 64."""
    shown = images.pixels[np.flatnonzero(images.labels == label)[:_ACROSS]]
    strip = np.hstack(np.pad(shown, ((0, _ACROSS - len(shown)), (0, 0), (0, 1), (0, 0)), constant_values=255))  # type: ignore[call-overload]
    Image.fromarray(strip[..., 0] if strip.shape[2] == 1 else strip).save(content := io.BytesIO(), "PNG")
    return base64.b64encode(content.getvalue()).decode()
