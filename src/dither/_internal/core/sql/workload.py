"""How much work one unit's rows can cause in a statement, and the SQL that holds each unit to that.

This is for the service, where an analyst can time a request. A row's size is 1, and 1 more for every `TEXT_BYTES` of
its text. A snapshot cuts each cell to `LONGEST_TEXT`, and holds each unit to a total size in each table. Here, joins
and `unnest` leave out a unit whose rows they would multiply too far, and every expression adds what it could cost on
the rows that remain. The sum follows from the request and public tables alone, and the service makes the request seem
to take several times that.

Privacy. Whether a unit is left out follows from its own rows and public tables, as for any filter.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from dither._internal.core.sql.failures import can_raise
from dither._internal.core.sql.functions import TEXT_BYTES
from dither._internal.core.sql.spellings import name_of
from dither._internal.core.sql.syntax import Node

LONGEST_TEXT = 10_000  # characters
LONGEST_COPIED = 250  # of a text that a window or subquery gives to other rows

_MULTIPLE = 5  # of a unit's limit in a table, which a join or unnest may give it
_ORDINARY_ROWS = 1000  # a unit of this size is never left out, however many public rows each of its own meets
_FEW_WILDCARDS = 12
_VECTOR = 2048  # rows that DuckDB evaluates again one by one if any of them fails

# Seconds, measured on one core of a slow machine for the worst input that was found.
_ROW = 3e-7  # to carry a row through a scan, a join, a key or an aggregate
_SORTED_ROW = 3e-6  # in a window, or an aggregate that sorts its rows
_COLLISION = 3e-9
_OPERATION = 1e-8
_ALONE = 5e-7  # for an operation on a row by itself
_FAILURE = 1e-5
_BYTE = 1e-8
_MATCH = 1.2e-7  # for each byte, where a pattern can match at every one
_STATE = 2e-9  # for each byte and each state of a pattern
_WILDCARD = 2e-8  # the same, where a pattern has too many wildcards for RE2 to keep its automaton
_RESCAN = 1e-9  # for each pair of bytes, where a search starts again after each match
_PARSE = 4e-8  # for each byte of JSON, or of text that is translated, digested or formatted
_CALENDAR = 5e-7  # to convert a time between zones
_COMPARE = 3e-11  # for each pair of bytes, where one text is sought in another

_MACROS = (exp.Nullif, exp.SplitPart, exp.Between)  # which DuckDB expands to their arguments twice over
_SEARCHES = (exp.RegexpLike, exp.RegexpFullMatch, exp.RegexpExtract, exp.RegexpReplace, exp.SimilarTo)


def row_size(texts: Iterable[str]) -> str:
    """SQL for the size of a row with these columns of text."""
    return f"(1 + ({' + '.join(f'coalesce(strlen({text}), 0)' for text in texts) or 0}) / {TEXT_BYTES})"


@dataclass(frozen=True)
class Side:
    """One input of a join."""

    sql: str
    private: bool
    texts: Sequence[str]  # its columns of text
    keys: Sequence[str]  # its side of each equality in the condition
    noisy: bool = False  # its rows are not known until part of the release has been measured

    @property
    def sized(self) -> str:
        """Sorting makes the engine compute all of it, even if the other side turns out to be empty."""
        keys = "".join(f", {key} AS key{i}" for i, key in enumerate(self.keys))
        order = "owner" if self.private else "size"
        return f"SELECT *, {row_size(self.texts)} AS size{keys} FROM ({self.sql}) ORDER BY {order}"

    def totals(self, rows: str) -> str:
        """The number and size of the rows that agree on the owner and all keys."""
        by = "".join(f"{name}, " for name in [*self.owner, *(f"key{i}" for i in range(len(self.keys)))])
        return f"(SELECT {by}count(*) AS n, sum(size) AS size FROM {rows} GROUP BY ALL)"

    @property
    def owner(self) -> list[str]:
        return ["owner"] if self.private else []


@dataclass
class Workload:
    limit: int  # of the size of a unit's rows in one table
    public_value: Callable[[str], float]  # runs a query of the public tables
    scanned: float = 0  # one unit's rows in all scans so far
    multiplied: float = 0  # and out of all joins and `unnest`
    seconds: float = 0  # of one pass, but for its expressions
    expressions: dict[str, float] = field(default_factory=dict)  # the seconds of each, by its SQL
    most_joined: float = 0  # the rows that a join or unnest may give a unit, if there is one

    @property
    def rows(self) -> float:
        """The most of one unit's that an expression can meet, so far."""
        return max(self.scanned, self.multiplied)

    def total(self, run: Sequence[str], passes: int) -> float:
        """`run` is all the SQL that is run, in which an expression may stand many times."""
        evaluating = (seconds * text.count(sql) for sql, seconds in self.expressions.items() for text in run)
        return passes * self.seconds + sum(evaluating)

    def scan(self) -> None:
        self.scanned += self.limit
        self.seconds += self.limit * _ROW

    def repeat(self) -> None:
        """All the work so far may be done once more."""
        self.seconds *= 2

    def sort(self, columns: int) -> None:
        self.seconds += self.rows * (_SORTED_ROW + columns * _ROW)

    def count_values(self) -> None:
        """In a hash table that has no salt."""
        self.seconds += self.rows**2 * _COLLISION

    def carry(self, columns: int) -> None:
        self.seconds += self.rows * columns * _ROW

    def join(self, left: Side, right: Side) -> tuple[str, str, str]:
        """A WITH clause, and the two inputs without the units that would give too many pairs."""
        most: float = _MULTIPLE * self.limit
        for side in (left, right):
            if not (side.private or side.noisy):
                largest = self.public_value(f"SELECT max(size) FROM {side.totals(f'({side.sized})')}")
                most = max(most, 2 * _ORDINARY_ROWS * largest)
        same = [f"a.key{i} = b.key{i}" for i in range(len(left.keys))]
        same += ["a.owner = b.owner"] if left.private and right.private else []
        clause = f"""
            WITH left_rows AS MATERIALIZED ({left.sized}), right_rows AS MATERIALIZED ({right.sized}),
            too_large AS MATERIALIZED (
                SELECT {"a" if left.private else "b"}.owner
                FROM {left.totals("left_rows")} a JOIN {right.totals("right_rows")} b ON {" AND ".join(same) or "true"}
                GROUP BY ALL HAVING sum(a.n * b.size + b.n * a.size) > {most}
            )
        """
        self.most_joined = max(self.most_joined, most / 2)  # a pair has a size of at least 2
        self._multiply(most / 2)
        kept = " ANTI JOIN too_large USING (owner)"
        return (
            clause,
            "FROM left_rows" + (kept if left.private else ""),
            "FROM right_rows" + (kept if right.private else ""),
        )

    def split(self, growth: float, pattern: str) -> None:
        """`pattern` is empty where the separator is plain text."""
        self.seconds += self.rows * _matching_all(growth * TEXT_BYTES, pattern)

    def unnest(self, rows: str, lengths: Sequence[str], texts: Sequence[str]) -> str:
        """`rows` without the units that lists of these lengths would give too many rows."""
        most = _MULTIPLE * self.limit / 2
        self.most_joined = max(self.most_joined, most)
        self._multiply(most)
        total = f"sum(greatest({', '.join(lengths)}, 0) * {row_size(texts)}) OVER (PARTITION BY owner)"
        return f"FROM ({rows}) QUALIFY {total} <= {most} ORDER BY owner"

    def evaluate(self, tree: Node, sql: str, length: Callable[[Node], float]) -> None:
        """Add a guarded expression whose parts have their types. `length` bounds a part's bytes of text."""

        def cost(node: Node) -> tuple[float, bool]:
            """Seconds for one row, and whether it can raise."""
            parts = [cost(part) for part in node.iter_expressions()]
            copies = 2 if isinstance(node, _MACROS) else 1
            seconds = _OPERATION + copies * sum(each for each, _ in parts) + _on_text(node, length)
            raises = any(fails for _, fails in parts) or can_raise(node)
            if isinstance(node, exp.Try) and raises:  # once with its vector, and once alone
                return 2 * seconds + _FAILURE + _ALONE * len(list(node.walk())), False
            return seconds, raises

        seconds = (self.rows + _VECTOR) * cost(exp.Try(this=tree.copy()))[0]
        self.expressions[sql] = max(seconds, self.expressions.get(sql, 0))

    def _multiply(self, rows: float) -> None:
        self.multiplied += rows
        self.seconds += rows * _ROW


