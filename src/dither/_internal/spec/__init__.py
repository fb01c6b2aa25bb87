"""The project file and the schema, as typed values. Everything here is public."""

from dither._internal.spec.arguments import During, Names, PathLike, TableSource, column_names, listed
from dither._internal.spec.calendar import Days, Period
from dither._internal.spec.columns import (
    MAX_SIDE,
    NUMERIC,
    SERIAL,
    TEMPORAL,
    ColumnSpec,
    ColumnType,
    Rule,
    Value,
    as_number,
    code_text,
    image_size,
)
from dither._internal.spec.database import Database
from dither._internal.spec.engine import EngineSpec
from dither._internal.spec.ledger import LedgerSpec
from dither._internal.spec.loss import (
    DEFAULT_DELTA,
    Amount,
    Currency,
    Loss,
    parse_amount,
    percent,
    rough,
    show,
)
from dither._internal.spec.people import PEOPLE
from dither._internal.spec.project import ProjectSpec, UnitKind
from dither._internal.spec.releases import Occurrence, ReleaseSpec
from dither._internal.spec.rounding import (
    exact,
    log_up,
    odds_down,
    round_down,
    round_up,
    sqrt_down,
    sum_up,
    times,
)
from dither._internal.spec.section import Section, find_name, folded
from dither._internal.spec.tables import GraphSpec, Layout, Link, Reference, TableSpec
from dither._internal.spec.toml import (
    PROJECT_FILE,
    new_project_text,
    parse_project,
    problems,
    with_budget,
    with_table,
    with_table_keys,
)
from dither._internal.spec.weights import weight_column, weight_note
