"""The neural generators of images, and the one loop that trains them. They work on a few principal coordinates.

Privacy. `Merf` sees the data in one noisy mean of features. The others see it only through `dpsgd.trusted.dp_step`, as
one clipped vector for each image in each step of a paid schedule. Whatever else they compute uses noisy results and
made-up points alone.
"""

import io
import math
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms import Meter
from dither._internal.core.release import Progress
from dither._internal.dpsgd.trusted.dp_step import Device, Steps, UnitLoss, private_mean, private_step
from dither._internal.dpsgd.trusted.examples import Examples
from dither._internal.kinds.image.networks import LEAK, LEVELS, Network

_CHECKPOINT_SECONDS = 30
_NOISE = 24  # coordinates, from which a generator starts


@dataclass(frozen=True)
class Setting:
    width: int
    shares: Floats  # of the classes
    examples: Examples
    device: Device


def _perceptron(*widths: int) -> nn.Sequential:
    layers = [part for pair in pairwise(widths) for part in (nn.LeakyReLU(LEAK), nn.Linear(*pair))]
    return nn.Sequential(*layers[1:])


def _generator(classes: int, width: int) -> nn.Sequential:
    """Its first weights keep the spread of the noise. PyTorch's own shrink it, and variety is slow to grow back."""
    network = _perceptron(_NOISE + classes, 128, 128, width)
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            nn.init.orthogonal_(layer.weight, nn.init.calculate_gain("leaky_relu", LEAK))
    return network


class Method(nn.Module, ABC):
    """`self.made` is the network that is released."""

    rate: ClassVar[float] = 3e-3
    # A run of more steps than this has a lower rate, so that noise wanders no farther.
    steady: ClassVar[float] = math.inf
    denoises: ClassVar[bool] = False
    made: nn.Sequential

    def __init__(self, setting: Setting) -> None:
        super().__init__()
        self.setting, self.classes = setting, setting.shares.size
        self.build(setting.width, self.classes)
        self.to(setting.device)
        self.optimiser = torch.optim.AdamW(self.groups(), self.rate, betas=(0.5, 0.99), weight_decay=0)

    def build(self, width: int, classes: int) -> None:
        self.made = _generator(classes, width)

    def groups(self) -> list[dict[str, Any]]:
        """The weights, with any settings of their own for the optimiser."""
        return [{"params": self.parameters()}]

    @abstractmethod
    def step(self, steps: Any) -> None:
        """Leave a gradient in each weight that is to move."""

    def given(self, values: Tensor, labels: Tensor) -> Tensor:
        hot = labels[..., None] == torch.arange(self.classes, device=labels.device)
        return torch.cat([values, hot.to(values.dtype)], -1)

    def generated(self, labels: Tensor) -> Tensor:
        points: Tensor = self.made(
            self.given(torch.randn(*labels.shape, _NOISE, device=labels.device), labels)
        )
        return points

    def each_class(self, count: int) -> Tensor:
        return torch.arange(self.classes, device=self.setting.device)[:, None].expand(-1, count)

    def private(self, module: nn.Module, loss: UnitLoss, steps: Steps, **options: Any) -> None:
        private_step(module, loss, self.setting.examples, steps, device=self.setting.device, **options)

    def diverged(self) -> bool:
        return not all(each.isfinite().all() for each in self.made.parameters())

    def network(self) -> Network:
        layers = [layer for layer in self.made if isinstance(layer, nn.Linear)]
        weights, biases = (
            [getattr(each, name).detach().cpu().nan_to_num(0, 0, 0).double().numpy().T for each in layers]
            for name in ("weight", "bias")
        )
        return Network(self.classes, weights, biases, self.denoises)


