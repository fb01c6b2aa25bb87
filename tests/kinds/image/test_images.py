"""Images in and out, every method, and runs that resume."""

import datetime as dt
import json
import re
from fractions import Fraction

import numpy as np
import pytest
import torch
from PIL import Image
from support import cli, edit, is_private, spent
from torch import nn

import dither
from dither import InputError
from dither._internal.kinds.image.moments import above_noise, cosines
from dither._internal.kinds.image.request import METHODS
from dither._internal.kinds.image.space import measure_space
from dither._internal.kinds.image.trusted import neural
from dither._internal.kinds.image.trusted.points import Pictures
from dither._internal.pages.scores import scores_text
from dither.experimental import audit_replay
from kinds.train.test_networks import one_thread  # noqa: F401


def bars(count, seed=0):
    """A bright bar that lies, for class 3, or stands, for class 7, anywhere in 6 by 6 pixels."""
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, 30, (count, 6, 6)).astype(np.uint8), rng.choice([3, 7], count)
    x[np.arange(count), rng.integers(0, 3, count)] = 250
    x[y == 7] = x[y == 7].transpose(0, 2, 1)
    return x, y


def images_project(folder, x, y):
    np.savez(folder / "bars.npz", x=x, y=y)
    return dither.init(folder / "bars.npz", row_unit=True, epsilon=10_000, delta="0.01", project=folder)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return images_project(tmp_path_factory.mktemp("bars"), *bars(3000))


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr("dither._internal.kinds.image.plan._MERF_STEPS", 3)


def lying(x):
    return x.mean(axis=2).max(axis=1) > x.mean(axis=1).max(axis=1)


@pytest.mark.parametrize("strayed", [True, False])
def test_transport_draws_back_points_that_have_strayed(strayed, monkeypatch):
    def gradient(pull):
        monkeypatch.setattr(neural.Sinkhorn, "_PULL", pull)
        torch.manual_seed(0)
        method = neural.Sinkhorn(neural.Setting(4, np.ones(1), None, "cpu"))
        method.made[-1].bias.data += 50 * strayed
        method.made[-1].weight.data /= 10
        method.step(None)
        return method.made[-1].bias.grad

    monkeypatch.setattr(neural, "private_mean", lambda _, shapes, *__, **___: [torch.zeros(shapes[0])])
    assert (gradient(neural.Sinkhorn._PULL) > gradient(0)).tolist() == [strayed] * 4


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_the_classes(project, method, monkeypatch):
    monkeypatch.setattr("dither._internal.kinds.image.plan._MERF_STEPS", 40)
    options = {} if method in ("mixture", "merf") else {"epochs": 3}
    x, y = (
        project.synth("bars", kind="image", method=method, epsilon=10, **options).release(seed=0).to_arrays()
    )
    assert x.shape == (pytest.approx(3000, rel=0.1), 6, 6) and x.dtype == np.uint8 and set(y) == {3, 7}
    assert np.mean(lying(x) == (y == 3)) > (0.97 if method == "mixture" else 0.6)  # in so few steps


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_every_method_replays_on_hostile_neighbours(tmp_path, method, brief):
    options = {} if method in ("mixture", "merf") else {"epochs": 0.3}
    plan = images_project(tmp_path, *bars(60)).synth("bars", method=method, epsilon=300, rows=4, **options)
    result = audit_replay(plan, seed=0)
    assert not result.findings
    assert result.neighbours["the largest removed"].steps >= 8
    assert max(one.moved for one in result.neighbours.values()) == 1


def test_an_image_moves_each_sum_by_at_most_its_sensitivity():
    rng = np.random.default_rng(0)
    pixels, labels = (
        rng.integers(0, 256, (30, 16)).astype(np.uint8),
        rng.choice(["a", "b", "c"], 30).astype(object),
    )
    origins, matrix, centres = rng.random((2, 16)), rng.normal(size=(16, 5)), rng.normal(size=(2, 3, 2))

    def sums(rows):
        whole = Pictures(pixels[rows], labels[rows]).points(["a", "b"])
        points = whole.mapped(origins, matrix)
        return [
            *(whole.shades(8), points.counts(), points.lengths(np.arange(9.0)), points.waves(matrix.T)),
            *(points.sums(1.5), points.scatters(1.5), points.nearest(centres).sums(1.5)),
        ]

    full = sums(slice(None))
    moved = [
        [a._moved(a._reading(), b._reading()) for a, b in zip(full, sums(np.arange(30) != i), strict=True)]
        for i in range(30)
    ]
    assert np.max(moved, axis=0).min() > 0.97 and np.max(moved) <= 1
    points = Pictures(pixels, labels).points(["a"]).mapped(origins[0], matrix)
    plain, found = (pixels[labels == "a"] / 255 - origins[0]) @ matrix, points.scatters(50)
    assert found._values * found.step == pytest.approx((plain.T @ plain)[np.triu_indices(5)], abs=0.3)


