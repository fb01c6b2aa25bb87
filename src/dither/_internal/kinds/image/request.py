"""Checking a request for synthetic images, and turning it into a plan from public facts."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from dither._internal.core.accounting import Gaussian
from dither._internal.core.accounting.training import one_step_multiplier
from dither._internal.core.mechanisms import sampled_sums
from dither._internal.core.ownership import Catalog
from dither._internal.core.release import Accuracy, Options
from dither._internal.errors import InputError, needing
from dither._internal.files.write.images import IMAGE_SUFFIXES
from dither._internal.kinds.image.plan import MAX_CLASSES, SAMPLED, ImagePlan
from dither._internal.kinds.image.saved import check_images
from dither._internal.spec import ProjectSpec, find_name, rough

METHODS = ("mixture", "merf", *SAMPLED)
_EPOCHS = 15


def image_columns(spec: ProjectSpec, table: str) -> tuple[str, str, str]:
    """The table, its column of images, and that of their classes."""
    name = find_name(table, spec.tables, "table")
    columns = spec.tables[name].columns
    image = next((title for title, column in columns.items() if column.shape), None)
    if not image or len(columns) != 2:
        raise InputError(
            f"{name} is not a table of images. Start a project on an .npz file with arrays x and y, or on a folder "
            "of class folders: dither init IMAGES --row-unit."
        )
    return name, image, next(title for title in columns if title != image)


@dataclass(frozen=True)
class ImageOptions(Options):
    """Synthetic images."""

    table: str
    _: KW_ONLY
    method: str = "auto"
    rows: int | None = None
    epochs: float | None = None
    device: Any = "cpu"

    def plan(self, catalog: Catalog) -> ImagePlan:
        spec, offered = catalog.spec, self.offered(catalog.spec)
        name, image, label = image_columns(spec, self.table)
        declared = spec.tables[name]
        shape, column = declared.columns[image].shape or (), declared.columns[label]
        if not declared.row_unit:
            raise InputError("Synthetic images protect each image, so their project needs --row-unit.")
        if column.type not in ("integer", "text") or len(column.values or ()) > MAX_CLASSES:
            raise InputError(f"{label} must be integer or text, with at most {MAX_CLASSES} classes.")
        method = find_name(self.method, ["auto", *METHODS], "method for images called").replace(
            "auto", METHODS[0]
        )
        check_images(self.rows, shape)
        if self.epochs is not None and not (
            method in SAMPLED and isinstance(self.epochs, int | float) and 0 < self.epochs <= 1000
        ):
            raise InputError(f"--epochs is a number up to 1,000, for the methods {', '.join(SAMPLED)}.")
        if method != METHODS[0]:
            with needing("learn", f"The method {method}"):
                from dither._internal.dpsgd.devices import usable_device
            usable_device(self.device)
        needs_delta = method in SAMPLED or offered.currency == "epsilon" or not column.values
        if needs_delta and not offered.delta:
            raise InputError(
                "Synthetic images need a delta above 0, for Gaussian noise and to find the classes."
            )
        cost = offered if needs_delta else offered.without_delta()
        needed = int(rough(100 * one_step_multiplier(cost), 1))
        return ImagePlan(
            request=f"synthetic images of {name}",
            identity=[name, method, float(self.epochs or _EPOCHS)],
            cost=cost,
            reads={name: [image, label]},
            names=[name],
            suffixes=IMAGE_SUFFIXES,
            accuracy=[
                Accuracy(
                    column=label,
                    margin=None,
                    description=f"A class with under about {needed:,} images is mostly noise.",
                )
            ],
            mechanisms=[Gaussian.name, *([sampled_sums.NAME] if method in SAMPLED else [])],
            notes=[f"The method is {method}. Its images are made up, and are no one's."],
            units_needed=2 * needed,
            hopeless_share=0.5,
            resumes=method in SAMPLED,
            table=name,
            image=image,
            label=label,
            shape=shape,
            column=column,
            method=method,
            epochs=self.epochs or _EPOCHS,
            device=self.device,
            rows=self.rows,
        )
