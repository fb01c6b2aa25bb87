"""Making every step of an expression give NULL where it would raise.

Privacy. DuckDB evaluates thousands of rows at once, and what it skips depends on all of them: the rest of a call
once an argument is NULL in every row, or whichever side of an AND it has lately found slower. If a skipped part
would have raised, one TRY round the whole expression gives different values in the two cases. So a failure must be
NULL before it reaches anything that tells NULL from a failure. The operations in `_STRICT` do not: they pass both
on, and the next TRY makes them the same. The arguments of every other operation get a TRY of their own.
"""

from sqlglot import exp

from dither._internal.core.sql.syntax import MAX_LENGTH, Node, bare, refuse

# fmt: off
_STRICT = {
    exp.Paren, exp.Not, exp.Cast, exp.TryCast, exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE,
    exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg, exp.Interval, exp.Escape,
}
# fmt: on
_CANNOT_FAIL = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.Boolean, exp.Null, exp.Var),
    *(exp.DataType, exp.DataTypeParam, exp.Try),
)


def guarded(tree: Node) -> Node:
    """A copy in which only the outermost operations can raise. The caller puts a TRY round those."""
    top = exp.Paren(this=tree.copy())
    for node in reversed(list(top.this.dfs())):  # arguments come before what takes them
        if isinstance(node, exp.Case) and node.this:
            _spell_out_comparisons(node)
        if type(node) not in _STRICT:
            for argument in list(node.iter_expressions()):
                _guard(argument)
        if type(node) is exp.Cast:  # the same value, and a hundred times quicker than raising for each row
            node.replace(exp.TryCast(this=node.this, to=node.to)).meta.update(node.meta)
    result: Node = top.this
    return result


def _guard(argument: Node) -> None:
    is_branch = isinstance(argument, exp.If) and argument.arg_key == "ifs"
    if is_branch or isinstance(bare(argument), _CANNOT_FAIL) or argument.is_number:
        return
    guard = exp.Try()
    argument.replace(guard)
    guard.set("this", argument)


def _spell_out_comparisons(case: exp.Case) -> None:
    """`CASE x WHEN y` compares the two, which can fail in a place that no TRY can be written round."""
    subject, branches = case.this.pop(), case.args["ifs"]
    if len(branches) * len(list(subject.walk())) > MAX_LENGTH:
        refuse(subject, "it is compared with too many values. Give it a name in a subquery.")
    for branch in branches:
        test = exp.EQ(this=exp.paren(subject), expression=exp.paren(branch.this))
        branch.set("this", exp.Try(this=test))
