"""What a label says of a fitted model of trips. All of it is public or noised."""

import math

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.release import Accuracy
from dither._internal.kinds.trajectory.grid import PIECES
from dither._internal.kinds.trajectory.measurements import TripMeasurer
from dither._internal.kinds.trajectory.movement import Movement
from dither._internal.kinds.trajectory.ngrams import Grams
from dither._internal.kinds.trajectory.saved import SavedTrips
from dither._internal.kinds.trajectory.trusted.source import TripSource
from dither._internal.spec import rough


def describe(model: SavedTrips, source: TripSource, measurer: TripMeasurer) -> list[Accuracy]:
    body = model.body
    weight = f"Those with over about {measurer.limit:,.0f} are scaled down"
    said = {
        "trips": f"There are about {model.trips:,}, of about {measurer.units:,.0f} units. {weight}.",
        **(_movement(body, source) if isinstance(body, Movement) else _grams(body, source)),
    }
    return [Accuracy(column=name, margin=None, description=words) for name, words in said.items()]


def _movement(body: Movement, source: TripSource) -> dict[str, str]:
    def side(edges: Floats, pieces: int = 1) -> str:
        """Of the cell that the median point is in, if each is so many pieces."""
        areas, shares = np.diff(edges), np.diff(body.density.below(edges))
        order = np.argsort(areas)
        area = pieces * areas[order][np.searchsorted(np.cumsum(shares[order]), shares.sum() / 2)]
        return f"{rough(math.sqrt(area * math.prod(body.region.km))):,g} km"

    contexts, known = body.routes.contexts.size, "as declared" if source.region else "found privately"
    second = f", and after {contexts:,} busy moves by the one before too" if contexts else ""
    return {
        "region": f"It is {body.region} (west, south, east, north), {known}. Points outside it are left out.",
        "places": f"A typical point is placed to about {side(body.density.edges, PIECES)}. Finer detail is made up.",
        "routes": f"They run through {body.zones.size - 1:,} zones, typically {side(body.zones)} wide. "
        f"The next zone is drawn by the present one{second}.",
    }


def _grams(body: Grams, source: TripSource) -> dict[str, str]:
    depth = body.contexts.depth
    return {
        "symbols": f"There are {len(body.alphabet):,}, "
        + (
            "as declared. Others are left out."
            if source.alphabet
            else "found privately. Rarer ones are left out."
        ),
        "contexts": f"The next symbol is drawn by {f'up to {depth} symbols' if depth > 1 else 'the one'} before it.",
    }
