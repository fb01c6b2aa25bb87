"""CPU seconds for OpenDP to add discrete Laplace, then discrete Gaussian, noise to a million integers."""

import time

import opendp.prelude as dp

dp.enable_features("contrib")
domain, zeros = dp.vector_domain(dp.atom_domain(T=int)), [0] * 1_000_000
for measurement in (
    dp.m.make_laplace(domain, dp.l1_distance(T=int), scale=10.0),
    dp.m.make_gaussian(domain, dp.l2_distance(T=int), scale=10.0),
):
    start = time.process_time()
    measurement(zeros)
    print(time.process_time() - start)
