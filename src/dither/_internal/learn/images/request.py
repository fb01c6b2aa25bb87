"""Checking a request for synthetic images, and turning it into a plan from public facts."""

from typing import Any

from dither._internal.accounting import Gaussian, Loss, rough
from dither._internal.accounting.training import one_step_multiplier
from dither._internal.errors import InputError, needing
from dither._internal.files.pictures import IMAGE_SUFFIXES
from dither._internal.learn.images.plan import MAX_CLASSES, SAMPLED, ImagePlan
from dither._internal.learn.images.saved import check_images
from dither._internal.mechanisms import training
from dither._internal.release import Accuracy
from dither._internal.spec import ProjectSpec, find_name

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


def plan_images(
    spec: ProjectSpec,
    table: str,
    offered: Loss,
    method: str,
    rows: int | None,
    epochs: float | None,
    device: Any,
) -> ImagePlan:
    name, image, label = image_columns(spec, table)
    declared = spec.tables[name]
    shape, column = declared.columns[image].shape or (), declared.columns[label]
    if not declared.row_unit:
        raise InputError("Synthetic images protect each image, so their project needs --row-unit.")
    if column.type not in ("integer", "text") or len(column.values or ()) > MAX_CLASSES:
        raise InputError(f"{label} must be integer or text, with at most {MAX_CLASSES} classes.")
    method = find_name(method, ["auto", *METHODS], "method for images called").replace("auto", METHODS[0])
    check_images(rows, shape)
    if epochs is not None and not (
        method in SAMPLED and isinstance(epochs, int | float) and 0 < epochs <= 1000
    ):
        raise InputError(f"--epochs is a number up to 1,000, for the methods {', '.join(SAMPLED)}.")
    if method != METHODS[0]:
        with needing("learn", f"The method {method}"):
            from dither._internal.learn.devices import usable_device
        usable_device(device)
    needs_delta = method in SAMPLED or offered.currency == "epsilon" or not column.values
    if needs_delta and not offered.delta:
        raise InputError("Synthetic images need a delta above 0, for Gaussian noise and to find the classes.")
    cost = offered if needs_delta else offered.without_delta()
    needed = int(rough(100 * one_step_multiplier(cost), 1))
    return ImagePlan(
        request=f"synthetic images of {name}",
        identity=[name, method, float(epochs or _EPOCHS)],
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
        mechanisms=[Gaussian.name, *[training.NAME] * (method in SAMPLED)],
        notes=[f"The method is {method}. Its images are made up, and are no one's."],
        units_needed=2 * needed,
        resumes=method in SAMPLED,
        table=name,
        image=image,
        label=label,
        shape=shape,
        column=column,
        method=method,
        epochs=epochs or _EPOCHS,
        device=device,
        rows=rows,
    )
