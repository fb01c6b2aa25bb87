"""An image as a cell of text: HEIGHTxWIDTHxCHANNELS, a colon, and the pixels' bytes in hexadecimal."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.files.table import Table
from dither._internal.spec import image_size

Pixels = NDArray[np.uint8]
"""By image, row, column and channel."""

_HEAD = re.compile(r"(\d\d?)x(\d\d?)x([13]):")


def as_cells(pixels: Pixels) -> NDArray[Any]:
    head = "{}x{}x{}:".format(*pixels.shape[1:])
    return np.array([head + image.tobytes().hex() for image in pixels], object)


def as_pixels(cells: Sequence[str | None], shape: Sequence[int]) -> Pixels:
    """An image of another size is resampled by itself, and a cell that is no image is black."""
    height, width, channels = image_size(shape)
    pixels = np.zeros((len(cells), height, width, channels), np.uint8)
    for target, cell in zip(pixels, cells, strict=True):
        if not (cell and (head := _HEAD.match(cell))):
            continue
        size = tuple(map(int, head.groups()))
        try:
            image = np.frombuffer(bytes.fromhex(cell[head.end() :]), np.uint8).reshape(size)
        except ValueError:
            continue
        if image.size:
            target[:] = image if size == target.shape else resampled(image, height, width, channels)
    return pixels


def resampled(image: Pixels, height: int, width: int, channels: int) -> Pixels:
    from PIL import Image

    picture = as_picture(image).convert("L" if channels == 1 else "RGB")
    resized = picture.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(resized).reshape(height, width, channels)


def as_picture(image: Pixels) -> Any:
    from PIL import Image

    return Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)


def in_shape(pixels: Pixels, shape: Sequence[int]) -> Pixels:
    """As an array whose rows have the declared shape."""
    return (pixels.transpose(0, 3, 1, 2) if channels_first(shape) else pixels).reshape(len(pixels), *shape)


def channels_first(shape: Sequence[int]) -> bool:
    return len(shape) == 3 and tuple(shape) != image_size(shape)


def as_arrays(table: Table, shape: Sequence[int]) -> tuple[Pixels, NDArray[Any]]:
    pixels, labels = in_shape(as_pixels(table["x"].tolist(), shape), shape), table["y"].data
    return pixels, labels.astype(str) if labels.dtype == object else labels
