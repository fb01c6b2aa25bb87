"""diffprivlib_adult.py TRAIN TEST EPSILON RUNS: print the mean accuracy of logistic regression and naive Bayes.

It is given what Dither must pay for: every category, and each number's exact range.
"""

import sys

import numpy as np
from diffprivlib.models import GaussianNB, LogisticRegression

train, test = (np.load(path) for path in sys.argv[1:3])
epsilon, runs = float(sys.argv[3]), int(sys.argv[4])
length = np.linalg.norm(train["x"], axis=1).max()


def mean(make) -> float:
    return float(
        np.mean([make(seed).fit(train["x"], train["y"]).score(test["x"], test["y"]) for seed in range(runs)])
    )


print(
    max(
        mean(lambda seed, c=c: LogisticRegression(epsilon=epsilon, data_norm=length, C=c, random_state=seed))
        for c in (0.01, 0.1, 1)
    ),
    mean(lambda seed: GaussianNB(epsilon=epsilon, bounds=(0, 1), random_state=seed)),
)
