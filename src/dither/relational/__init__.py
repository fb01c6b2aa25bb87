"""Row ownership and contribution bounding: from files to opaque handles that carry their sensitivity."""

from dither.relational.coded import Coded, Guess, tally
from dither.relational.engines import Divisible
from dither.relational.exact import clamped
from dither.relational.grouped import Ask, Grouped
from dither.relational.private import PrivateData
from dither.relational.records import Cells, Records
from dither.relational.series import Series
from dither.relational.units import Units
from dither.relational.vectors import GRID, Floats, Indices, Vectors, key_shares
from dither.relational.warehouse import Audience, Reads, Warehouse

__all__ = [
    "GRID",
    "Ask",
    "Audience",
    "Cells",
    "Coded",
    "Divisible",
    "Floats",
    "Grouped",
    "Guess",
    "Indices",
    "PrivateData",
    "Reads",
    "Records",
    "Series",
    "Units",
    "Vectors",
    "Warehouse",
    "clamped",
    "key_shares",
    "tally",
]
