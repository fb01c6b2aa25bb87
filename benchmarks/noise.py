"""A million integer draws at scale 10, beside OpenDP."""

import time
from fractions import Fraction

from common import HERE, PEER_PYTHON, need, table, timed

from dither._internal.core.noise import Source
from dither._internal.core.noise.samplers import discrete_gaussian, discrete_laplace


def main() -> None:
    peers = map(float, timed(need(PEER_PYTHON), HERE / "peers" / "opendp_noise.py").output.split())
    samplers = (("Discrete Laplace", discrete_laplace, 10), ("Discrete Gaussian", discrete_gaussian, 100))
    rows = []
    for (name, sampler, parameter), theirs in zip(samplers, peers, strict=True):
        start = time.process_time()
        sampler(Source(), Fraction(parameter), 1_000_000)
        ours = time.process_time() - start
        rows.append([name, f"{ours:.2f}", f"{theirs:.1f}", f"{theirs / ours:.0f}x"])
    table(["Sampler", "Dither, CPU s", "OpenDP, CPU s", "Ratio"], rows)
