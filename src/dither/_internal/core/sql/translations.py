"""Where another engine's function or operator means something else than SQLGlot's DuckDB form of it.

Each rule takes a node whose arguments are already translated, and gives the node to put in its place.
"""

import re
from collections.abc import Callable

import sqlglot
from sqlglot import exp

from dither._internal.core.sql import date_formats
from dither._internal.core.sql.parsers import require_small
from dither._internal.core.sql.spellings import call, name_of
from dither._internal.core.sql.syntax import Node, bare, refuse

TYPE = "source_type"  # the key in a node's `meta`
# Of the functions that the parser leaves as plain calls.
RESULT_TYPES = {
    **dict.fromkeys(("to_char", "to_varchar", "date_format", "from_unixtime"), "text"),
    **dict.fromkeys(("format_date", "format_datetime", "format_timestamp"), "text"),
    **dict.fromkeys(("to_date", "try_to_date", "parse_date"), "date"),
    **dict.fromkeys(("to_timestamp", "to_timestamp_ntz", "try_to_timestamp"), "timestamp"),
    **dict.fromkeys(
        ("parse_timestamp", "parse_datetime", "from_utc_timestamp", "to_utc_timestamp"), "timestamp"
    ),
    **dict.fromkeys(("unix_timestamp", "datediff", "date_diff"), "bigint"),
}

_Type = exp.DType
_WHOLE, _FRACTIONAL = exp.DataType.INTEGER_TYPES, exp.DataType.REAL_TYPES
_DAYS_OR_LONGER = ("year", "quarter", "month", "week", "isoweek", "day")
_SPARK_UNITS = {"yyyy": "year", "yy": "year", "mm": "month", "dd": "day"}
_ARITHMETIC: dict[type, str] = {
    exp.SafeDivide: ":a / nullif(:b, 0)",
    exp.SafeAdd: ":a + :b",
    exp.SafeSubtract: ":a - :b",
    exp.SafeMultiply: ":a * :b",
}
# By dialect, name and number of arguments.
_CALLS = {
    ("snowflake", "zeroifnull", 1): "coalesce(:a, 0)",
    ("snowflake", "nullifzero", 1): "nullif(:a, 0)",
    ("spark", "isnull", 1): ":a IS NULL",
    ("spark", "isnotnull", 1): ":a IS NOT NULL",
    ("spark", "pmod", 2): "CASE WHEN :a % :b < 0 THEN (:a % :b + :b) % :b ELSE :a % :b END",
    ("spark", "weekday", 1): "isodow(CAST(:a AS DATE)) - 1",
    ("spark", "datediff", 2): "date_diff('day', CAST(:b AS DATE), CAST(:a AS DATE))",
    ("spark", "date_diff", 2): "date_diff('day', CAST(:b AS DATE), CAST(:a AS DATE))",
    ("spark", "timestamp_seconds", 1): "to_timestamp(:a)",
    ("spark", "timestamp_millis", 1): "epoch_ms(:a)",
    ("spark", "timestamp_micros", 1): "make_timestamp(:a)",
    ("spark", "from_unixtime", 1): "strftime(to_timestamp(:a), '%Y-%m-%d %H:%M:%S')",
    ("spark", "from_utc_timestamp", 2): "timezone(:b, timezone('UTC', CAST(:a AS TIMESTAMP)))",
    ("spark", "to_utc_timestamp", 2): "timezone('UTC', timezone(:b, CAST(:a AS TIMESTAMP)))",
}
_SECONDS = "CAST(floor(epoch(CAST(CAST(:x AS TIMESTAMP) AS TIMESTAMPTZ))) AS BIGINT)"
_IN_ZONE = "timezone(:zone, CAST(:x AS TIMESTAMPTZ))"


def translated(node: Node, dialect: str) -> Node:
    kind, form = node.meta.get(TYPE), node
    for rule in (_call, _aggregate, _number, _cast, _text, _date, *_OWN_RULES[dialect]):
        if (form := rule(node, dialect)) is not node:
            form.meta[TYPE] = kind
            break
    return form


