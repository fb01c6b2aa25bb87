"""Save COUNT outputs of OpenDP's Laplace mechanism at scale 1 on 0, and as many on 1: COUNT FILE.npy."""

import sys

import numpy as np
import opendp.prelude as dp

dp.enable_features("contrib")
domain = dp.vector_domain(dp.atom_domain(T=float, nan=False))
measurement = dp.m.make_laplace(domain, dp.l1_distance(T=float), scale=1.0)
np.save(sys.argv[2], [measurement([value] * int(sys.argv[1])) for value in (0.0, 1.0)])
