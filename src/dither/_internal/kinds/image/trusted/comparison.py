"""Scores synthetic images by what classifiers learn from them. Import this late: it needs PyTorch."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from dither._internal.arrays import Indices
from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.dpsgd.devices import usable_device
from dither._internal.errors import InputError
from dither._internal.files import Table
from dither._internal.files.pixels import Pixels, as_pixels
from dither._internal.files.read import Origin
from dither._internal.files.read.foreign import opened
from dither._internal.kinds.image.request import image_columns
from dither._internal.kinds.image.trusted.points import pictures_of
from dither._internal.pages.scores import WARNING
from dither._internal.spec import image_size

CLASSIFIERS = ("mlp", "cnn")
_SEEN, _BATCH = 120_000, 100  # images in training, whatever their number
_MOST_EPOCHS, _MOST_TESTED = 50, 10_000


class Labelled(NamedTuple):
    pixels: Pixels
    labels: Indices

    def at(self, rows: np.ndarray) -> "Labelled":
        return Labelled(self.pixels[rows], self.labels[rows])


@dataclass(frozen=True)
class ImageScores:
    table: str
    distances: dict[str, float]
    # These two have each classifier's accuracy on held-out real images, when it learns from that side.
    real: dict[str, float]
    synthetic: dict[str, float]
    warning: str = WARNING


@dataclass(frozen=True)
class ImageComparison:
    scores: ImageScores
    classes: list[str]
    real: Labelled
    made: Labelled


def _classifier(name: str, size: tuple[int, ...], classes: int) -> nn.Module:
    height, width, channels = size
    if name == "mlp":
        return nn.Sequential(
            nn.Flatten(), nn.Linear(height * width * channels, 100), nn.ReLU(), nn.Linear(100, classes)
        )
    return nn.Sequential(
        *(nn.Conv2d(channels, 32, 3, 2, 1), nn.ReLU(), nn.Conv2d(32, 64, 3, 2, 1), nn.ReLU()),
        *(nn.Flatten(), nn.Dropout(0.5), nn.Linear(64 * -(-height // 4) * -(-width // 4), classes)),
    )


def accuracy(name: str, taught: Labelled, tested: Labelled, device: Any = "cpu") -> float:
    """Of a classifier that is trained afresh by Adam, with no augmentation and no look at the tested images."""
    place, count = usable_device(device), len(taught.labels)

    def batch(pixels: Pixels) -> torch.Tensor:
        return torch.from_numpy(pixels).to(place).permute(0, 3, 1, 2) / 255

    with torch.random.fork_rng([] if place.type == "cpu" else [place], device_type=place.type):
        torch.manual_seed(0)
        classes = int(max(taught.labels.max(), tested.labels.max())) + 1
        model = _classifier(name, taught.pixels.shape[1:], classes).to(place)
        order = np.resize(np.random.default_rng(0).permutation(count), min(_SEEN, _MOST_EPOCHS * count))
        optimiser = torch.optim.Adam(model.parameters())
        batches = np.array_split(order, -(-order.size // _BATCH))
        for done, rows in enumerate(batches):
            optimiser.param_groups[0]["lr"] = 3e-3 * (1 - done / len(batches))
            optimiser.zero_grad()
            wanted = torch.from_numpy(taught.labels[rows]).to(place)
            nn.functional.cross_entropy(model(batch(taught.pixels[rows])), wanted).backward()  # type: ignore[no-untyped-call]
            optimiser.step()
    with torch.no_grad():
        parts = np.array_split(tested.pixels, 1 + len(tested.labels) // 500)
        guesses = torch.cat([model.eval()(batch(part)).argmax(1) for part in parts])
    return float(np.mean(guesses.cpu().numpy() == tested.labels))


def compare_images(warehouse: Warehouse, table: str, synthetic: Origin, device: Any) -> ImageComparison:
    name, image, label = image_columns(warehouse.spec, table)
    shape = warehouse.spec.tables[name].columns[image].shape or ()
    with opened(synthetic, warehouse.work, None) as file:
        if file.titles != ["x", "y"]:
            raise InputError(
                f"{synthetic.name} holds no images. Give an .npz file, or a folder of class folders."
            )
        rows = Table.from_sql(
            file.connection, f"FROM {file.rows({title: (title, 'text') for title in 'xy'})} WHERE y NOTNULL"
        )
    with warehouse.check({name: [image, label]}) as checked:
        pictures = pictures_of(checked.data, name, image, label)
    count = len(pictures._labels)
    if count < 2 or not len(rows):
        raise InputError(f"{name if count < 2 else synthetic.name} has too few images to compare.")
    classes, labels = np.unique(np.append(pictures._labels, rows["y"].data), return_inverse=True)
    real = Labelled(pictures._pixels.reshape(count, *image_size(shape)), labels[:count])
    made = Labelled(as_pixels(rows["x"].tolist(), shape), labels[count:])
    tested, taught = map(
        real.at, np.split(np.random.default_rng(0).permutation(count), [min(-(-count // 5), _MOST_TESTED)])
    )
    figures = [
        {"images": len(whole.labels), "classes": np.unique(whole.labels).size}
        | {f"{kind}_accuracy": accuracy(kind, part, tested, device) for kind in CLASSIFIERS}
        for whole, part in ((real, taught), (made, made))
    ]
    shares = [np.bincount(each.labels, minlength=classes.size) / len(each.labels) for each in (real, made)]
    distances = {"classes": float(np.abs(shares[0] - shares[1]).sum() / 2)}
    distances |= {
        kind: max(figures[0][f"{kind}_accuracy"] - figures[1][f"{kind}_accuracy"], 0) for kind in CLASSIFIERS
    }
    return ImageComparison(ImageScores(name, distances, figures[0], figures[1]), classes.tolist(), real, made)
