"""dpmm's AIM at 100 iterations a round: dpmm_aim.py TABLE DOMAIN EPSILON OUT

Most of its time would go on the overhead of SciPy's log-sum-exp, so it is given a plain one.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from dpmm.models.aim import AIMGM
from dpmm.models.base.mbi import factor


def logsumexp(values, axis=None):
    top = np.max(values, axis=axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    return np.log(np.exp(values - top).sum(axis=axis)) + np.squeeze(top, axis=axis)


factor.logsumexp = logsumexp
table, domain, epsilon, out = sys.argv[1:]
real = pd.read_csv(table)
model = AIMGM(
    epsilon=float(epsilon), delta=1e-9, n_iters=100, domain=json.loads(Path(domain).read_text()), n_jobs=1
)
model.fit(real)
model.generate(len(real)).to_csv(out, index=False)
