"""The measurements that the edge-level methods share.

Privacy. Each is one mechanism on the meter, with a sensitivity that `trusted.edges` states. What it passes to the
handle comes from the public node list or from earlier noisy results.
"""

import math
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from dither._internal.core.mechanisms import Meter, Noisy
from dither._internal.core.mechanisms.graphs import Ballot
from dither._internal.core.release import Accuracy
from dither._internal.kinds.graph.adjacency import Places
from dither._internal.kinds.graph.attribute import MAX_LABELS
from dither._internal.kinds.graph.degrees import assigned, band_levels, descending_degrees, end_moments
from dither._internal.kinds.graph.mixing_matrix import denoised
from dither._internal.kinds.graph.stub_matching import Partition
from dither._internal.kinds.graph.trusted.edges import Edges
from dither._internal.spec import rough

_CLIP = 16  # variances, at which one edge's product of degrees is clipped
_TURNS = 400


def edge_count_accuracy(bands: Noisy, degrees: Places, levels: Places) -> Accuracy:
    used = max(int(np.searchsorted(levels, degrees.max())), 1)
    margin = rough(math.sqrt(used) * bands.deviation[0])
    return Accuracy(
        column="edges", margin=margin, description=f"Their number has noise of about ±{margin:,.0f}."
    )


@dataclass
class GraphMeasurer:
    edges: Edges
    nodes: int
    meter: Meter
    generator: np.random.Generator
    accuracy: list[Accuracy] = field(default_factory=list)

    def distribution(self, amount: Fraction) -> Places:
        """The degrees in descending order, with no word of whose they are."""
        levels = band_levels(self.nodes - 1, self.nodes, 2 * self.meter.multiplier(amount))
        bands = self.meter.add_noise(self.edges.bands(levels), amount, "degree distribution")
        degrees = descending_degrees(bands, levels, self.nodes)
        self.accuracy.append(edge_count_accuracy(bands, degrees, levels))
        return degrees

    def degrees(self, descending: Places, amount: Fraction) -> tuple[Places, Noisy]:
        own = self.meter.add_noise(self.edges.degrees(self.meter.norm), amount, "each node's degree")
        margin = math.ceil(own.margin(0.05)[0])
        description = f"A node's own is measured to within ±{margin:,} (95%)."
        self.accuracy.append(Accuracy(column="degree", margin=margin, description=description))
        return assigned(descending, own, self.generator), own

    def mixing(self, labels: Places, degrees: Places, amount: Fraction, between: str) -> Partition:
        count = int(labels.max()) + 1
        noisy = self.meter.add_noise(self.edges.mixing(labels, count), amount, f"edges between {between}")
        return denoised(noisy, labels, count, degrees)

    def pull(self, degrees: Places, amount: Fraction) -> float:
        """The log-odds that all its links together would give the node at a typical end of an edge, in a vote."""
        return float(self.meter.range_for(amount)) * end_moments(degrees)[0]

    def communities(self, degrees: Places, amount: Fraction) -> Places:
        """Nodes vote in order of degree, so that each sees its links to the hubs."""
        order = np.lexsort((self.generator.random(self.nodes), -degrees))
        volume = np.cumsum(degrees[order] + 1)
        turns = np.split(order, np.unique(np.searchsorted(volume, np.linspace(0, volume[-1], _TURNS)[1:-1])))
        # Among more communities than its links can tell apart, a node would choose at random.
        choices = int(np.clip(round(math.sqrt(self.pull(degrees, amount))), 2, MAX_LABELS))
        ballot = Ballot(turns, choices, degrees.astype(float))
        return self.meter.vote(self.edges.links(ballot), amount, "communities")

    def clustering(self, amount: Fraction) -> float:
        closed = self.edges.closed(int(self.generator.integers(2**62)))
        noisy = self.meter.add_noise(closed, amount, "clustering")
        return float(np.clip(noisy.values[0] / self.nodes, 0, 1))

    def triangles(self, degrees: Places, amount: Fraction) -> float:
        """No more than the degrees allow."""
        count = self.meter.ladder(self.edges.triangles(), amount, "triangles")
        return min(max(count, 0), float(degrees @ (degrees - 1.0)) / 6)

    def assortativity(self, degrees: Places, own: Noisy, amount: Fraction) -> float:
        """The two ends' noisy degrees have independent noise, so their product is unbiased."""
        mean, variance = end_moments(degrees)
        values = (own.values - mean) / math.sqrt(_CLIP * (variance + own.deviation[0] ** 2) + 1e-9)
        noisy = self.meter.add_noise(self.edges.products(values), amount, "assortativity")
        scale = _CLIP * (1 + own.deviation[0] ** 2 / max(variance, 1e-9)) / max(degrees.sum() / 2, 1)
        seen, noise = noisy.values[0] * scale, noisy.deviation[0] * scale
        return float(np.clip(seen * seen**2 / max(seen**2 + noise**2, 1e-18), -1, 1))
