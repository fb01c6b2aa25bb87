"""The plan for synthetic images.

Privacy. Each image is a unit. Classes are declared, or come from key selection. A method that trains on the images pays
for its whole schedule first, and all else shares one zCDP allowance. The arguments for those are in `moments` and
`trusted.neural`. Images come from the saved model alone.
"""

import json
import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms import Meter, Schedule
from dither._internal.core.mechanisms.sampled_sums import SampledSteps, Sampling, noisy_units
from dither._internal.core.ownership import PrivateData
from dither._internal.core.release import Outcome, Progress
from dither._internal.files import Table, column_of
from dither._internal.kinds.image import mixture, space
from dither._internal.kinds.image.mixture import Mixture
from dither._internal.kinds.image.moments import ImageMeasurer
from dither._internal.kinds.image.networks import Network
from dither._internal.kinds.image.saved import SavedImages, most_images
from dither._internal.kinds.image.space import Space
from dither._internal.kinds.image.trusted.points import Pictures, Points, pictures_of
from dither._internal.postprocess.drawn_rows import DrawingPlan
from dither._internal.postprocess.saved_model import new_seed
from dither._internal.spec import ColumnSpec, Loss, image_size, round_down

MAX_CLASSES = 100
SAMPLED = ("vae", "gan", "sinkhorn", "diffusion")  # the methods that train on the images

_CLASSES_SHARE, _COUNTS_SHARE = 0.03, 0.005
_TRAINING_SHARE = Fraction(9, 10)
_FEATURES = 150  # the weight of DP-MERF's mean, beside that of the space
_MERF_STEPS = 800


@dataclass(frozen=True, kw_only=True)
class ImagePlan(DrawingPlan):
    kind = "image"
    model_type = SavedImages

    table: str
    image: str
    label: str
    shape: tuple[int, ...]
    column: ColumnSpec  # of the label
    method: str
    epochs: float
    device: Any

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        progress("Reading images", 0)
        pictures, generator = pictures_of(data, self.table, self.image, self.label), meter.public_generator()
        if self.method not in SAMPLED and self.cost.currency == "epsilon":
            meter.concentrate(keep_delta=not self.column.values)
        if not (classes := self._classes(pictures, meter)):
            empty = Table(("x", "y"), ("text", "text"), (column_of([], "text"),) * 2)
            note = f"No class was common enough to show, so there are no images. Declare the values of {self.label}."
            return Outcome(
                self.answers(empty), notes=[note], model=json.dumps({"kind": self.kind, "shape": self.shape})
            )
        pixels = pictures.points(classes)
        noisy = meter.add_noise(pixels.counts(), meter.share(_COUNTS_SHARE), "count each class")
        counts, notes = np.maximum(noisy.values, noisy.deviation + 1e-3), list(self.notes)
        body: Mixture | Network
        if self.method == "mixture":
            measurer = ImageMeasurer(meter, Schedule(meter, mixture.WEIGHT), generator)
            place, body = mixture.measure_mixture(measurer, pixels, counts, image_size(self.shape), progress)
        else:
            place, body = self._neural(pixels, counts, noisy_units(noisy), meter, generator, progress, notes)
        model = SavedImages(
            shape=self.shape,
            classes=list(map(int, classes)) if self.column.type == "integer" else classes,
            shares=counts / counts.sum(),
            images=min(round(noisy_units(noisy)), most_images(self.shape)),
            space=place,
            body=body,
            seed=new_seed(generator),
        )
        progress("Drawing images", 0.95)
        return Outcome(self.drawn(model), self.accuracy, notes, model.model_dump_json())

    def _classes(self, pictures: Pictures, meter: Meter) -> list[str]:
        if self.column.values:
            return list(map(str, self.column.values))

        def select() -> str:
            delta = meter.left.delta / (4 if self.method in SAMPLED else 1)
            found, weights = meter.select_keys(
                pictures.classes(meter.norm), meter.share(_CLASSES_SHARE), delta, "find the classes"
            )
            return json.dumps(
                sorted(found[np.argsort(-weights.values, kind="stable")[:MAX_CLASSES]].tolist())
            )

        return list(json.loads(meter.once(select)))

    def _neural(
        self,
        pixels: Points,
        counts: Floats,
        units: float,
        meter: Meter,
        generator: np.random.Generator,
        progress: Progress,
        notes: list[str],
    ) -> tuple[Space, Network]:
        from dither._internal.kinds.image.trusted import neural

        total, count = float(counts.sum()), _MERF_STEPS
        steps: Any = None
        if self.method in SAMPLED:
            batch = min(2 * math.sqrt(units), units)
            count, left = min(math.ceil(self.epochs * units / batch), 100_000), meter.left
            cost = Loss(left.currency, round_down(left.amount * _TRAINING_SHARE), left.delta / 2)
            steps = SampledSteps(
                meter,
                Sampling(units, batch, count),
                "training",
                cost=cost,
                taken=neural.steps_taken(meter.saved),
            )
            notes.append(steps.describe())
            meter.concentrate()
        progress("Finding principal coordinates", 0)
        measurer = ImageMeasurer(meter, Schedule(meter, space.WEIGHT + _FEATURES * (not steps)), generator)
        place, points = space.measure_space(measurer, pixels, total, image_size(self.shape))
        setting = neural.Setting(len(place.basis), counts / total, points.examples(), self.device)
        if not steps:
            steps = neural.as_tensors(self.device, *_mean_waves(measurer, points, counts, setting.width))
        method = neural.trained(
            self.method, setting, steps, count, meter, int(generator.integers(2**53)), progress
        )
        if method.diverged():
            notes.append(
                "Training diverged, so these images are of no use. The method mixture cannot diverge."
            )
        return place, method.network()


def _mean_waves(measurer: ImageMeasurer, points: Points, counts: Floats, width: int) -> tuple[Floats, Floats]:
    """Random frequencies for Gaussian kernels of several widths, and each class's noisy mean of their waves."""
    count = 1024
    frequencies = (
        measurer.generator.standard_normal((width, count))
        * measurer.generator.uniform(0.7, 2.2, count)
        / math.sqrt(width)
    )
    noisy = measurer.meter.add_noise(
        points.waves(frequencies), measurer.amount(_FEATURES), "mean of random features"
    )
    return frequencies, noisy.values.reshape(counts.size, count, 2) / counts[:, None, None]