def _on_text(node: Node, length: Callable[[Node], float]) -> float:
    """What an operation costs beyond its arguments, for the text that it reads and writes."""
    if not isinstance(node, exp.Func | exp.DPipe | exp.Like | exp.ILike | exp.SimilarTo):
        return 0
    read, sought = max(map(length, node.iter_expressions()), default=0), _sought(node)
    seconds = max(length(node), read) * _BYTE
    replaces_all = isinstance(node, exp.RegexpReplace) and "g" in node.text("modifiers")
    if replaces_all or isinstance(node, exp.RegexpSplit | exp.RegexpExtractAll):
        seconds += _matching_all(read, node.text("expression"))
    elif isinstance(node, exp.Split):
        seconds += read * (_MATCH + len(node.text("expression")) * _COMPARE)
    elif isinstance(node, exp.Translate | exp.MD5 | exp.SHA | exp.SHA2) or name_of(node).startswith("json_"):
        seconds += (TEXT_BYTES + sum(map(length, node.iter_expressions()))) * _PARSE
    elif isinstance(node, exp.Format):
        seconds += length(node) * _PARSE
    elif name_of(node) == "timezone":
        seconds += _CALENDAR
    elif isinstance(node, exp.Like | exp.ILike):
        seconds += read * len(node.text("expression")) * _STATE / 8
    elif isinstance(node, _SEARCHES):
        seconds += read * _searching(node.text("expression"))
    elif sought:
        seconds += read * (len(sought.name) if sought.is_string else _longest(length(sought))) * _COMPARE
    return seconds


