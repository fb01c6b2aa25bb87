"""Compiles SQL into relations in which every private row has exactly one owner.

Privacy. The invariant is that the rows owned by a unit are a function of that unit's rows in the files and of
public tables. Scans, filters and row-wise expressions keep it. So do joins to public tables, and joins,
groupings and subqueries that also match on the owner, which the generated SQL always does whatever the user
wrote. Anything without such a rule is refused. The user's text is never run: SQL is generated from checked
syntax trees, with every identifier replaced and every expression wrapped so that no value can raise.
"""

from dither._internal.core.sql.calls import Call, Grouping, group, is_aggregated
from dither._internal.core.sql.context import Binding, Context, Facts, Known, Relation, Root
from dither._internal.core.sql.intervals import Interval, enclose
from dither._internal.core.sql.names import Output, resolve
from dither._internal.core.sql.scalars import Scalar, compile_scalar
from dither._internal.core.sql.selects import Definitions, defined, derived_table, select_rows
from dither._internal.core.sql.syntax import Node, canonical, only, parse, refuse, shape, written
from dither._internal.core.sql.workload import Workload
