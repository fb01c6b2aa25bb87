"""The method under node-level privacy: bound the degrees, and measure what stays stable under that.

Privacy. The cap comes from the exponential mechanism, over public candidates. Given the cap, each of the other two
measurements is one mechanism on the meter, with a sensitivity that `trusted.edges.Neighbourhoods` states.
"""

import math

import numpy as np

from dither._internal.core.mechanisms import Meter
from dither._internal.core.release import Accuracy
from dither._internal.kinds.graph.attribute import Attribute
from dither._internal.kinds.graph.degrees import band_levels, descending_degrees
from dither._internal.kinds.graph.measurements import edge_count_accuracy
from dither._internal.kinds.graph.mixing_matrix import with_share_within
from dither._internal.kinds.graph.shapes import Shape
from dither._internal.kinds.graph.trusted.edges import Neighbourhoods

_CAP_SHARE, _ALIKE_SHARE = 0.25, 0.3
_RELUCTANCE = 1.5  # the log-odds against each doubling of the cap that would gain no edge


def bounded_shape(
    graph: Neighbourhoods,
    nodes: int,
    attribute: Attribute | None,
    meter: Meter,
    generator: np.random.Generator,
) -> tuple[Shape, list[Accuracy]]:
    """The degrees are dealt to the nodes at random, as whose they are is just what must stay hidden."""
    caps, amount = [2**power for power in range(nodes.bit_length())], meter.share(_CAP_SHARE)
    penalty = 4 * _RELUCTANCE / float(meter.range_for(amount))
    scores = graph.fit(caps, [penalty * doublings for doublings in range(len(caps))])
    cap = caps[meter.exponential(scores, amount, "cap on degrees")]

    amount = meter.share(1 - _ALIKE_SHARE if attribute else 1)
    levels = band_levels(min(cap, nodes - 1), nodes, 2 * cap * meter.multiplier(amount))
    bands = meter.add_noise(graph.bands(cap, levels), amount, "degree distribution")
    descending = descending_degrees(bands, levels, nodes)
    capped = f"Edges beyond {cap:,} at one node are left out. Degrees are dealt to the nodes at random."
    accuracy = [
        edge_count_accuracy(bands, descending, levels),
        Accuracy(column="degree", margin=None, description=capped),
    ]
    degrees = generator.permutation(descending)
    if not attribute:
        return Shape(degrees), accuracy

    noisy = meter.add_noise(
        graph.alike(cap, attribute.labels), meter.share(1), f"edges within {attribute.name}"
    )
    alike, unlike = np.maximum(noisy.values, 0)
    chance = float(((np.bincount(attribute.labels) / nodes) ** 2).sum())
    doubt = noisy.deviation[0] * math.sqrt(2)  # so many edges, mixed by chance, are added to the noisy ones
    share = float((alike + chance * doubt) / max(alike + unlike + doubt, 1e-9))
    return Shape(degrees, with_share_within(share, attribute.labels, attribute.count, degrees)), accuracy
