"""Compiles SQL into relations in which every private row has exactly one owner.

Privacy. The invariant is that the rows owned by a unit are a function of that unit's rows in the files, of public
tables, and of noisy tables that were released before. Scans, filters and row-wise expressions keep it. So do joins to
public or noisy tables, and joins, groupings, windows and subqueries that also match on the owner, which the generated
SQL always does whatever the user wrote. An aggregate across units is left to the plan, which puts a noisy table in its
place. A relation without owners therefore reads no private table, and may do anything. What has no such rule is
refused. The user's text is never run: SQL is generated from checked syntax trees, with every identifier replaced
and every expression wrapped so that no value can raise.
"""

from dither._internal.core.sql.syntax import canonical, parse
from dither._internal.core.sql.workload import Workload
