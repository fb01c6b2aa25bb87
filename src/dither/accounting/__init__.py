"""Privacy and risk mathematics. Nothing here reads data or draws randomness."""

from dither.accounting.conversions import (
    epsilon_for_rho,
    max_advantage,
    max_true_positive_rate,
    rho_for_epsilon,
)
from dither.accounting.distributions import Distribution, Gaussian, Laplace, laplace_is_better
from dither.accounting.loss import Amount, Currency, Loss, parse_amount, show
from dither.accounting.rounding import round_down, round_up, sqrt_down

__all__ = [
    "Amount",
    "Currency",
    "Distribution",
    "Gaussian",
    "Laplace",
    "Loss",
    "epsilon_for_rho",
    "laplace_is_better",
    "max_advantage",
    "max_true_positive_rate",
    "parse_amount",
    "rho_for_epsilon",
    "round_down",
    "round_up",
    "show",
    "sqrt_down",
]