def test_the_basis_is_orthonormal_and_spikes_are_kept_from_noise():
    waves = cosines((20, 12, 3))
    assert np.allclose(waves.T @ waves, np.eye(400))
    noise = np.triu(np.random.default_rng(0).normal(0, 0.1, (400, 400)))
    truth, noise = np.diag([9.0, 5] + [0] * 398), noise + np.triu(noise, 1).T
    assert np.linalg.norm(above_noise(truth + noise, 0.1) - truth) < np.linalg.norm(noise) / 7


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(36,), (6, 6, 1), (6, 6, 3), (3, 6, 6)], ids=str)
def test_arrays_come_back_in_their_own_shape(tmp_path, shape):
    x, y = bars(500)
    coloured = np.stack([x, 0 * x, x // 2], axis=1 if shape[0] == 3 else 3)
    x = (coloured if 3 in shape else x).reshape(-1, *shape) / np.float32(255)
    project = images_project(tmp_path, x, np.where(y == 3, "flat", "tall"))
    project.synth("bars", epsilon=100, rows=200).release().write(tmp_path / "made.npz")
    with np.load(tmp_path / "made.npz") as made:
        assert set(made["y"]) == {"flat", "tall"}
        assert np.abs(made["x"].mean(axis=0) / 255 - x.mean(axis=0)).max() < 0.15


@pytest.mark.slow
def test_class_folders_from_the_command_line(tmp_path):
    for number, (image, label) in enumerate(zip(*bars(200), strict=True)):
        (folder := tmp_path / "scans" / f"<class {label}>".replace("<", "&").replace(">", "")).mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(image).save(folder / f"{number}.png")
    Image.new("RGB", (300, 200)).save(folder / "large.JPG", "JPEG")
    (folder / "about.json").write_text("{}")
    cli("init", "scans", "--row-unit", "--epsilon", 500, "--delta", "1e-3", cwd=tmp_path)
    request = ("synth", "scans", "--kind", "image", "--epsilon", 200, "--rows", 50)
    assert cli(*request, "-o", "made.csv", cwd=tmp_path).returncode == 2 and spent(dither.open(tmp_path)) == 0
    cli(*request, "-o", "made", "--save-model", "m.json", cwd=tmp_path)
    assert sorted(path.name for path in (tmp_path / "made").iterdir()) == ["&class 3", "&class 7"]
    assert [Image.open(path).convert("L").size for path in (tmp_path / "made").glob("*/*.png")] == [
        (6, 6)
    ] * 50
    project = dither.open(tmp_path)
    with pytest.raises(InputError, match="exists already"):
        project.recall().write(tmp_path / "made")
    with pytest.raises(InputError, match="project's own files"):
        project._output(tmp_path / "scans" / "more", ("",))
    scores = project.evaluate("scans", tmp_path / "made", output=tmp_path / "e.html")
    assert scores["synthetic"]["cnn_accuracy"] > 0.8 and scores["real"]["images"] == 201
    page = (tmp_path / "e.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == 4 and "&amp;class 3" in page
    words = re.sub(r"base64,[\w+/=]+", "", page)  # a picture's bytes can spell anything
    assert "<td>CNN accuracy</td>" in words and "Mlp" not in words
    accuracies = [f"{scores[side]['cnn_accuracy']:.3f}" for side in ("real", "synthetic")]
    assert ["cnn_accuracy", *accuracies] in map(str.split, scores_text(scores).splitlines())

    model = json.loads((tmp_path / "m.json").read_text())
    assert dither.sample(tmp_path / "m.json", rows=3).to_arrays()[0].shape == (3, 6, 6)
    for change in ({"shape": [7, 7]}, {"classes": ["a"]}, {"body": model["body"] | {"factors": [[[1]]]}}):
        (tmp_path / "m.json").write_text(json.dumps(model | change))
        with pytest.raises(InputError, match="not a model"):
            dither.sample(tmp_path / "m.json")


def test_declared_images_are_written_as_images(tmp_path):
    project, day = images_project(tmp_path, *bars(200)), dt.date(2026, 1, 1)
    release = {"synth": "bars", "epsilon": 200, "every": "day", "start": day, "end": day, "ready": False}
    edit(project, lambda document: document.update(releases={"daily": release | {"output": "{period}.npz"}}))
    assert [(step.status, step.detail) for step in project.run()] == [("released", "")]
    with np.load(tmp_path / "2026-01-01.npz") as arrays:
        assert arrays["x"].shape[1:] == (6, 6)


@pytest.mark.slow
def test_a_network_trains_on_images(project):
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.Tanh(), nn.Flatten(), nn.Linear(64, 8))
    model.load_state_dict(project.train("bars", "y", model, epsilon=5, epochs=4).release(seed=0).to_torch())
    x, y = bars(200, 1)
    assert np.mean(model(model[0].weight.new_tensor(x[:, None] / 255)).argmax(1).numpy() == y) > 0.9


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": np.zeros((2, 4, 4))}, "named x and y"),
        ({"x": np.zeros((2, 4, 4)), "y": np.zeros(3)}, "for each image"),
        ({"x": np.zeros((2, 65, 4)), "y": np.zeros(2)}, "at most 64 pixels"),
        ({"x": np.full((2, 4, 4), 200.0), "y": np.zeros(2)}, "fractions from 0 to 1"),
        ({"x": np.zeros((1, 4, 4)), "y": np.array([{}])}, "plain arrays"),
    ],
)
def test_bad_arrays_get_a_clear_error(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        dither.init(tmp_path / "a.npz", row_unit=True, epsilon=1, project=tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("epsilon", ["1e-3", 500])
def test_one_image_gives_a_normal_answer(tmp_path, epsilon, brief):
    project = images_project(tmp_path, *bars(1))
    assert len(project.synth("bars", epsilon=epsilon).release(seed=0, yes=True).to_arrays()[0]) == 0
    text = (tmp_path / "dither.toml").read_text()
    (tmp_path / "dither.toml").write_text(
        text.replace('type = "integer"', 'type = "integer", values = [3, 7]')
    )
    for method, options in (("mixture", {}), ("merf", {}), ("sinkhorn", {"epochs": 0.01})):
        assert (
            0
            < len(
                project.synth("bars", epsilon=epsilon, method=method, **options)
                .release(seed=0, yes=True)
                .to_dicts()
            )
            <= 1000
        )


@pytest.mark.slow
def test_a_stopped_run_goes_on_under_its_one_charge(tmp_path, monkeypatch):
    monkeypatch.setattr(neural, "_CHECKPOINT_SECONDS", 0)
    project = images_project(tmp_path, *bars(400))
    plan, seen, spaces = project.synth("bars", method="vae", epsilon=9000, epochs=1, rows=5), [], []
    measure = measure_space
    monkeypatch.setattr(
        "dither._internal.kinds.image.space.measure_space",
        lambda *a: spaces.append(measure(*a)) or spaces[-1],
    )

    def watch(doing, done):
        if doing == "Training":
            seen.append(done)
            if len(seen) == 5:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        plan.release(progress=watch)
    checkpoint = tmp_path / ".dither" / "checkpoints" / "1.npz"
    assert "for free" in str(plan) and is_private(checkpoint)
    kept = checkpoint.read_bytes()
    checkpoint.write_bytes(kept[:100])
    with pytest.raises(InputError, match="damaged"):
        plan.release()
    checkpoint.write_bytes(kept)
    with monkeypatch.context() as later, pytest.raises(InputError, match="shared out the budget otherwise"):
        later.setattr("dither._internal.kinds.image.plan._TRAINING_SHARE", Fraction(19, 20))
        plan.release()

    release = plan.release(progress=watch)
    assert (release.label.release, spent(project), checkpoint.exists()) == (1, 9000, False)
    assert seen[4] == seen[5] and len(set(seen)) == len(seen) - 1 == round(1 / seen[1])
    assert np.array_equal(spaces[0][0].basis, spaces[-1][0].basis)  # no noise was drawn twice
    checkpoint.write_bytes(kept)
    assert plan.release().reused  # a copy of the checkpoint buys no second output


def test_plots_beside_a_table_are_not_part_of_it(tmp_path):
    for name in ("a", "b"):
        (tmp_path / "data" / name).mkdir(parents=True)
        Image.new("L", (2, 2)).save(tmp_path / "data" / name / "plot.png")
    (tmp_path / "data" / "rows.csv").write_text("age\n1\n")
    project = dither.init(tmp_path / "data", row_unit=True, epsilon=1, project=tmp_path)
    assert project.schema == {"data": {"age": "integer"}}


def test_a_class_may_be_any_64_bit_integer(tmp_path):
    x, y = bars(200)
    ends = np.iinfo(np.int64)
    project = images_project(tmp_path, x, np.where(y == 3, ends.min, ends.max))
    _, made = project.synth("bars", epsilon=200, rows=10).release(seed=0).to_arrays()
    assert set(made) == {ends.min, ends.max}


@pytest.mark.slow
def test_the_label_says_when_training_diverged(tmp_path, monkeypatch):
    project = images_project(tmp_path, *bars(400))
    plan = project.synth("bars", method="vae", epsilon=9, epochs=0.2, rows=5)
    assert "diverged" not in " ".join(plan.release().label.notes)
    monkeypatch.setattr(neural.Vae, "rate", 1e37)
    monkeypatch.setattr(
        neural.Vae, "step", lambda self, _: (self.generated(self.each_class(2)) ** 2).sum().backward()
    )
    assert "diverged" in " ".join(plan.release(fresh=True).label.notes)
