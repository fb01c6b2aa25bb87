"""Sequences of symbols, by a tree of contexts that is as deep as the data supports.

Contexts that reach back to the start of a sequence make a prefix tree, and the others are n-grams of varying length.

Privacy. The alphabet comes from key selection, unless it is declared. The tree's shape comes from PrivTree, whose
argument is in `core.mechanisms.privtree`. Each event is then counted once, at its longest context, so the counts of the
whole tree are one bounded vector for each unit, and one measurement. `measurements` has the argument for the others.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Vectors
from dither._internal.core.mechanisms import Noisy
from dither._internal.kinds.trajectory.curves import Curve, octaves, whole_octaves
from dither._internal.kinds.trajectory.measurements import TripMeasurer
from dither._internal.kinds.trajectory.partitions import Contexts
from dither._internal.kinds.trajectory.raking import POOL, Goal, chosen
from dither._internal.kinds.trajectory.tracks import Tracks
from dither._internal.kinds.trajectory.trusted.handles import Trips, Walks
from dither._internal.kinds.trajectory.trusted.trip_rows import MAX_POINTS
from dither._internal.kinds.trajectory.weighted_draws import normalised, pick, spread
from dither._internal.postprocess import magnitudes
from dither._internal.postprocess.saved_model import Reals, require
from dither._internal.postprocess.shrinkage import nearest, shrunk

MAX_SYMBOLS = 1000
ALPHABET, LENGTHS, SIZES = "find the symbols", "symbols in a sequence", "see how much units contribute"
FREQUENCIES, PAIRS = "frequencies of symbols", "pairs of symbols"
TREE, GRAMS = "choose contexts", "what follows each context"
VARIETY, ENDS = "different symbols in a sequence", "first and last symbols"
WEIGHTS: dict[str, float] = {
    ALPHABET: 15,
    LENGTHS: 5,
    VARIETY: 3,
    SIZES: 2,
    FREQUENCIES: 3,
    ENDS: 15,
    PAIRS: 20,
    TREE: 7,
    GRAMS: 30,
}

_SYMBOLS_EACH = 16  # that one unit helps to show
_DEPTH = 7
_MOST_CELLS = 1_100_000
_BATCH = 4_000_000  # chances, held at once


@dataclass(frozen=True, eq=False)
class Grams:
    alphabet: list[str]
    longer: list[tuple[int, ...]]  # as in `Contexts`
    chances: Reals  # for each context, of each next symbol and then of the end
    points: Curve
    variety: Curve  # the number of different symbols in a sequence
    ends: Reals  # sequences, by their first and last symbol

    def __post_init__(self) -> None:
        symbols, known = len(self.alphabet), self.contexts.nodes
        nested = all(
            len(each) > 1 and each[:-1] in known and 0 <= each[-1] <= symbols for each in self.longer
        )
        require(0 < symbols <= MAX_SYMBOLS and nested, "the contexts are malformed")
        require(self.chances.shape == (len(known), symbols + 1), "the contexts and their chances disagree")
        require(self.ends.shape == (symbols, symbols) and self.ends.sum() > 0, "the ends are malformed")
        require((self.chances >= 0).all() and (self.ends >= 0).all(), "a chance is negative")

    @cached_property
    def contexts(self) -> Contexts:
        return Contexts(len(self.alphabet), self.longer)

    def draw(self, count: int, generator: np.random.Generator) -> Tracks:
        """Contexts see only the last few symbols. What spans a whole sequence comes from choosing among several."""
        pool, symbols = self._walked(POOL * count, generator), len(self.alphabet)
        trip, before, following = pool.events(symbols, 1)
        pairs = before[:, 0] * (symbols + 1) + following
        ends = pool.code[pool.starts] * symbols + pool.code[pool.ends]
        goals = [
            Goal(trip, pairs, np.bincount(pairs).astype(float), 4),
            Goal(np.arange(ends.size), ends, self.ends.ravel()),
            Goal.along(self.points, pool.sizes),
            Goal.along(self.variety, pool.varieties()),
        ]
        return pool.where(chosen(ends.size, count, goals, generator)[pool.trip])

    def _walked(self, count: int, generator: np.random.Generator) -> Tracks:
        """The measured lengths say how many sequences end at each turn, and their contexts say which."""
        end = len(self.alphabet)
        lengths = np.clip(np.rint(self.points.draw(count, generator)), 1, MAX_POINTS).astype(int)
        going, before = np.arange(count), np.full((count, self.contexts.depth), end)
        odds = np.log(self.chances[:, end] + 1e-6) - np.log(self.chances[:, :end].sum(axis=1) + 1e-6)
        trips, codes = [], []
        for ending in np.bincount(lengths).tolist()[:-1]:
            node = self.contexts.longest(before)
            if ending:
                stay = np.argsort(_reluctance(odds[node], spread(node, generator)))[ending:]
                going, before, node = going[stay], before[stay], node[stay]
            ranks = spread(node, generator)
            parts = np.array_split(np.arange(node.size), 1 + node.size * end // _BATCH)
            following = np.concatenate([pick(self.chances[node[part], :end], ranks[part]) for part in parts])
            before = np.column_stack([following, before[:, :-1]])
            trips.append(going)
            codes.append(following)
        trip = np.concatenate(trips)
        code = np.concatenate(codes)[np.argsort(trip, kind="stable")]
        return Tracks.of(np.bincount(trip), code=code, symbols=np.array(self.alphabet, object))


def _reluctance(odds: Floats, ranks: Floats) -> Floats:
    """Ending the least reluctant is like shifting all their log-odds by as much as makes that many end."""
    return np.asarray(np.log(ranks + 1e-12) - np.log1p(1e-12 - ranks) - odds)


def find_alphabet(measurer: TripMeasurer, trips: Trips) -> list[str]:
    meter = measurer.meter
    found, weights = meter.select_keys(
        trips.symbols(_SYMBOLS_EACH, meter.norm), measurer.amount(ALPHABET), meter.left.delta, ALPHABET
    )
    return sorted(found[np.argsort(-weights.values, kind="stable")[:MAX_SYMBOLS]].tolist())


def measure_grams(measurer: TripMeasurer, walks: Walks, alphabet: list[str]) -> Grams:
    """Pairs of symbols are measured by themselves first. The rest of the charge goes to longer contexts, if any."""
    points = measurer.curve(walks.sizes, partial(whole_octaves, MAX_POINTS), LENGTHS, Curve.between(0.5, 5.5))
    contexts, fanout = Contexts(walks.symbols), walks.symbols + 1
    pairs = walks.grams(contexts)
    limit = _limit(measurer, pairs)
    noisy = measurer.measure(walks.frequencies(), FREQUENCIES, limit=limit)
    usual = normalised(np.maximum(noisy.values, noisy.deviation / 2) + 1e-9)
    first = measurer.measure(pairs, PAIRS, limit=limit)
    variety = measurer.curve(walks.varieties, partial(whole_octaves, MAX_SYMBOLS), VARIETY, points)
    ends = _ends(measurer.measure(walks.pairs(), ENDS), first.values.reshape(fanout, fanout), usual)

    most, split = _MOST_CELLS // fanout**2 - 1, []
    if most > 0:
        events = round(measurer.limit * (points.at(np.array([0.8]))[0] + 1))
        split = measurer.meter.privtree(walks.histories(_DEPTH, events), most, measurer.amount(TREE), TREE)
    else:
        measurer.skip(TREE)
    # Nothing comes before the start.
    longer = [
        (*context, symbol) for context in split if walks.symbols not in context for symbol in range(fanout)
    ]
    contexts = Contexts(walks.symbols, longer)
    second = measurer.measure(walks.grams(contexts), GRAMS, limit=limit)
    return Grams(alphabet, longer, _chances(first, second, contexts, usual), points, variety, ends)


def _ends(noisy: Noisy, pairs: Floats, usual: Floats) -> Floats:
    """The guess is that some share end as they start, and that otherwise the two are unrelated."""
    first, last = (
        normalised(np.maximum(each, 0) + noisy.deviation[0] * usual[:-1] + 1e-9)
        for each in (pairs[-1, :-1], pairs[:-1, -1])
    )
    seen = noisy.values.reshape(first.size, -1)
    laws = [same * np.diag(first) + (1 - same) * np.outer(first, last) for same in np.linspace(0, 1, 11)]
    return shrunk(seen, nearest(seen, laws), noisy.deviation[0]) + 1e-9


def _limit(measurer: TripMeasurer, grams: Vectors) -> float:
    edges, meter = octaves(1, 2**20, 2), measurer.meter
    noisy = meter.add_noise(
        grams.lengths(np.ones(grams.size), meter.norm, edges, 1), measurer.amount(SIZES), SIZES
    )
    counts = magnitudes.occupied(noisy)
    return measurer.typical(counts, edges) if counts.any() else 1


def _chances(first: Noisy, second: Noisy, contexts: Contexts, usual: Floats) -> Floats:
    """From the shortest contexts down, each is drawn towards the one that it extends."""
    seen, noise = _gathered(second, contexts)
    roots, parents = slice(usual.size), contexts.parents
    trust = noise[roots] ** 2 / (noise[roots] ** 2 + first.deviation[0] ** 2 + 1e-300)
    seen[roots] += trust * (first.values.reshape(usual.size, -1) - seen[roots])
    noise[roots] *= np.sqrt(1 - trust)
    counts = np.zeros_like(seen)
    for depth in range(1, contexts.depth + 1):
        level = np.flatnonzero(contexts.depths == depth)
        if depth == 1:
            guess = _at_roots(seen[level], usual)
            sizes = usual[:, None] * max(float(seen[level].sum()), float(noise[level].max()))
        else:
            guess = normalised(counts[parents[level]])
            sizes = _sizes(seen[level], guess, noise[level])
        # One deviation of the guess keeps a row that is all noise from following that noise.
        counts[level] = shrunk(seen[level], sizes * guess, noise[level]) + (noise[level] + 1e-9) * guess
    return normalised(counts)


def _gathered(noisy: Noisy, contexts: Contexts) -> tuple[Floats, Floats]:
    """Each context's counts with those of all that extend it, and the deviation of their noise."""
    seen = noisy.values.reshape(len(contexts.nodes), -1).copy()
    parents, depths, leaves = contexts.parents, contexts.depths, np.ones(len(seen))
    extended = parents[parents >= 0]  # every event has a longer context than these
    seen[extended] = leaves[extended] = 0
    for depth in range(contexts.depth, 1, -1):
        np.add.at(seen, parents[depths == depth], seen[depths == depth])
        np.add.at(leaves, parents[depths == depth], leaves[depths == depth])
    return seen, noisy.deviation[0] * np.sqrt(leaves)[:, None]


def _at_roots(seen: Floats, usual: Floats) -> Floats:
    """Symbols by their frequency, but for repeats of the last, which may be commoner or rarer throughout."""
    total = max(float(seen.sum()), 1e-9)
    chance = float(usual[:-1] @ usual[:-1])
    repeats = float(np.clip(seen.diagonal()[:-1].sum() / total / max(1 - usual[-1], 1e-9), chance / 10, 0.95))
    guess = normalised(usual * (1 - np.eye(usual.size))) * (1 - repeats) + repeats * np.eye(usual.size)
    guess[-1] = normalised(np.append(usual[:-1], 0))
    return guess


def _sizes(seen: Floats, guess: Floats, noise: Floats) -> Floats:
    """Of each row, from the cells where most of it should be."""
    weights = np.minimum(guess * guess.shape[1], 1)
    found: Floats = (seen * weights).sum(axis=1, keepdims=True) / (guess * weights).sum(axis=1, keepdims=True)
    return np.maximum(found, noise)
