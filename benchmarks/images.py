"""Synthetic images, scored on the real test images by classifiers that learn from them, and timed as a process."""

import gzip
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from common import DATA, DITHER, need, scratch, table, timed

from dither._internal.kinds.image.trusted.comparison import CLASSIFIERS, Labelled, accuracy

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
PUBLISHED = {  # DP-MERF, by MLP and CNN
    "MNIST": {10: (80.4, 83.2), 1: (81.8, 83.9), 0.2: (75.6, 79.1)},
    "Fashion-MNIST": {10: (73.5, 71.7), 1: (72.6, 72.4), 0.2: (70.1, 69.7)},
}
LONG = {"diffusion": 50, "sinkhorn": 130, "vae": 70, "gan": 70}  # epochs that fit in 15 CPU minutes
HEADER = ["Data", "Method", "Epsilon", "MLP", "CNN", "Published DP-MERF", "CPU s", "Peak GB"]


def data_set(name: str, part: str) -> tuple[np.ndarray, np.ndarray]:
    if name == "MNIST":
        with np.load(need(DATA / "mnist.npz")) as arrays:
            return arrays[f"x_{part}"], arrays[f"y_{part}"]
    x, y = (
        np.frombuffer(
            gzip.decompress(need(FASHION / f"{part.replace('test', 't10k')}-{file}-ubyte.gz").read_bytes()),
            np.uint8,
        )
        for file in ("images-idx3", "labels-idx1")
    )
    return x[16:].reshape(-1, 28, 28), y[8:]


def labelled(x: np.ndarray, y: np.ndarray) -> Labelled:
    return Labelled(x[..., None].copy(), y.astype(np.int64))


def _rows(name: str, runs: list[tuple[str, float]], *options: object) -> Iterator[list[object]]:
    tested = labelled(*data_set(name, "test"))
    with scratch() as folder:
        here, made = ("--project", folder), folder / "made.npz"
        np.savez(folder / "images.npz", **dict(zip("xy", data_set(name, "train"), strict=True)))
        timed(
            *DITHER, "init", folder / "images.npz", "--row-unit", "--epsilon", 100, "--delta", "1e-3", *here
        )
        for method, epsilon in runs:
            request = (
                "synth",
                "images",
                "--method",
                method,
                "--epsilon",
                epsilon,
                "--delta",
                "1e-5",
                *options,
            )
            usage = timed("env", "OMP_NUM_THREADS=1", *DITHER, *request, "-o", made, *here)
            with np.load(made) as arrays:
                scores = [
                    f"{100 * accuracy(kind, labelled(arrays['x'], arrays['y']), tested):.1f}"
                    for kind in CLASSIFIERS
                ]
            published = "{} / {}".format(*PUBLISHED[name][epsilon])
            yield [name, method, epsilon, *scores, published, f"{usage.cpu:.0f}", f"{usage.peak_gb:.1f}"]


def main() -> None:
    runs = [(method, epsilon) for method in ("mixture", "merf") for epsilon in (10, 1, 0.2)]
    table(HEADER, (row for name in PUBLISHED for row in _rows(name, runs)))


def trained() -> None:
    table(HEADER, _rows("MNIST", [(method, 10) for method in ("vae", "gan", "sinkhorn", "diffusion")]))


def _long(method: str) -> list[object]:
    (row,) = _rows("MNIST", [(method, 10)], "--epochs", LONG[method])
    return [*row, LONG[method]]


def long() -> None:
    """Each run has one thread, so two go side by side. A fork would hang if PyTorch had started its threads."""
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        table([*HEADER, "Epochs"], pool.map(_long, LONG))
