"""Which plans run on which engine, and the way to Spark for code that must load without it."""

from collections.abc import Collection

from dither._internal.errors import InputError
from dither._internal.files import Address, Frame, Origin
from dither._internal.relational.spark.session import require_installed
from dither._internal.spec import EngineSpec, ProjectSpec


class Divisible(dict[str, Collection[str]]):
    """The reads of a plan that asks only for `grouped` and `records`, which add up over sets of whole units.

    Only these are lent data on Spark, so any other plan is refused before its charge.
    """


def on_this_machine(spec: ProjectSpec) -> ProjectSpec:
    """For many releases from a small copy, which lies where a cluster's workers may not see it."""
    return spec.model_copy(update={"engine": spec.engine.model_copy(update={"name": "duckdb"})})


def one_machine_only() -> InputError:
    return InputError(
        "This project's engine is Spark, which makes queries, profiles and synthetic tables, and nothing else. "
        'Nothing was spent. If the private tables are files that fit one machine, set name = "duckdb" under '
        "[engine] in dither.toml; the budget stays the same."
    )


def needs_spark(name: str) -> InputError:
    return InputError(
        f"{name} is a private table that only Spark can read, and this does not run there. For a query, a profile "
        'or a synthetic table, set name = "spark" under [engine] in dither.toml. For anything else, save it as a file.'
    )


def fetched(engine: EngineSpec, origin: Origin | Address, most: int | None = None) -> Frame:
    require_installed()
    from dither._internal.relational.spark import sources

    return sources.fetched(engine, origin, most)
