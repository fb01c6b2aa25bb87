"""Loading private tables with the owner of each row, and lending them out."""

from dither._internal.core.ownership.catalog import Audience, Catalog, Divisible, Ends, Reads
from dither._internal.core.ownership.linked_rows import LinkedRows, Parents
from dither._internal.core.ownership.measurable import measurable
from dither._internal.core.ownership.private_data import PrivateData
