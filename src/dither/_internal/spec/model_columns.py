"""Which columns a model reads."""

from dither._internal.errors import InputError
from dither._internal.spec.arguments import Names, column_names
from dither._internal.spec.project import ProjectSpec
from dither._internal.spec.section import find_name


def chosen_columns(
    spec: ProjectSpec, table: str, target: str, columns: Names, drop: Names
) -> tuple[str, str, list[str]]:
    """The table, the target and the features, which are by default all columns but the target and the unit's."""
    name = find_name(table, spec.tables, "table")
    declared = spec.tables[name]
    if declared.public:
        raise InputError(f"{name} is public, so a model of it needs no privacy.")
    target = find_name(target, declared.columns, "column", name)
    wanted, unwanted = (
        [find_name(title, declared.columns, "column", name) for title in column_names(each, spec)]
        for each in (columns, drop)
    )
    if declared.id_column in (target, *wanted):
        raise InputError("The unit's id can be neither a feature nor the target.")
    if target in wanted:
        raise InputError(f"{target} is the target, so it cannot be a feature too. Take it out of --columns.")
    left_out = (*unwanted, target, declared.id_column)
    features = [title for title in dict.fromkeys(wanted or declared.columns) if title not in left_out]
    if not features:
        raise InputError(f"No column of {name} is left to predict {target} from.")
    return name, target, features
