"""Contribution bounding: opaque handles on private rows, whose aggregates carry their sensitivity."""

from dither._internal.core.bounding.cells import Cells
from dither._internal.core.bounding.coded import Coded, Guess
from dither._internal.core.bounding.exact_sums import LARGEST, clamped, exact_sum
from dither._internal.core.bounding.grouped import HEAD_START, Ask, Grouped, head_starts, numbered, reduced
from dither._internal.core.bounding.records import ROW, Records
from dither._internal.core.bounding.residuals import residual
from dither._internal.core.bounding.series import Entries, Held, Series, Weigh
from dither._internal.core.bounding.units import Row, Units
from dither._internal.core.bounding.vectors import GRID, Block, Vectors, key_shares, weigh_keys