def _form(template: str, **arguments: Node) -> Node:
    """DuckDB's SQL, with an argument wherever the template has `:name`."""
    top = exp.Paren(
        this=sqlglot.parse_one(re.sub(r"(?<!\S):(?=[a-z])|(?<=\():", "$", template), read="duckdb")
    )
    for place in list(top.find_all(exp.Placeholder)):
        argument = arguments[place.name].copy()
        is_operand = isinstance(place.parent, exp.Binary | exp.Unary) and not _is_whole(argument)
        place.replace(exp.Paren(this=argument) if is_operand else argument)
    require_small(top)
    return top.this.pop() if _is_whole(top.this) else top


def _is_whole(node: Node) -> bool:
    """Whether it needs no brackets as an operand."""
    return isinstance(node, exp.Column | exp.Literal | exp.Paren | exp.Cast | exp.Anonymous | exp.AggFunc)


def _has_type(node: Node, *kinds: exp.DType | None) -> bool:
    return node.meta.get(TYPE) in kinds


def _pattern(node: Node, argument: Node) -> str:
    if not argument.is_string:
        refuse(node, "its format must be a constant.")
    return argument.name


def _written(moment: Node, pattern: str, dialect: str) -> Node:
    """A date as text."""
    pieces = (
        _form(field.sql, x=moment)
        if isinstance(field, date_formats.Computed)
        else _form("strftime(:x, :codes)", x=moment, codes=exp.Literal.string(field))
        for field in date_formats.fields(pattern, dialect) or [""]
    )
    joined = next(pieces)
    for piece in pieces:
        joined = exp.DPipe(this=joined, expression=piece)
        require_small(joined)
    return exp.Paren(this=joined) if isinstance(joined, exp.DPipe) else joined


def _read(text: Node, pattern: str, dialect: str) -> Node:
    """A text as a timestamp."""
    return _form(
        "strptime(:x, :codes)", x=text, codes=exp.Literal.string(date_formats.codes(pattern, dialect))
    )


def _call(node: Node, dialect: str) -> Node:
    """Functions that SQLGlot does not know, or that the parser kept from it."""
    name, arguments = name_of(node), node.expressions
    if not (name and arguments):
        return node
    if template := _CALLS.get((dialect, name, len(arguments))):
        return _form(template, **dict(zip("ab", arguments, strict=False)))
    if name == "hash":
        refuse(node, "each engine has a hash of its own. Use md5, which is the same in all.")
    if name in ("format_date", "format_datetime", "format_timestamp") and len(arguments) in (2, 3):
        moment = _form(_IN_ZONE, x=arguments[1], zone=arguments[2]) if arguments[2:] else arguments[1]
        moment = exp.cast(moment, "timestamp") if moment.is_string else moment
        return _written(moment, _pattern(node, arguments[0]), dialect)
    if name in ("parse_date", "parse_datetime", "parse_timestamp") and len(arguments) == 2:
        return exp.cast(_read(arguments[1], _pattern(node, arguments[0]), dialect), RESULT_TYPES[name])
    if name in ("datediff", "date_diff") and len(arguments) == 3:  # Spark's, which counts whole units
        template = "date_sub(:unit, CAST(:a AS TIMESTAMP), CAST(:b AS TIMESTAMP))"
        return _form(template, unit=exp.Literal.string(arguments[0].name), a=arguments[1], b=arguments[2])
    if name == "date_part" and len(arguments) == 2 and arguments[0].is_string:
        return translated(
            exp.Extract(this=exp.var(arguments[0].name or "?"), expression=arguments[1]), dialect
        )
    return _conversion(node, name, dialect) if len(arguments) <= 2 else node


def _conversion(node: Node, name: str, dialect: str) -> Node:
    """Between dates and text, with a format or without."""
    value, *rest = node.expressions
    is_number = _has_type(value, *_WHOLE, *_FRACTIONAL)
    if name in ("to_char", "to_varchar", "date_format", "from_unixtime"):
        if not rest:
            return exp.cast(value, "text")
        if name == "from_unixtime":
            value = call("to_timestamp", value)
        elif is_number:
            refuse(node, "formats are for dates here. For a number, use round and a cast to text.")
        elif _has_type(value, *exp.DataType.TEXT_TYPES):
            value = exp.cast(value, "timestamp")
        return _written(value, _pattern(node, rest[0]), dialect)
    if name not in (
        "to_date",
        "try_to_date",
        "to_timestamp",
        "to_timestamp_ntz",
        "try_to_timestamp",
        "unix_timestamp",
    ):
        return node
    if "timestamp" in name and (is_number or (dialect == "postgres" and not rest)):
        return _from_epoch(node, value, rest, dialect)
    if rest and not _has_type(value, *exp.DataType.TEMPORAL_TYPES):
        value = _read(value, _pattern(node, rest[0]), dialect)
    return _form(_SECONDS, x=value) if name == "unix_timestamp" else exp.cast(value, RESULT_TYPES[name])


