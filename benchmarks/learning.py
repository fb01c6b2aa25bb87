"""Models of Adult beside diffprivlib, and networks for MNIST beside Opacus."""

import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import tomlkit
from common import DATA, HERE, WORK, need, outcome, scratch, table, timed
from images import data_set

import dither
from dither._internal.files.read import frame
from dither._internal.kinds.fit.input_rows import rows_for
from dither._internal.kinds.fit.saved import SavedFit

RUNS, TARGET = 10, "income"
BATCH = 512


def _declared(folder: Path, rows: pd.DataFrame) -> None:
    path = folder / "dither.toml"
    document = tomlkit.parse(path.read_text())
    for name, column in document["tables"]["t"]["columns"].items():
        ends = [int(rows[name].min()), int(rows[name].max())] if column["type"] == "integer" else None
        column.update({"bounds": ends} if ends else {"values": sorted(set(rows[name].dropna()))})
    path.write_text(tomlkit.dumps(document))


def _classical_rows() -> Iterator[list[object]]:
    peer = need(WORK / "learn-peers" / "bin" / "python")
    train, test = (pd.read_csv(need(DATA / f"adult_{part}.csv.gz")) for part in ("train", "test"))
    with scratch() as folder:
        project = dither.init(
            {"t": train}, row_unit=True, epsilon=9, delta="1e-5", project=folder, notify=lambda *_: None
        )

        def mean(model: str, epsilon: float, delta: str) -> str:
            plan, right = project.fit("t", TARGET, model=model, epsilon=epsilon, delta=delta), []
            for seed in range(RUNS):
                saved = SavedFit.parse(outcome(plan, seed).model, "")
                right.append(
                    np.mean(
                        saved.predictions(rows_for(saved, frame("test", test), lambda *_: None))[TARGET].data
                        == test[TARGET]
                    )
                )
            return f"{np.mean(right):.1%}"

        for name, delta in (
            ("Dither, nothing declared, delta 1e-7", "1e-7"),
            ("Dither, all declared, delta 0", "0"),
        ):
            if delta == "0":
                _declared(folder, train)
            yield [
                name,
                *(
                    mean(model, epsilon, delta)
                    for epsilon in (0.1, 1)
                    for model in ("logistic", "naive-bayes")
                ),
            ]
        x = pd.get_dummies(pd.concat([train, test]).drop(columns=TARGET), dtype=float)
        x = ((x - x[: len(train)].min()) / np.ptp(x[: len(train)], axis=0)).clip(0, 1).to_numpy()
        for name, rows, part in (("train", train, x[: len(train)]), ("test", test, x[len(train) :])):
            np.savez(folder / f"{name}.npz", x=part, y=rows[TARGET] == train[TARGET].max())
        script = HERE / "peers" / "diffprivlib_adult.py"
        printed = (
            timed(peer, script, folder / "train.npz", folder / "test.npz", epsilon, RUNS).output
            for epsilon in (0.1, 1)
        )
        yield [
            "diffprivlib, all declared, delta 0",
            *(f"{float(each):.1%}" for line in printed for each in line.split()),
        ]


def classical() -> None:
    table(
        [
            "",
            *(f"{model}, epsilon {epsilon}" for epsilon in (0.1, 1) for model in ("Logistic", "Naive Bayes")),
        ],
        _classical_rows(),
    )


def _network():
    from torch import manual_seed, nn

    manual_seed(0)
    return nn.Sequential(
        *(
            nn.Conv2d(1, 16, 8, 2, 2),
            nn.Tanh(),
            nn.MaxPool2d(2, 1),
            nn.Conv2d(16, 32, 4, 2),
            nn.Tanh(),
            nn.MaxPool2d(2, 1),
        ),
        *(nn.Flatten(), nn.Linear(512, 32), nn.Tanh(), nn.Linear(32, 10)),
    )


def _opacus_speed(x: np.ndarray, y: np.ndarray) -> float:
    """Examples a second over one epoch, with its own loader and its default, insecure noise."""
    import torch
    from opacus import PrivacyEngine

    model, rows = (
        _network(),
        torch.utils.data.TensorDataset(torch.tensor(x[:, None]) / 255, torch.tensor(y).long()),
    )
    with warnings.catch_warnings(action="ignore"):
        model, optimiser, loader = PrivacyEngine().make_private(
            module=model,
            optimizer=torch.optim.Adam(model.parameters()),
            data_loader=torch.utils.data.DataLoader(rows, BATCH),
            noise_multiplier=1,
            max_grad_norm=1,
        )
        start = time.perf_counter()
        for images, labels in loader:
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimiser.step()
    return len(x) / (time.perf_counter() - start)


def _network_rows() -> Iterator[list[object]]:
    import torch

    (x, y), (tested, answers) = data_set("MNIST", "train"), data_set("MNIST", "test")
    yield ["Opacus", "", 1, "", f"{_opacus_speed(x, y):,.0f}"]
    with scratch() as folder:
        project = dither.init(DATA / "mnist.npz", row_unit=True, epsilon=9, delta="3e-5", project=folder)
        for method, epochs, options in (
            ("sgd", 4, {"optimizer": lambda weights: torch.optim.Adam(weights, 0.005)}),
            ("fedavg", 2, {"local_steps": 1, "local_rate": 1}),
            ("ftrl", 2, {"local_steps": 1, "local_rate": 1}),
        ):
            model, times = _network(), []
            plan = project.train(
                "mnist", "y", model, method=method, epsilon=3, epochs=epochs, batch=BATCH, **options
            )
            model.load_state_dict(
                plan.release(progress=lambda *_, times=times: times.append(time.perf_counter())).to_torch()
            )
            right = np.mean(model(torch.tensor(tested[:, None]) / 255).argmax(1).numpy() == answers)
            yield [
                f"Dither, {method}",
                3,
                epochs,
                f"{right:.1%}",
                f"{(len(times) - 1) * BATCH / (times[-1] - times[0]):,.0f}",
            ]


def networks() -> None:
    table(["", "Epsilon", "Epochs", "Accuracy", "Examples a second"], _network_rows())
