"""What a release's tables and columns are, in words. It all comes from the label."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from dither._internal.core import sql
from dither._internal.core.release import Answer, Declaration, Label, Labelled, find_labelled
from dither._internal.core.sql.syntax import Node, title_in
from dither._internal.errors import InputError
from dither._internal.report.exports.label_sources import LabelSources
from dither._internal.spec import folded
from dither._internal.spec.weights import noted_weight

_AGGREGATES: dict[type[Node], str] = {
    exp.Sum: "sum",
    exp.Avg: "mean",
    exp.Median: "median",
    exp.Min: "minimum",
    exp.Max: "maximum",
    exp.Stddev: "standard deviation",
    exp.Variance: "variance",
}
SYNTHETIC = ("synth", "trajectory", "graph", "image")
_KEEP_NAMES = (*SYNTHETIC, "hierarchy", "stream", "attribution")  # kinds that name columns after the source's

# By kind of release: the tables that its request does not describe, and the columns that Dither names itself.
_TABLES = {
    ("hierarchy", "microdata"): "The counts as rows, one for each that is counted",
    (
        "hierarchy",
        "measurements",
    ): "The noisy counts as they were drawn, which are unbiased and do not add up",
}
_COLUMNS = {
    "query": {"period": "The first day of the period"},
    "hierarchy": {
        "count": "Number of rows in the area",
        "measured": "The columns that this count is broken down by",
        "deviation": "The standard deviation of its noise",
    },
    "attribution": {
        "conversions": "Conversions credited to the group",
        "value": "The value of the conversions credited to the group",
        "impressions": "Number of impressions",
        "clicks": "Number of clicks",
        "reach": "People with an impression in the group",
        "frequency": "Impressions for each person reached",
        "unattributed": "Conversions with no touch in their lookback",
    },
    "stream": {"step": "The number of batches so far", "count": "Number of rows so far"},
    "fit": {
        "column": "The column that the model reads",
        "value": "The value or range that the weight is for",
        "class": "The class that the weight scores",
        "reference": "The value that this one is compared with",
        "weight": "The model's weight",
        "std_error": "The weight's standard error",
        "z": "The weight divided by its standard error",
        "p_value": "The chance of so large a weight if the true one were zero",
    },
    "compare": {
        "group": "The group that is compared",
        "units": "Number of units in the group",
        "mean": "The mean of the units' figures",
        "difference": "The group's mean less the control group's",
        "p_value": "The chance of so large a difference if the groups were alike",
    },
    "collect": {
        "value": "What clients reported",
        "estimate": "Number of reports with the value, or their mean",
    },
}
_EFFECTS = {"fit": "weight", "compare": "difference"}


@dataclass(frozen=True)
class Meaning:
    """Of one table. Its columns are keyed by their names."""

    title: str
    sql: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)
    declared: Mapping[str, Declaration] = field(default_factory=dict)
    effect: str | None = None  # the column that is a difference or a weight, and not an amount
    has_totals: bool = False  # an empty key may stand for all of its values
    labelled: Mapping[str, Labelled] = field(default_factory=dict)  # the columns that copy a labelled one


def meanings(answers: Mapping[str, Answer], label: Label | None, request: str) -> dict[str, Meaning]:
    """`request` is the label's, or the same with other comments."""
    if label is None:
        return {name: Meaning(_capitalised(name)) for name in answers}
    statements = _statements(request) if label.kind == "query" else {}
    return {
        name: _of_statement(statements[name], answer, label)
        if name in statements
        else _of_kind(name, answer, label)
        for name, answer in answers.items()
    }


def _of_kind(name: str, answer: Answer, label: Label) -> Meaning:
    known = _COLUMNS.get(label.kind, {})
    copied = [title for title in answer.asked if label.kind in _KEEP_NAMES and title not in answer.estimated]
    origin = "A made-up value" if label.kind in SYNTHETIC else "The value"
    columns = {title: f"{origin} of {title}" for title in copied}
    declared = {title: found for title in copied if (found := _declared(label, label.tables, title))}
    if label.kind == "stream":
        columns |= {title: f"Sum of {title.removeprefix('sum_')} so far" for title in answer.estimated}
    title = _TABLES.get((label.kind, name), _capitalised(label.request))
    labelled = {
        title: each
        for title in copied
        if title not in known and (each := find_labelled(label.labelled, None, title))
    }
    by = label.kind == "compare" and re.fullmatch(r'.* by "?(.+?)"?( against .*)?', label.request, re.DOTALL)
    if by and (compared := find_labelled(label.labelled, None, by[1])):
        labelled["group"] = compared
    has_totals = label.kind == "hierarchy"
    return Meaning(title, "", columns | known, declared, _EFFECTS.get(label.kind), has_totals, labelled)


