"""Privacy and risk mathematics. Nothing here reads data or draws randomness.

`composition`, `gaussian` and `shuffling` need SciPy, which is slow to import, so they are imported by name.
"""

from dither._internal.accounting.conversions import epsilon_for_rho, rho_for_epsilon
from dither._internal.accounting.distributions import Distribution, Gaussian, Laplace, laplace_is_better
from dither._internal.accounting.groups import group_loss
from dither._internal.accounting.loss import (
    DEFAULT_DELTA,
    Amount,
    Currency,
    Loss,
    parse_amount,
    percent,
    rough,
    show,
)
from dither._internal.accounting.risk import Attack, max_advantage, max_true_positive_rate
from dither._internal.accounting.rounding import exact, round_down, round_up, sqrt_down

__all__ = [
    "DEFAULT_DELTA",
    "Amount",
    "Attack",
    "Currency",
    "Distribution",
    "Gaussian",
    "Laplace",
    "Loss",
    "epsilon_for_rho",
    "exact",
    "group_loss",
    "laplace_is_better",
    "max_advantage",
    "max_true_positive_rate",
    "parse_amount",
    "percent",
    "rho_for_epsilon",
    "rough",
    "round_down",
    "round_up",
    "show",
    "sqrt_down",
]
