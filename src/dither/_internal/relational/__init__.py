"""Row ownership and contribution bounding: from files to opaque handles that carry their sensitivity."""

from dither._internal.relational.coded import Coded, Guess, tally
from dither._internal.relational.engines import Divisible
from dither._internal.relational.exact import clamped
from dither._internal.relational.grouped import Ask, Grouped
from dither._internal.relational.private import PrivateData
from dither._internal.relational.records import Cells, Records
from dither._internal.relational.series import Series
from dither._internal.relational.units import Units
from dither._internal.relational.vectors import GRID, Floats, Indices, Vectors, key_shares
from dither._internal.relational.warehouse import Audience, Reads, Warehouse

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
