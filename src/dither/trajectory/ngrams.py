"""Sequences of symbols, by a tree of contexts that is as deep as the data supports.

Contexts that reach back to the start of a sequence make a prefix tree, and the others are n-grams of varying length.

Privacy. The alphabet comes from key selection, unless it is declared. The tree's shape comes from PrivTree, whose
argument is in `mechanisms.splitting`. Each event is then counted once, at its longest context, so the counts of the
whole tree are one bounded vector for each unit, and one measurement.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from dither.mechanisms import magnitudes
from dither.mechanisms.shrinking import shrunk
from dither.relational import Floats, Indices, Vectors
from dither.relational.trips.handles import Trips, Walks
from dither.relational.trips.partitions import Contexts
from dither.relational.trips.tracks import Tracks
from dither.release.saved import Reals, require
from dither.trajectory.curves import Curve, octaves, whole_octaves
from dither.trajectory.measuring import MAX_POINTS, Survey
from dither.trajectory.picking import normalised, pick

MAX_SYMBOLS = 1000
ALPHABET, LENGTHS, SIZES = "find the symbols", "symbols in a sequence", "see how much units contribute"
FREQUENCIES, TREE, GRAMS = "frequencies of symbols", "choose contexts", "what follows each context"
WEIGHTS: dict[str, float] = {ALPHABET: 12, LENGTHS: 7, SIZES: 3, FREQUENCIES: 5, TREE: 15, GRAMS: 58}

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

    def __post_init__(self) -> None:
        symbols, known = len(self.alphabet), self.contexts.nodes
        nested = all(
            len(each) > 1 and each[:-1] in known and 0 <= each[-1] <= symbols for each in self.longer
        )
        require(0 < symbols <= MAX_SYMBOLS and nested, "the contexts are malformed")
        require(self.chances.shape == (len(known), symbols + 1), "the contexts and their chances disagree")
        require((self.chances >= 0).all(), "a chance is negative")

    @cached_property
    def contexts(self) -> Contexts:
        return Contexts(len(self.alphabet), self.longer)

    def draw(self, count: int, generator: np.random.Generator) -> Tracks:
        """The measured lengths say how many sequences end at each turn, and their contexts say which."""
        end = len(self.alphabet)
        lengths = np.clip(np.rint(self.points.draw(count, generator)), 1, MAX_POINTS).astype(int)
        going, before = np.arange(count), np.full((count, self.contexts.depth), end)
        odds = np.log(self.chances[:, end] + 1e-6) - np.log(self.chances[:, :end].sum(axis=1) + 1e-6)
        trips, codes = [], []
        for ending in np.bincount(lengths).tolist()[:-1]:
            node = self.contexts.longest(before)
            if ending:
                stay = np.argsort(_reluctance(odds[node], generator))[ending:]
                going, before, node = going[stay], before[stay], node[stay]
            parts = np.array_split(node, 1 + node.size * end // _BATCH)
            following = np.concatenate([pick(self.chances[part, :end], generator) for part in parts])
            before = np.column_stack([following, before[:, :-1]])
            trips.append(going)
            codes.append(following)
        trip = np.concatenate(trips)
        code = np.concatenate(codes)[np.argsort(trip, kind="stable")]
        return Tracks.of(np.bincount(trip), code=code, symbols=np.array(self.alphabet, object))


def _reluctance(odds: Floats, generator: np.random.Generator) -> Floats:
    """Ending the least reluctant is like shifting all their log-odds by as much as makes that many end."""
    return generator.logistic(size=odds.size) - odds


def find_alphabet(survey: Survey, trips: Trips) -> list[str]:
    meter = survey.meter
    found, weights = meter.select_keys(
        trips.symbols(_SYMBOLS_EACH, meter.norm), survey.amount(ALPHABET), meter.left.delta, ALPHABET
    )
    return sorted(found[np.argsort(-weights.values, kind="stable")[:MAX_SYMBOLS]].tolist())


def measure_grams(survey: Survey, walks: Walks, alphabet: list[str]) -> Grams:
    points = survey.curve(walks.sizes, partial(whole_octaves, MAX_POINTS), LENGTHS, Curve.between(0.5, 5.5))
    fanout, frequencies = walks.symbols + 1, walks.frequencies()
    limit = _limit(survey, walks.grams(Contexts(walks.symbols)))
    noisy = survey.measure(frequencies, FREQUENCIES, limit=limit)
    usual = normalised(np.maximum(noisy.values, noisy.deviation / 2) + 1e-9)

    most, split = _MOST_CELLS // fanout**2 - 1, []
    if most > 0:
        events = round(survey.limit * (points.at(np.array([0.6]))[0] + 1))
        split = survey.meter.split(walks.histories(_DEPTH, events), most, survey.amount(TREE), TREE)
    else:
        survey.skip(TREE)
    # Nothing comes before the start.
    longer = [
        (*context, symbol) for context in split if walks.symbols not in context for symbol in range(fanout)
    ]
    contexts = Contexts(walks.symbols, longer)
    noisy = survey.measure(walks.grams(contexts), GRAMS, limit=limit)
    chances = _chances(noisy.values.reshape(-1, fanout), float(noisy.deviation[0]), contexts, usual)
    return Grams(alphabet, longer, chances, points)


def _limit(survey: Survey, grams: Vectors) -> float:
    edges, meter = octaves(1, 2**20, 2), survey.meter
    noisy = meter.add_noise(
        grams.lengths(np.ones(grams.size), meter.norm, edges, 1), survey.amount(SIZES), SIZES
    )
    counts = magnitudes.occupied(noisy)
    return survey.typical(counts, edges) if counts.any() else 1


def _chances(seen: Floats, deviation: float, contexts: Contexts, usual: Floats) -> Floats:
    """From the shortest contexts down, each is drawn towards the one that it extends."""
    parents, depths = contexts.parents, contexts.depths
    leaves = np.ones(len(seen))
    seen[parents[parents >= 0]] = leaves[parents[parents >= 0]] = (
        0  # every event has a longer context than these
    )
    for depth in range(contexts.depth, 1, -1):
        np.add.at(seen, parents[depths == depth], seen[depths == depth])
        np.add.at(leaves, parents[depths == depth], leaves[depths == depth])
    chances = np.zeros_like(seen)
    for depth in range(1, contexts.depth + 1):
        level: Indices = np.flatnonzero(depths == depth)
        guess = chances[parents[level]] if depth > 1 else _at_roots(seen[level], usual)
        noise = deviation * np.sqrt(leaves[level])[:, None]
        sizes = _sizes(seen[level], guess, noise) if depth > 1 else _root_sizes(seen[level], usual, noise)
        counts = shrunk(seen[level], sizes * guess, noise)
        chances[level] = normalised(counts + 1e-3 * noise * guess)
    return chances


def _at_roots(seen: Floats, usual: Floats) -> Floats:
    """Symbols by their frequency, but for repeats of the last, which may be commoner or rarer throughout."""
    total = max(float(seen.sum()), 1e-9)
    chance = float(usual[:-1] @ usual[:-1])
    repeats = float(np.clip(seen.diagonal()[:-1].sum() / total / max(1 - usual[-1], 1e-9), chance / 10, 0.95))
    guess = normalised(usual * (1 - np.eye(usual.size))) * (1 - repeats) + repeats * np.eye(usual.size)
    guess[-1] = normalised(np.append(usual[:-1], 0))
    return guess


def _root_sizes(seen: Floats, usual: Floats, noise: Floats) -> Floats:
    """Each symbol is a context as often as it is an event, and starts are as many as ends."""
    return usual[:, None] * max(float(seen.sum()), float(noise.max()))


def _sizes(seen: Floats, guess: Floats, noise: Floats) -> Floats:
    """Of each row, from the cells where most of it should be."""
    weights = np.minimum(guess * guess.shape[1], 1)
    found = (seen * weights).sum(axis=1, keepdims=True) / (guess * weights).sum(axis=1, keepdims=True)
    return np.maximum(found, noise)
