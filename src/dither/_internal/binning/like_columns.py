"""Like columns, such as the items of a survey, lend each other evidence of their scale. All post-processing."""

from collections.abc import Sequence

import numpy as np

from dither._internal.binning import grids
from dither._internal.binning.search import BESIDE, Search

_LEAST_SPREAD = 0.3  # of a code's rows between like columns, as a share of their mean
_WORTH_A_RISK = 0.02  # of a column's rows


def share_scale(alike: Sequence[Search]) -> None:
    """Like columns take the codes that most of them have, and each one's count is drawn towards the others'.

    That is empirical Bayes. It is done only where the usual test would lose a good part of a column's rows.
    """
    leaves = np.array([search.code_leaves() for search in alike])
    mass = np.array([search.mass[own] for search, own in zip(alike, leaves, strict=True)])
    variance = np.array([search.variance[own] for search, own in zip(alike, leaves, strict=True)])
    scores, needed = np.where(leaves >= 0, mass / np.sqrt(variance), 0), BESIDE[alike[0].meter.norm]
    shared = (np.median(scores, axis=0) > 1) & (scores.sum(axis=0) > needed * np.sqrt(len(alike)))
    for code in np.flatnonzero(shared):
        counted = leaves[:, code] >= 0
        counts, noise = mass[counted, code], variance[counted, code]
        spread = max(counts.var(ddof=1) - noise.mean(), (_LEAST_SPREAD * counts.mean()) ** 2)
        for i in np.flatnonzero(counted).tolist():
            search, leaf, own = alike[i], leaves[i, code], variance[i, code]
            if needed * np.sqrt(own) > _WORTH_A_RISK * search.mass[search.intervals].sum():
                search.mass[leaf] += (counts.mean() - mass[i, code]) * own / (own + spread)
                search.variance[leaf] *= spread / (own + spread)
                search.expected = np.union1d(search.expected, grids.SMALL_CODES[[code]])