def _from_epoch(node: Node, number: Node, scale: list[Node], dialect: str) -> Node:
    places = scale[0].name if scale else "0"
    if places not in ("0", "3", "6", "9"):
        refuse(node, "its scale must be 0, 3, 6 or 9.")
    if dialect == "snowflake":  # which gives the time in UTC
        return _form(f"make_timestamp(CAST(:x * 1e{6 - int(places)} AS BIGINT))", x=number)
    return call("to_timestamp", number)


def _aggregate(node: Node, dialect: str) -> Node:
    """An approximate aggregate becomes the exact one, since the noise is all the approximation that is wanted."""
    if isinstance(node, exp.ApproxDistinct):
        return exp.Count(this=exp.Distinct(expressions=[node.this]))
    if isinstance(node, exp.Quantile):
        is_a_value = isinstance(node, exp.ApproxQuantile) and dialect == "spark"
        return call("quantile_disc" if is_a_value else "quantile_cont", node.this, node.args["quantile"])
    if isinstance(node, exp.Bracket) and (quantiles := _approx_quantiles(node.this)):
        parts, index = quantiles.expression, node.expressions[0]
        if not (parts and parts.is_int and index.is_int and int(parts.to_py()) > 0):
            refuse(node, "the number of parts and the offset must be constants.")
        fraction = (int(index.to_py()) - (node.args.get("offset") or 0)) / int(parts.to_py())
        return call("quantile_disc", quantiles.this, exp.Literal.number(fraction))
    if isinstance(node, exp.WithinGroup) and len(node.expression.expressions) == 1:
        function, (order,) = node.this, node.expression.expressions
        if isinstance(function, exp.Mode):
            return call("mode", order.this)
        if isinstance(function, exp.PercentileCont | exp.PercentileDisc) and not order.args.get("desc"):
            name = "quantile_cont" if isinstance(function, exp.PercentileCont) else "quantile_disc"
            return call(name, order.this, function.this)
    if isinstance(node, exp.Window) and name_of(node.this) == "ratio_to_report" and node.this.expressions:
        value, total = node.this.expressions[0], node.copy()
        total.set("this", exp.Sum(this=value.copy()))
        return _form(":a / :b", a=value, b=total)
    return node


def _approx_quantiles(node: Node) -> Node | None:
    node = node.this if isinstance(node, exp.IgnoreNulls) else node
    return node if isinstance(node, exp.ApproxQuantiles) else None


def _number(node: Node, dialect: str) -> Node:
    if type(node) in _ARITHMETIC:
        return _form(_ARITHMETIC[type(node)], a=node.this, b=node.expression)
    if isinstance(node, exp.SafeFunc):  # nothing raises here anyway
        return exp.Paren(this=node.this)
    if isinstance(node, exp.WidthBucket) and node.args.get("num_buckets"):
        template = (
            "CASE WHEN :x < :low THEN 0 WHEN :x >= :high THEN :n + 1 "
            "ELSE CAST(floor((:x - :low) * :n / (:high - :low)) AS BIGINT) + 1 END"
        )
        low, high, count = (node.args[name] for name in ("min_value", "max_value", "num_buckets"))
        if not (low.is_number and high.is_number and low.to_py() < high.to_py()):
            refuse(node, "its ends must be constants, the lower one first.")
        return _form(template, x=node.this, low=low, high=high, n=count)
    return node