def _statements(request: str) -> dict[str, Node]:
    try:
        trees = sql.parse(request)
    except InputError:  # a newer service may accept SQL that this version does not
        return {}
    return {
        name or (f"query{i}" if len(trees) > 1 else "result"): tree
        for i, (name, tree) in enumerate(trees, start=1)
    }


def _of_statement(tree: Node, answer: Answer, label: Label) -> Meaning:
    selected = _selected(tree, answer.asked)
    sources = _sources(tree)
    declared = {
        name: found
        for name, node in selected.items()
        if isinstance(node, exp.Column)
        and (tables := [table for alias, table in sources.items() if folded(node.table) in ("", alias)])
        and (found := _declared(label, tables, node.name))
    }
    weight = noted_weight(label.notes)
    weighted = f", weighted by {weight}" if weight else ""
    columns = {name: _column_meaning(node) for name, node in selected.items()}
    for name in columns.keys() & answer.estimated:
        if not selected[name].find(exp.Distinct):  # which weights leave alone
            columns[name] += weighted
    labelled, origins = {}, LabelSources(tree, label.labelled)
    for name, node in selected.items():
        used = list(filter(None, map(origins.of, node.find_all(exp.Column))))
        if used and isinstance(node, exp.Column):
            labelled[name] = used[0]
        elif words := dict.fromkeys(f"{each.column}: {each.label}" for each in used if each.label):
            columns[name] += f" ({'; '.join(words)})"
    return Meaning(
        title_in(tree) or _title(tree, answer, selected) + weighted,
        _written(tree),
        _COLUMNS["query"] | columns,
        declared,
        has_totals=bool(tree.find(exp.Rollup, exp.Cube, exp.GroupingSets)),
        labelled=labelled,
    )


def _selected(tree: Node, names: Sequence[str]) -> dict[str, Node]:
    """The expression behind each column, where the SELECT lists them. Any column of periods comes before those."""
    if not isinstance(tree, exp.Select) or tree.is_star or tree.find(exp.Columns):
        return {}
    return dict(zip(reversed(names), (node.unalias() for node in reversed(tree.selects)), strict=False))


def _sources(tree: Node) -> dict[str, str]:
    """The project's tables by their aliases, unless a subquery could have given a name another meaning."""
    if len(list(tree.find_all(exp.Select, exp.Pivot))) > 1:
        return {}
    return {folded(table.alias_or_name): table.name for table in tree.find_all(exp.Table)}


def _declared(label: Label, tables: Sequence[str], column: str) -> Declaration | None:
    found = [
        each
        for each in label.declared
        if folded(each.table) in map(folded, tables) and folded(each.column) == folded(column)
    ]
    return found[0] if len(found) == 1 else None


def _title(tree: Node, answer: Answer, selected: Mapping[str, Node]) -> str:
    """Such as 'Mean of income, by sex and region, where age >= 25'."""
    figures = answer.estimated or answer.asked
    keys = [
        name
        for name in answer.asked
        if name not in figures and not isinstance(selected.get(name), exp.Literal)
    ]
    plain = {name: words for name, node in selected.items() if (words := _aggregate(node))}
    title = _listed([plain.get(name, name) for name in figures])
    title = _capitalised(title) if figures[0] in plain else title
    if keys:
        title += f", by {_listed(keys)}"
    if where := tree.args.get("where"):
        title += f", where {_written(where.this)}"
    return title


def _aggregate(node: Node) -> str | None:
    """In words, if it is one of the usual ones."""
    if isinstance(node, exp.Filter) and (words := _aggregate(node.this)):
        return f"{words} where {_written(node.expression.this)}"
    if isinstance(node, exp.Div) and (above := _aggregate(node.left)) and (below := _aggregate(node.right)):
        return f"{above}, divided by {below}"
    distinct = isinstance(node.this, exp.Distinct)
    if isinstance(node, exp.Count):
        if node.this is None or isinstance(node.this, exp.Star | exp.Literal):
            return "number of rows"
        if distinct:
            return f"number of different values of {', '.join(map(_written, node.this.expressions))}"
        return f"number of rows with a value of {_written(node.this)}"
    if type(node) in _AGGREGATES and not distinct:
        return f"{_AGGREGATES[type(node)]} of {_written(node.this)}"
    return None


def _column_meaning(node: Node) -> str:
    if isinstance(node, exp.Column):
        return f"The value of {node.name}"
    return _capitalised(words) if (words := _aggregate(node)) else _written(node)


def _written(node: Node) -> str:
    """SQLGlot alone would write `x IS NOT NULL` as `NOT x IS NULL`."""

    def as_usual(part: Node) -> Node:
        if isinstance(part, exp.Not) and isinstance(test := part.this, exp.Is):
            return exp.Is(this=test.this, expression=exp.Not(this=test.expression))
        return part

    return node.transform(as_usual).sql("duckdb", comments=False)


def _listed(items: Sequence[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
