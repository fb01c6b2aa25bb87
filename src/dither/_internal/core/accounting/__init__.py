"""Privacy and risk mathematics. Nothing here reads data or draws randomness.

`composition`, `gaussian` and `shuffling` need SciPy, which is slow to import, so they are imported by name.
"""

from dither._internal.core.accounting.conversions import (
    bun_steinke,
    epsilon_for_rho,
    mironov,
    rho_for_epsilon,
)
from dither._internal.core.accounting.distributions import Distribution, Gaussian, Laplace, laplace_is_better
from dither._internal.core.accounting.groups import group_loss
from dither._internal.core.accounting.risk import (
    Attack,
    epsilon_for_truth,
    max_advantage,
    max_true_positive_rate,
    rappor_limit,
    truth_for_epsilon,
)
