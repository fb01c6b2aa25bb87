"""MST (McKenna, Miklau and Sheldon, 2021): a spanning tree of the pairs that are furthest from independent."""

from dither._internal.graphical.junction import JunctionTree
from dither._internal.graphical.least_squares import fit
from dither._internal.kinds.synth.samplers import GraphicalSampler, Sampler
from dither._internal.kinds.synth.task import Task

_SELECTION_SHARE = 0.3


def learn(task: Task) -> Sampler:
    guesses = [task.independent((a,), (b,)) for a, b in task.pairs()]
    component = {column: column for column in task.varied}
    each, edges = task.share(_SELECTION_SHARE / (len(component) - 1)), []
    while guesses := [g for g in guesses if component[g.variables[0]] != component[g.variables[1]]]:
        edges.append(task.select(guesses, each).variables)
        kept, joined = (component[column] for column in edges[-1])
        component = {column: kept if part == joined else part for column, part in component.items()}
    task.measure_all(edges)
    tree = JunctionTree.covering(task.sizes, task.measurements)
    return GraphicalSampler.of(fit(tree, task.measurements, None, 300))