def _cast(node: Node, dialect: str) -> Node:
    if not isinstance(node, exp.Cast):
        return node
    value, to = node.this, node.to
    if to.is_type(*_WHOLE) and not value.is_string:
        is_fractional = _has_type(value, *_FRACTIONAL)
        if dialect == "spark" and _has_type(value, _Type.TIMESTAMP, _Type.TIMESTAMPTZ):
            return _form(_SECONDS, x=value)
        if dialect == "spark" and (is_fractional or _has_type(value, _Type.UNKNOWN, None)):
            node.set("this", _form("trunc(CAST(:x AS DOUBLE))", x=value))
        elif is_fractional and not (dialect == "postgres" and _has_type(value, _Type.DOUBLE, _Type.FLOAT)):
            node.set("this", exp.Round(this=value))  # halves go away from zero
    if to.is_type(*_WHOLE) and dialect in ("snowflake", "bigquery"):  # which have one width
        node.set("to", exp.DataType.build("bigint"))
    elif to.is_type("decimal", "bigdecimal") and not to.expressions:
        node.set("to", exp.DataType.build("decimal(10, 0)" if dialect == "spark" else "double"))
    elif (
        to.is_type("timestamptz", "timestampltz") and dialect in ("bigquery", "spark") and not value.is_string
    ):
        node.set("to", exp.DataType.build("timestamp"))
    elif to.is_type("varchar") and to.expressions and dialect == "postgres":
        return _form("left(CAST(:x AS TEXT), :n)", x=value, n=to.expressions[0].this)
    if isinstance(bare(value), exp.JSONExtract) and dialect == "snowflake":  # a text loses its quotes
        node.set("this", exp.JSONExtractScalar(this=bare(value).this, expression=bare(value).expression))
    return node


def _text(node: Node, dialect: str) -> Node:
    """Most of these drop what SQLGlot would write for cases that constants or our types rule out."""
    match node:
        case exp.RawString() | exp.ByteString() if not node.args.get("is_bytes"):
            return exp.Literal.string(node.name)
        case exp.Length():
            return exp.Length(this=node.this)
        case exp.Split() | exp.StringToArray() if node.text("expression") and not node.args.get("null"):
            return exp.Split(this=node.this, expression=node.expression)
        case exp.Substring() if node.text("start") == "0" and dialect == "bigquery":
            node.set("start", exp.Literal.number(1))
        case exp.ParseJSON():
            return exp.Paren(this=node.this)
        case exp.Like() | exp.ILike() if dialect != "snowflake" and "\\" in node.text("expression"):
            if not isinstance(node.parent, exp.Escape):
                return exp.Escape(this=node.copy(), expression=exp.Literal.string("\\"))
    return node


def _date(node: Node, dialect: str) -> Node:
    if isinstance(node, exp.Extract):
        unit = node.name.lower().removesuffix("s")
        if unit in ("second", "millisecond") and dialect in ("postgres", "spark"):  # with their fraction
            return _form(f"microsecond(:x) / {10**6 if unit == 'second' else 1000}", x=node.expression)
        if unit == "epoch_second":
            return _form("CAST(floor(epoch(:x)) AS BIGINT)", x=node.expression)
    if isinstance(node, exp.UnixSeconds):
        return _form(_SECONDS, x=node.this)
    is_on_a_date = isinstance(node, exp.Add | exp.Sub) and _has_type(node.this, _Type.DATE)
    if is_on_a_date and _has_type(node.expression, *_WHOLE) and not node.expression.is_int:
        node.set("expression", exp.cast(node.expression, "int"))  # DuckDB adds no BIGINT to a date
    if isinstance(node, exp.DateTrunc | exp.TimestampTrunc) and dialect == "spark":
        unit = node.text("unit").lower()
        node.set("unit", exp.Literal.string(_SPARK_UNITS.get(unit, unit)))
    if _gives_a_date(node, dialect):
        return exp.Cast(this=node.copy(), to=exp.DataType.build("date"))
    return node


def _gives_a_date(node: Node, dialect: str) -> bool:
    """Whether the other engine gives a date, where DuckDB would give a timestamp."""
    if dialect == "spark":
        return isinstance(node, exp.DateTrunc | exp.TsOrDsAdd | exp.AddMonths)
    rounding_or_adding = exp.DateTrunc | exp.TimestampTrunc | exp.DateAdd | exp.DateSub | exp.AddMonths
    if dialect == "postgres" or not isinstance(node, rounding_or_adding):
        return False
    unit = node.args.get("unit")
    is_whole_days = not isinstance(unit, exp.Var | exp.Literal) or unit.name.lower() in _DAYS_OR_LONGER
    return is_whole_days and _has_type(node.this, _Type.DATE)


