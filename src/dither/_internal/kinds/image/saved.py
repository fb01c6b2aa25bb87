"""The model of synthetic images."""

import math
from typing import Literal, Self

import numpy as np
from pydantic import PositiveInt, StrictInt, StrictStr, model_validator

from dither._internal.files import Table, column_of
from dither._internal.files.pixels import as_cells
from dither._internal.kinds.image.mixture import Mixture
from dither._internal.kinds.image.networks import Network
from dither._internal.kinds.image.space import Space
from dither._internal.postprocess.drawn_rows import Drawable
from dither._internal.postprocess.saved_model import Reals, fits_64_bits, require
from dither._internal.spec import ColumnType, image_size

MAX_PIXELS = 400_000_000


def most_images(shape: tuple[int, ...]) -> int:
    return min(MAX_PIXELS // math.prod(shape), 1_000_000)


def check_images(rows: int | None, shape: tuple[int, ...]) -> None:
    SavedImages.check_rows(rows, most_images(shape))


class SavedImages(Drawable):
    noun = "images"

    kind: Literal["image"] = "image"
    shape: tuple[int, ...]  # of one image, as declared
    classes: list[StrictInt] | list[StrictStr]
    shares: Reals
    images: PositiveInt  # a noisy count of the real ones
    space: Space
    body: Mixture | Network

    @model_validator(mode="after")
    def _whole(self) -> Self:
        count, space = len(self.classes), self.space
        require(math.prod(image_size(self.shape)) == space.basis.shape[1], "the shape and the basis disagree")
        require(self.body.width == len(space.basis), "the model and the basis disagree")
        same = (
            self.shares.shape == (count,) and self.body.classes == count and len(space.origins) in (1, count)
        )
        require(same and count and (self.shares > 0).all(), "the classes disagree")
        require(
            all(isinstance(each, str) or fits_64_bits(each) for each in self.classes), "a class is too large"
        )
        return self

    @property
    def usual(self) -> int:
        return self.images

    @property
    def most(self) -> int:
        return most_images(self.shape)

    def _draw(self, count: int, generator: np.random.Generator) -> Table:
        below = np.cumsum(self.shares)[:-1] / self.shares.sum()
        labels = generator.permutation(np.searchsorted(below, (np.arange(count) + 0.5) / count))
        pixels = self.space.pixels(self.body.draw(labels, generator), labels)
        kind: ColumnType = "text" if isinstance(self.classes[0], str) else "integer"
        cells = as_cells(pixels.reshape(count, *image_size(self.shape)))
        return Table(
            ("x", "y"), ("text", kind), (column_of(cells, "text"), column_of(self.classes, kind)[labels])
        )
