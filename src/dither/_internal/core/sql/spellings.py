"""Other spellings of row-wise operations, as the forms that the allow-list knows.

Nothing here admits anything: `functions.check` sees the result. Where SQLGlot's own node for an operation holds
syntax that no TRY can be written round, such as a slice or a JSON path, it becomes a plain call by name.
"""

import re
from collections.abc import Callable

import sqlglot
from sqlglot import exp

from dither._internal.core.sql.syntax import MAX_LENGTH, Node, bare, refuse

# fmt: off
_UNIT_NAMES = {
    "y": "year", "yr": "year", "yrs": "year", "mon": "month", "mons": "month", "w": "week", "weekofyear": "week",
    "d": "day", "dayofmonth": "day", "weekday": "dow", "h": "hour", "hr": "hour", "hrs": "hour", "m": "minute",
    "min": "minute", "mins": "minute", "s": "second", "sec": "second", "secs": "second", "ms": "millisecond",
    "us": "microsecond", "centuries": "century",
}
_SYNONYMS = {
    "datesub": "date_sub", "list_extract": "array_extract", "list_element": "array_extract",
    "list_slice": "array_slice", "make_timestamp_ms": "epoch_ms",
}
# fmt: on
_DATE_PARTS = ("yearweek", "isoyear", "decade", "century", "millisecond", "microsecond")
_LENGTHS = ("to_years", "to_months", "to_weeks", "to_days", "to_hours", "to_minutes", "to_seconds")
_ON_TWO_TEXTS: dict[str, type[exp.Func]] = {
    "prefix": exp.StartsWith,
    "suffix": exp.EndsWith,
    "regexp_split_to_array": exp.RegexpSplit,
}
_FROM_EPOCH = {"": "to_timestamp", "3": "epoch_ms", "6": "make_timestamp"}  # by decimal places of a second
JSON_READERS = ("json_extract", "json_extract_string", "json_value", "json_type", "json_array_length")
JSON_TESTS = ("json_exists", "json_valid")


def call(name: str, *arguments: Node) -> exp.Anonymous:
    return exp.Anonymous(this=name, expressions=list(arguments))


def name_of(node: Node | None) -> str:
    """The name of a function that SQLGlot has no node for, and otherwise nothing."""
    return node.name.lower() if isinstance(node, exp.Anonymous) else ""


def taker(node: Node) -> Node | None:
    """The operation that has this node as an argument, in brackets or not."""
    parent = node.parent
    while isinstance(parent, exp.Paren):
        parent = parent.parent
    return parent


def respelled(node: Node) -> Node:
    """A copy of the whole expression, in the forms that the rules know."""
    return rewritten(rewritten(node.copy(), _spelling), _json_as_text)


def rewritten(tree: Node, rule: Callable[[Node], Node]) -> Node:
    """The tree, changed in place, with what the rule gives for each part. Arguments come before what takes them."""
    top = exp.Paren(this=tree)
    for part in reversed(list(tree.dfs())):
        parent, key, index = part.parent, part.arg_key, part.index
        form = rule(part)
        if form is not part and parent is not None and key is not None:
            parent.set(key, form, index)
    result: Node = top.this.pop()
    return result


def _spelling(node: Node) -> Node:
    match node:
        case exp.Anonymous():
            return _named(node)
        case exp.Extract():
            node.set("this", _unit(node.this))
        case exp.Interval() | exp.TimestampTrunc() | exp.DateTrunc() | exp.DateDiff() if node.unit:
            node.set("unit", _unit(node.unit))
        case exp.WeekOfYear():
            return exp.Week(this=node.this)
        case exp.ToDays():
            return _named(call("to_days", node.this))
        case exp.DateAdd() if not node.unit:
            return exp.Paren(this=exp.Add(this=_bracketed(node.this), expression=_bracketed(node.expression)))
        case exp.AtTimeZone():
            return call("timezone", node.args["zone"], node.this)
        case exp.UnixToTime() if node.text("scale") in _FROM_EPOCH:
            return call(_FROM_EPOCH[node.text("scale")], node.this)
        case exp.DateBin():
            return _time_bucket(node)
        case exp.JSONExtract() | exp.JSONExtractScalar():
            name = "json_extract" if isinstance(node, exp.JSONExtract) else "json_extract_string"
            return call(name, node.this, _json_path(node.expression), *node.expressions)
        case exp.JSONType():
            return call("json_type", *node.iter_expressions())
        case exp.Bracket() if len(node.expressions) == 1:
            return _subscript(node.this, node.expressions[0])
        case exp.Like() | exp.ILike() if not isinstance(node.parent, exp.Escape):
            return _like_several(node, node)
        case exp.Escape():
            return _like_several(node, node.this)
        case exp.EQ() | exp.NEQ():
            return _among(node)
        case exp.Chr() if len(node.expressions) == 1 and node.expressions[0].is_int:
            return _character(node)
        case exp.Try():  # which everything is in anyway
            return exp.Paren(this=node.this)
    return node