class Merf(Method):
    """Feature alignment (Harder, Adamczewski and Park, 2021). `steps` is frequencies and their mean waves."""

    rate = 1e-2

    def step(self, steps: tuple[Tensor, Tensor]) -> None:
        frequencies, wanted = steps
        phases = self.generated(self.each_class(max(1000 // self.classes, 16))) @ frequencies
        waves = torch.stack([phases.cos(), phases.sin()], -1)
        # Two halves have independent errors, so their product does not reward a generator for lacking variety.
        one, other = (half.mean(1) - wanted for half in waves.chunk(2, 1))
        (one * other).sum().backward()  # type: ignore[no-untyped-call]


class Vae(Method):
    """An auto-encoder, with both halves trained by DP-SGD."""

    def build(self, width: int, classes: int) -> None:
        self.made = _perceptron(_NOISE + classes, 96, 96, width)
        self.encoder = _perceptron(width + classes, 64, 2 * _NOISE)

    def step(self, steps: Steps) -> None:
        def loss(module: "Vae", points: Tensor, labels: Tensor) -> Tensor:
            mean, log_spread = module.encoder(self.given(points, labels)).chunk(2, -1)
            spread = log_spread.clamp(-6, 2).exp()
            rebuilt = module.made(self.given(mean + spread * torch.randn_like(mean), labels))
            surprise = (mean**2 + spread**2) / 2 - spread.log()
            return (((rebuilt - points) ** 2).sum(-1) * 1.5 + surprise.sum(-1)).mean()  # type: ignore[no-any-return]

        self.private(self, loss, steps)


class Gan(Method):
    """A conditional GAN. Only the critic meets real images, each beside a made-up one, under DP-SGD.

    A generator that outruns its noisy critic collapses to a few points. So the critic learns faster, forgets old
    noise through weight decay, and sees all points blurred, which keeps it smooth.
    """

    rate, steady = 1e-3, 2000
    _BLUR = 0.7

    def build(self, width: int, classes: int) -> None:
        super().build(width, classes)
        self.critic = _perceptron(width, 128, 64, classes)

    def groups(self) -> list[dict[str, Any]]:
        critic = {"params": self.critic.parameters(), "lr": 10 * self.rate, "weight_decay": 0.5}
        return [group | {"betas": (0.0, 0.99)} for group in ({"params": self.made.parameters()}, critic)]

    def _verdict(self, critic: nn.Module, points: Tensor, labels: Tensor) -> Tensor:
        blurred = points + self._BLUR * torch.randn_like(points)
        return (critic(blurred) * self.given(points[..., :0], labels)).sum(-1)  # type: ignore[no-any-return]

    def step(self, steps: Steps) -> None:
        def loss(critic: nn.Module, points: Tensor, labels: Tensor) -> Tensor:
            real, made = (
                self._verdict(critic, each, labels) for each in (points, self.generated(labels).detach())
            )
            return (functional.softplus(-real) + functional.softplus(made)).mean()

        labels = self.each_class(max(500 // self.classes, 8))
        functional.softplus(-self._verdict(self.critic, self.generated(labels), labels)).mean().backward()  # type: ignore[no-untyped-call]
        self.private(self.critic, loss, steps)


class Sinkhorn(Method):
    """Entropic optimal transport (after Cao and others, 2021), in its semi-dual form.

    There each real image is sent to the made-up points of its class by itself, given a potential on those, so its
    part of the gradient can be clipped by itself. The potential is a network, which rises where too little arrives.
    """

    steady = 2000
    _POINTS, _BLUR, _PULL = 24, 6.0, 0.05

    def build(self, width: int, classes: int) -> None:
        super().build(width, classes)
        self.potential = _perceptron(width + classes, 128, 1)

    def _sent(self, points: Tensor, made: Tensor, heights: Tensor) -> Tensor:
        """By point and made-up point: the share that it sends, and then that share of the way between them."""
        gaps = points[..., None, :] - made
        shares = torch.softmax(heights - (gaps**2).sum(-1) / self._BLUR, -1)[..., None]
        return torch.cat([shares * math.sqrt(self.setting.width) / 2, shares * gaps], -1)

    def step(self, steps: Steps) -> None:
        setting, labels = self.setting, self.each_class(self._POINTS)
        made = self.generated(labels)
        heights = self.potential(self.given(made.detach(), labels))[..., 0]
        fixed, levels, clip = made.detach(), heights.detach(), 1.5 * math.sqrt(setting.width)

        def vector(point: Tensor, label: Tensor) -> list[Tensor]:
            hot = self.given(point[:, :0], label)[0]
            return [hot[:, None, None] * self._sent(point[0], torch.tensordot(hot, fixed, 1), hot @ levels)]

        shape = (self.classes, self._POINTS, 1 + setting.width)
        (real,) = private_mean(vector, [shape], setting.examples, steps, clip=clip, device=setting.device)
        with torch.no_grad():  # transport from the generator's own points takes away the pull of the blur
            own = self._sent(self.generated(self.each_class(100)), fixed[:, None], levels[:, None])
            own = (own / (own.flatten(2).norm(dim=2) / clip).clamp(min=1)[..., None, None]).mean(1)
            real /= torch.as_tensor(setting.shares, dtype=real.dtype, device=real.device)[:, None, None]
        arrived = real[..., 0] - real[..., 0].mean(1, keepdim=True)
        # Nothing is sent to a point that has strayed from all images, so only this brings it back.
        strayed = ((made**2).mean(-1) - 2).relu().sum()
        ((heights * arrived).sum() + (made * (own - real)[..., 1:]).sum() + self._PULL * strayed).backward()


class Diffusion(Method):
    """A denoiser trained by DP-SGD, with several draws of noise for each image (Dockhorn and others, 2023)."""

    denoises = True

    def build(self, width: int, classes: int) -> None:
        self.made = _perceptron(width + classes + 1, 128, 128, width)

    def step(self, steps: Steps) -> None:
        def loss(made: nn.Module, points: Tensor, labels: Tensor) -> Tensor:
            level = (0.3 + 1.1 * torch.randn_like(points[:, :1])).exp().clamp(*LEVELS)
            total = (level**2 + 1).sqrt()
            noisy = (points + level * torch.randn_like(points)) / total
            wanted = (points * total - noisy) / level
            found: Tensor = made(torch.cat([self.given(noisy, labels), level.log()], -1))
            return torch.sum((found - wanted) ** 2, -1).mean()

        self.private(self.made, loss, steps, per_unit=8)


METHODS: dict[str, type[Method]] = {
    "merf": Merf,
    "vae": Vae,
    "gan": Gan,
    "sinkhorn": Sinkhorn,
    "diffusion": Diffusion,
}


def steps_taken(saved: bytes | None) -> int:
    return int(_state(saved)["taken"]) if saved else 0


def _state(saved: bytes) -> Any:
    return torch.load(io.BytesIO(saved), map_location="cpu", weights_only=True)


def trained(
    name: str, setting: Setting, steps: Any, count: int, meter: Meter, seed: int, progress: Progress
) -> Method:
    """Take what remains of `count` steps, from the meter's checkpoint if it has one."""
    device = torch.device(setting.device)
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        torch.manual_seed(seed)
        method, saved = METHODS[name](setting), time.monotonic()
        rates = [
            group["lr"] * min(1, math.sqrt(method.steady / count)) for group in method.optimiser.param_groups
        ]
        if meter.saved:
            method.load_state_dict(_state(meter.saved)["weights"])
            method.optimiser.load_state_dict(_state(meter.saved)["optimiser"])
        for done in range(steps_taken(meter.saved), count):
            progress("Training", done / count)
            for group, rate in zip(method.optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * min(1, 2 * (1 - done / count))
            method.zero_grad()
            method.step(steps)
            method.optimiser.step()
            if time.monotonic() - saved >= _CHECKPOINT_SECONDS:
                state = {
                    "weights": method.state_dict(),
                    "optimiser": method.optimiser.state_dict(),
                    "taken": done + 1,
                }
                torch.save(state, content := io.BytesIO())
                meter.save(content.getvalue())
                saved = time.monotonic()
    return method


def as_tensors(device: Device, *arrays: np.ndarray) -> tuple[Tensor, ...]:
    return tuple(torch.as_tensor(array, dtype=torch.float32, device=device) for array in arrays)
