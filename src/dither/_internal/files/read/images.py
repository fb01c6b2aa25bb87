"""Labelled images as a table, from an .npz file or a folder of class folders, and back.

The column `y` is the class. A cell of `x` is text: HEIGHTxWIDTHxCHANNELS, a colon, and the pixels' bytes in hex.
"""

import zipfile
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.errors import InputError
from dither._internal.files.pixels import as_cells, channels_first
from dither._internal.files.read.origins import Files
from dither._internal.files.read.support import units_needed
from dither._internal.files.table import Table, column_of
from dither._internal.spec import MAX_SIDE, ColumnType, image_size

_STANDARD_SIZE = (32, 32)
_MAX_BYTES = 2_000_000_000


def read_pictures(origin: Files) -> tuple[Table, Counter[tuple[int, ...]]]:
    """The table, and how many of its images have each shape."""
    if origin.format == "arrays":
        parts = [_from_arrays(file) for file in origin.found]
        cells, labels = (np.concatenate([part[i] for part in parts]) for i in (0, 1))
        shapes = sum((Counter({part[2]: len(part[1])}) for part in parts), Counter[tuple[int, ...]]())
    else:
        cells, labels, shapes = _from_folder(origin)
    kind: ColumnType = "integer" if labels.dtype.kind in "iub" else "text"
    labels = labels if kind == "integer" else labels.astype(str)
    return Table(("x", "y"), ("text", kind), (column_of(cells, "text"), column_of(labels, kind))), shapes


def usual_shape(shapes: Counter[tuple[int, ...]]) -> tuple[int, ...]:
    """The shape of most of the images. If they have none in common it is a standard one, as a shape is public."""
    total = shapes.total()
    if common := [shape for shape, count in shapes.items() if 2 * count > total]:
        return common[0]
    coloured = sum(count for shape, count in shapes.items() if image_size(shape)[2] == 3)
    return (*_STANDARD_SIZE, 3) if coloured >= units_needed(total) else _STANDARD_SIZE


def _from_arrays(file: Path) -> tuple[NDArray[Any], NDArray[Any], tuple[int, ...]]:
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MAX_BYTES:
                raise InputError(f"{file.name} unpacks to over {_MAX_BYTES // 10**9} GB, which is the limit.")
        with np.load(file) as arrays:
            ending = "" if "x" in arrays else "_train"
            x, y = arrays[f"x{ending}"], arrays[f"y{ending}"]
    except KeyError:
        raise InputError(f"{file.name} needs arrays named x and y, or x_train and y_train.") from None
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{file.name} is not an .npz file of plain arrays. Save it with numpy.savez."
        ) from None
    y = y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y
    if y.dtype.kind == "f" and (np.abs(y) < 2**53).all() and (y == np.rint(y)).all():
        y = y.astype(np.int64)
    if x.ndim < 2 or y.shape != x.shape[:1] or x.dtype.kind not in "iufb" or y.dtype.kind not in "iubSU":
        raise InputError(
            f"In {file.name}, x must hold numbers, and y one whole number or word for each image in x."
        )
    try:
        size = image_size(x.shape[1:])
    except ValueError as error:
        raise InputError(f"In {file.name}, x has rows of shape {x.shape[1:]}, but {error}.") from None
    if x.dtype.kind in "fb" and x.size and np.mean((x < -0.01) | (x > 1.01)) > 0.01:
        raise InputError(
            f"In {file.name}, pixels must be fractions from 0 to 1, or whole numbers from 0 to 255."
        )
    levels = np.rint(np.nan_to_num(x * 255.0)) if x.dtype.kind in "fb" else x
    pixels = np.clip(levels, 0, 255).astype(np.uint8)
    pixels = pixels.transpose(0, 2, 3, 1) if channels_first(x.shape[1:]) else pixels.reshape(len(x), *size)
    return as_cells(pixels), y, x.shape[1:]


def _from_folder(origin: Files) -> tuple[NDArray[Any], NDArray[Any], Counter[tuple[int, ...]]]:
    from PIL import Image, ImageOps

    cells, labels, shapes = [], [], Counter[tuple[int, ...]]()
    for file in origin.found:
        inside = file.relative_to(origin.root).parts if origin.root else ()
        if len(inside) != 2:
            raise InputError(f"{file} is not in a class folder. Arrange the images as FOLDER/CLASS/IMAGE.")
        try:
            with Image.open(file, formats=("PNG", "JPEG", "BMP")) as opened:
                deep = opened.mode.startswith("I")
                picture = (
                    Image.fromarray((np.asarray(opened) >> 8).astype(np.uint8))
                    if deep
                    else ImageOps.exif_transpose(opened)
                )
                picture = picture.convert("L" if picture.mode in ("1", "L", "LA") else "RGB")
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            raise InputError(f"Cannot read {file} as an image. Repair it or remove it.") from None
        picture.thumbnail((MAX_SIDE, MAX_SIDE))
        image = np.asarray(picture)
        cells.append(as_cells(image.reshape(1, *image.shape[:2], -1))[0])
        labels.append(inside[0])
        shapes[image.shape] += 1
    return np.array(cells, object), np.array(labels), shapes