def _named(node: exp.Anonymous) -> Node:
    name, arguments = _SYNONYMS.get(name_of(node), name_of(node)), node.expressions
    if name in ("date_part", "datepart"):
        if len(arguments) != 2 or not arguments[0].is_string:
            refuse(node, "it takes a constant unit and a date, as in date_part('year', day).")
        return exp.Extract(this=_unit(exp.var(arguments[0].name or "?")), expression=arguments[1])
    if name in _DATE_PARTS and len(arguments) == 1:
        return exp.Extract(this=exp.var(name), expression=arguments[0])
    if name in _LENGTHS and len(arguments) == 1:
        if name == "to_seconds":  # the one that keeps a fraction
            return node
        return exp.Interval(this=exp.Paren(this=arguments[0]), unit=exp.var(name.removeprefix("to_")))
    if name in _ON_TWO_TEXTS and len(arguments) == 2:
        return _ON_TWO_TEXTS[name](this=arguments[0], expression=arguments[1])
    if name == "try_strptime" and len(arguments) == 2:
        return exp.StrToTime(this=arguments[0], format=arguments[1])
    if name == "ord" and len(arguments) == 1:
        return exp.Unicode(this=arguments[0])
    if name == "date_sub" and arguments:
        return call(name, _unit(arguments[0]), *arguments[1:])
    return node if name == name_of(node) else call(name, *arguments)


def _unit(unit: Node) -> Node:
    if isinstance(unit, exp.Var | exp.Literal) and unit.name.lower() in _UNIT_NAMES:
        unit.set("this", _UNIT_NAMES[unit.name.lower()])
    return unit


def _bracketed(node: Node) -> Node:
    return node if isinstance(node, exp.Column | exp.Literal | exp.Interval) else exp.Paren(this=node)


def _time_bucket(node: exp.DateBin) -> Node:
    width = bare(node.this)
    if isinstance(width, exp.Cast) and width.to.is_type("interval"):
        width = width.this
    if width.is_string and (found := re.fullmatch(r"\s*(\d+)\s*([a-zA-Z]+)\s*", width.name)):
        width = exp.Interval(this=exp.Literal.string(found[1]), unit=_unit(exp.var(found[2])))
    # SQLGlot files the third argument as a unit.
    rest = [node.args[name] for name in ("unit", "zone", "origin") if node.args.get(name)]
    return call("time_bucket", width, node.expression, *rest)


def _json_path(path: Node) -> Node:
    if isinstance(path, exp.JSONPath):
        return sqlglot.parse_one(path.sql("duckdb"), read="duckdb")
    return path


def _subscript(whole: Node, index: Node) -> Node:
    if not isinstance(index, exp.Slice):
        return call("array_extract", whole, index)
    if index.args.get("step"):
        refuse(index.parent or index, "a slice cannot have a step.")
    first, last = index.this or exp.Literal.number(1), index.expression or exp.Literal.number(-1)
    return call("array_slice", whole, first, last)


def _listed(node: Node) -> list[Node]:
    """The values in `ANY (...)` or `ALL (...)`, if they are written out."""
    if name_of(node) == "all" and len(node.expressions) == 1:
        values = bare(node.expressions[0])
    elif isinstance(node, exp.Any | exp.All):
        values = bare(node.this)
    else:
        return []
    if isinstance(values, exp.Array | exp.Tuple):
        return list(values.expressions)
    return [values] if values.is_string and isinstance(node.parent, exp.Like | exp.ILike) else []


def _like_several(node: Node, like: Node) -> Node:
    """`x LIKE ANY ('a%', 'b%')`, with one LIKE for each pattern. `node` is `like`, or the ESCAPE round it."""
    if not isinstance(like, exp.Like | exp.ILike) or not (patterns := _listed(like.expression)):
        return node
    if len(patterns) * len(list(like.this.walk())) > MAX_LENGTH // 50:
        refuse(node, "it is compared with too many patterns. Use regexp_matches.")
    tests: list[Node] = []
    for pattern in patterns:
        test: Node = type(like)(this=like.this.copy(), expression=pattern, negate=like.args.get("negate"))
        tests.append(test if node is like else exp.Escape(this=test, expression=node.expression.copy()))
    return _joined(tests, exp.Or if isinstance(like.expression, exp.Any) else exp.And)


def _joined(tests: list[Node], connector: type[exp.Or] | type[exp.And]) -> Node:
    """A balanced tree, so that a long list is not a deep one."""
    if len(tests) == 1:
        return exp.Paren(this=tests[0])
    half = len(tests) // 2
    first, second = _joined(tests[:half], connector), _joined(tests[half:], connector)
    return exp.Paren(this=connector(this=first, expression=second))


def _among(node: exp.EQ | exp.NEQ) -> Node:
    """`x = ANY ([1, 2])` is IN, and `x <> ALL ([1, 2])` is NOT IN."""
    values = _listed(node.expression)
    if not values or isinstance(node, exp.EQ) != isinstance(node.expression, exp.Any):
        return node
    test = exp.Paren(this=exp.In(this=node.this, expressions=values))
    return test if isinstance(node, exp.EQ) else exp.Paren(this=exp.Not(this=test))


def _character(node: exp.Chr) -> Node:
    code = int(node.expressions[0].to_py())
    return exp.Literal.string(chr(code)) if 0 < code < 0xD800 or 0xDFFF < code <= 0x10FFFF else node


def _json_as_text(node: Node) -> Node:
    """JSON passes only from one JSON function to the next. Anything else gets text, and so the usual casts."""
    outer = taker(node)
    is_read = name_of(outer) in (*JSON_READERS, *JSON_TESTS)
    if isinstance(node, exp.Cast) and node.to.is_type("json") and is_read:
        return exp.Paren(this=node.this)
    if name_of(node) not in ("json_extract", "json_value") or is_read:
        return node
    if isinstance(outer, exp.Cast) and not outer.to.is_type("text", "varchar", "json"):
        return call("json_extract_string", node, exp.Literal.string("$"))
    return exp.Cast(this=node, to=exp.DataType.build("text"))
