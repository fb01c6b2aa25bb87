"""Labelled images as an .npz file, or as a folder of class folders."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dither._internal.atomic import check_writable, move, replacing, sync_folder
from dither._internal.errors import InputError
from dither._internal.files.pixels import as_arrays, as_picture, as_pixels
from dither._internal.files.table import Table
from dither._internal.files.write.names import folder_names

IMAGE_SUFFIXES = (".npz", "")  # a name with no suffix is a folder


def write_pictures(table: Table, path: Path, shape: Sequence[int]) -> None:
    """As an .npz file, or as a new folder of class folders if the name has no suffix."""
    check_writable(path, IMAGE_SUFFIXES)
    if path.suffix:
        with replacing(path) as draft, draft.open("wb") as file:
            x, y = as_arrays(table, shape)
            np.savez_compressed(file, x=x, y=y)
        return
    images, digits = as_pixels(table["x"].tolist(), shape), len(str(len(table) + 1))
    labels = list(map(str, table["y"].tolist()))
    classes = sorted(set(labels))
    folders = dict(zip(classes, folder_names(classes), strict=True))
    draft = Path(tempfile.mkdtemp(prefix=".dither-", dir=path.parent))
    try:
        (draft / "images").mkdir()
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            folder = draft / "images" / folders[label]
            folder.mkdir(exist_ok=True)
            as_picture(image).save(folder / f"{number:0{digits}}.png")
        if path.is_dir():  # it is empty, and Windows would not replace it
            path.rmdir()
        move(draft / "images", path)
        sync_folder(path.parent)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Free some space, or write somewhere else."
        ) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