def _sought(node: Node) -> Node | None:
    """The text that an operation looks for in another."""
    if isinstance(node, exp.Replace | exp.Trim | exp.Contains | exp.StrPosition | exp.SplitPart):
        return node.args.get("expression") or node.args.get("substr") or node.args.get("delimiter")
    return None


def _longest(length: float) -> float:
    """How long one text can be, if it has this `length` for each of a row's size."""
    return length * LONGEST_TEXT / TEXT_BYTES


def _matching_all(length: float, pattern: str) -> float:
    rescanned = _longest(length) if _may_rescan(pattern) else 0
    return length * (_MATCH + _searching(pattern) + rescanned * _RESCAN)


def _searching(pattern: str) -> float:
    """Seconds for each byte. A counted repeat stands for so many copies, of which RE2 allows 1,000."""
    counts = [int(count) + 1 for count in re.findall(r"(\d{1,4}),?\}", pattern)]
    copies = min(math.prod(counts), 1000) if "){" in pattern else 1
    wildcards = len(re.findall(r"[.|\[]|\\\w", pattern)) * copies + sum(counts)
    return len(pattern) * copies * _STATE + (wildcards * _WILDCARD if wildcards > _FEW_WILDCARDS else 0)


def _may_rescan(pattern: str) -> bool:
    """Whether a search can run far past the match that it settles for, as `a.*b|a` does. It errs towards yes."""
    bare = re.sub(r"\\.", "x", pattern)
    must_go_on = re.findall(r"[*+}](?!\)*$|\|[^)]*$)", bare)  # repeats that something has to follow
    return len(must_go_on) > 1 or (bool(must_go_on) and bool(re.search(r"[|?]|\)[*+{]", bare)))
