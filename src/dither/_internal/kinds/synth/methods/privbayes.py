"""PrivBayes (Zhang, Cormode, Procopiuc, Srivastava and Xiao, 2017): a Bayesian network, built a column at a time.

A column's parents are up to two columns of one earlier family, which keeps the network a junction tree. Its
score is its distance from being independent of them, taken against noisy counts so that one row moves it by 1.
"""

import itertools

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Guess
from dither._internal.graphical.junction import Clique, JunctionTree
from dither._internal.graphical.model import Layout, Model, summed
from dither._internal.kinds.synth.samplers import GraphicalSampler, Sampler
from dither._internal.kinds.synth.task import MEAN_ABSOLUTE, Task

_SELECTION_SHARE = 0.25
_MAX_CANDIDATES = 1000


def learn(task: Task) -> Sampler:
    root, *waiting = (int(column) for column in task.generator.permutation(task.varied))
    potentials: dict[Clique, Floats] = {
        (c,): np.log(task.shares((c,))) for c in range(task.columns) if c not in waiting
    }
    joints: dict[Clique, Floats] = {(root,): task.shares((root,))}  # of each possible set of parents
    while waiting:
        for_choice, for_counts = (
            task.share(part / len(waiting)) for part in (_SELECTION_SHARE, 1 - _SELECTION_SHARE)
        )
        noise, rows = MEAN_ABSOLUTE * task.noise(for_counts), task.rows
        families = [(*parents, child) for child in waiting for parents in joints]
        useful = [family for family in families if len(family) == 2 or task.cells(family) * noise < rows]
        guesses = []
        for family in task.at_most(_MAX_CANDIDATES, useful):
            counts = rows * np.multiply.outer(joints[family[:-1]], task.shares(family[-1:]))
            guesses.append(
                Guess(tuple(sorted(family)), counts.transpose(np.argsort(family)), noise * counts.size)
            )
        chosen = task.select(guesses, for_choice).variables
        (child,) = set(chosen) & set(waiting)
        waiting.remove(child)
        task.measure(chosen, for_counts)
        joint, axis = task.shares(chosen), chosen.index(child)
        # Parents that noise left empty fall back on the child's own distribution.
        joint = joint + 1e-6 * np.expand_dims(
            task.shares((child,)), [i for i in range(len(chosen)) if i != axis]
        )
        potentials[chosen] = np.log(joint / joint.sum(axis, keepdims=True))
        for parents in itertools.chain(itertools.combinations(chosen, 1), itertools.combinations(chosen, 2)):
            joints.setdefault(parents, summed(joint / joint.sum(), chosen, parents))
    return GraphicalSampler.of(
        Model(Layout(JunctionTree.covering(task.sizes, potentials), list(potentials)), potentials)
    )
