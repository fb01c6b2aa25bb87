"""What to say when a plan or a table needs the other engine."""

from dither._internal.errors import InputError
from dither._internal.spec import ProjectSpec


def on_this_machine(spec: ProjectSpec) -> ProjectSpec:
    """For many releases from a small copy, which lies where a cluster's workers may not see it."""
    return spec.model_copy(update={"engine": spec.engine.model_copy(update={"name": "duckdb"})})


def one_machine_only() -> InputError:
    return InputError(
        "This project's engine is Spark, which makes queries, comparisons, profiles and synthetic tables, and "
        "nothing else. "
        'Nothing was spent. If the private tables are files that fit one machine, set name = "duckdb" under '
        "[engine] in dither.toml; the budget stays the same."
    )


def needs_spark(name: str) -> InputError:
    return InputError(
        f"{name} is a private table that only Spark can read, and this does not run there. For a query, a profile "
        'or a synthetic table, set name = "spark" under [engine] in dither.toml. For anything else, save it as a file.'
    )