def _postgres(node: Node, dialect: str) -> Node:
    match node:
        case exp.Div() if not any(
            _has_type(side, *_FRACTIONAL, _Type.INTERVAL) for side in (node.left, node.right)
        ):
            # DuckDB's // drops the remainder only if both sides are integers, so it also suits an unknown type.
            return exp.IntDiv(this=node.left, expression=node.right)
        case exp.Div():
            node.set("typed", None)
        case exp.Substring() if node.args.get("start") and node.args["start"].is_string:
            group = 1 if re.search(r"(?<!\\)\((?!\?)", node.text("start")) else 0
            template = f"regexp_extract_all(:x, :pattern, {group})[1]"
            return _form(template, x=node.this, pattern=node.args["start"])
        case exp.SimilarTo() if node.expression.is_string:
            wildcards = {"%": ".*", "_": ".", ".": r"\.", "^": r"\^", "$": r"\$"}
            pattern = re.sub(r"\\.|\[[^]]*\]|.", lambda m: wildcards.get(m[0], m[0]), node.expression.name)
            if not isinstance(node.parent, exp.Escape):
                return call("regexp_full_match", node.this, exp.Literal.string(f"(?s){pattern}"))
        case exp.JSONBExtract() | exp.JSONBExtractScalar() if node.expression.is_string:
            steps = node.expression.name.strip("{} ").split(",")
            pointer = exp.Literal.string("".join("/" + step.strip('" ') for step in steps))
            is_text = isinstance(node, exp.JSONBExtractScalar)
            return call("json_extract_string" if is_text else "json_extract", node.this, pointer)
        case exp.MakeInterval() if parts := [(unit, amount) for unit, amount in node.args.items() if amount]:
            amounts = {unit: each.expression if isinstance(each, exp.Kwarg) else each for unit, each in parts}
            return _form(" + ".join(f"to_{unit}s(:{unit} + 0)" for unit in amounts), **amounts)
    return node


def _bigquery(node: Node, dialect: str) -> Node:
    if isinstance(node, exp.AtTimeZone):  # a BigQuery timestamp is an instant
        return _form(_IN_ZONE, x=node.this, zone=node.args["zone"])
    if isinstance(node, exp.Date) and node.args.get("zone"):
        return exp.cast(_form(_IN_ZONE, x=node.this, zone=node.args["zone"]), "date")
    if isinstance(node, exp.TimestampTrunc) and node.args.get("zone"):
        zone = node.args["zone"]
        local = exp.TimestampTrunc(this=_form(_IN_ZONE, x=node.this, zone=zone), unit=node.args["unit"])
        return _form("timezone(:zone, :x)", x=local, zone=zone)
    if isinstance(node, exp.Timestamp) and not node.args.get("zone") and not node.this.is_string:
        return exp.cast(node.this, "timestamp")
    if not isinstance(node, exp.Extract):
        return node
    unit = node.this.name.lower()
    if isinstance(node.this, exp.WeekStart) and unit not in ("sunday", "monday"):
        refuse(node, "weeks are numbered from Sunday or Monday here.")
    template = {
        "week": "CAST(strftime(:x, '%U') AS BIGINT)",
        "sunday": "CAST(strftime(:x, '%U') AS BIGINT)",
        "monday": "CAST(strftime(:x, '%W') AS BIGINT)",
        "date": "CAST(:x AS DATE)",
        "time": "CAST(:x AS TIME)",
        "millisecond": "millisecond(:x) % 1000",
        "microsecond": "microsecond(:x) % 1000000",
    }.get(unit)
    return _form(template, x=node.expression) if template else node


def _snowflake(node: Node, dialect: str) -> Node:
    if isinstance(node, exp.ConvertTimezone) and not node.args.get("source_tz"):
        return _form(_IN_ZONE, x=node.args["timestamp"], zone=node.args["target_tz"])
    return node


def _spark(node: Node, dialect: str) -> Node:
    if isinstance(node, exp.Extract) and node.name.lower() in ("dow", "dayofweek"):
        return _form("dayofweek(:x) + 1", x=node.expression)
    if isinstance(node, exp.Extract) and node.name.lower() in ("dow_iso", "dayofweek_iso"):
        return _form("isodow(:x)", x=node.expression)
    if isinstance(node, exp.RegexpReplace) and "$" in node.text("replacement"):
        node.set("replacement", exp.Literal.string(re.sub(r"\$(\d)", r"\\\1", node.text("replacement"))))
    return node


_OWN_RULES: dict[str, list[Callable[[Node, str], Node]]] = {
    "postgres": [_postgres],
    "bigquery": [_bigquery],
    "snowflake": [_snowflake],
    "spark": [_spark],
}
