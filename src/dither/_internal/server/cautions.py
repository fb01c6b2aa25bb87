"""Signs that a valid query asks for rows that are not there: a misspelt value, or days far from the data.

Privacy. They follow from the request, the declarations and releases that the analyst may see. No table is read.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from difflib import get_close_matches

from sqlglot import exp

from dither._internal.core import sql
from dither._internal.core.gate.gate import Gate
from dither._internal.core.ownership import Reads
from dither._internal.core.sql.dialects import translate
from dither._internal.kinds.query.profiles import Profile
from dither._internal.remote.messages import Query, Request
from dither._internal.server.given import given_profiles
from dither._internal.spec import Days, ProjectSpec

_MOST = 5  # cautions about values
_COMPARED = 50  # constants of a query, and 20 times as many values of a column
_ALIKE = 0.8  # difflib's ratio, from which one spelling is taken for a slip of another
_LEEWAY = timedelta(62)
_EPOCH = date(1970, 1, 1)


def cautions(request: Request, gate: Gate, reads: Reads) -> list[str]:
    assert gate.analyst
    spec, account = gate.warehouse.spec, gate.account()
    profiles = given_profiles(spec, account, gate.analyst, gate.records.answers)
    found: list[str] = []
    if wanted := gate.warehouse.days:
        released = [charge.claim.days for charge in account.releases_of(gate.analyst) if charge.claim.days]
        found += _far_days(wanted, [*released, *_profiled_days(spec, reads, profiles)])
    if isinstance(request, Query):
        text = translate(request.sql, request.dialect, spec)
        found += list(dict.fromkeys(_unknown_values(text, spec, reads, profiles)))[:_MOST]
    return found


def _profiled_days(spec: ProjectSpec, reads: Reads, profiles: Mapping[str, Profile]) -> Iterator[Days]:
    for name in reads:
        if seen := profiles[name].ranges.get(spec.tables[name].time or ""):
            # A profile has times as seconds, and its noise can put them outside the calendar.
            first, last = (
                _EPOCH + timedelta(seconds=min(max(s, -3e10), 2e11)) for s in (seen.low, seen.high)
            )
            yield Days(first, last)


def _far_days(wanted: Days, known: Sequence[Days]) -> Iterator[str]:
    """Data grows, so days just past those that are known are no cause for doubt."""
    if not known:
        return
    span = Days(min(days.first for days in known), max(days.last for days in known))
    gap = max(wanted.first - span.last, span.first - wanted.last)
    if gap > max(_LEEWAY, span.last - span.first):
        yield (
            f"Check the days: this reads {wanted}, far from the data that you were shown, of about {span}. "
            "Days with no rows are charged like any others."
        )


def _constants(text: str) -> Iterator[tuple[str, str]]:
    """Each column's name with a text that it is tested for, by =, <> or IN."""
    for _, tree in sql.parse(text):
        for test in tree.find_all(exp.EQ, exp.NEQ, exp.In):
            sides = [test.this, test.expression, *test.expressions]
            columns = [side.name for side in sides if isinstance(side, exp.Column)]
            texts = [side.name for side in sides if isinstance(side, exp.Literal) and side.is_string]
            yield from ((column, value) for column in columns[:1] for value in texts)


def _unknown_values(
    text: str, spec: ProjectSpec, reads: Reads, profiles: Mapping[str, Profile]
) -> Iterator[str]:
    """A profile lacks rare values, so a value that it does not have is doubted only beside a close one."""
    known, declared = dict[str, list[str]](), set[str]()
    for table, titles in reads.items():
        for title in titles:
            if (column := spec.tables[table].columns[title]).type == "text":
                listed = column.values or profiles[table].found.get(title, ())
                known.setdefault(title.casefold(), []).extend(str(v) for v in listed if v is not None)
                declared |= {title.casefold()} if column.values else set()
    for name, value in list(dict.fromkeys(_constants(text)))[:_COMPARED]:
        values = known.get(name.casefold(), [])
        if not values or value in values:
            continue
        is_declared = name.casefold() in declared
        doubt = (
            f"{_quoted(value)} is not among the {'declared' if is_declared else 'common'} values of {name}"
        )
        if close := _closest(value, values):
            yield f"{doubt}. Did you mean {_quoted(close)}? Spelling and capitals must match."
        elif is_declared:
            yield f"{doubt}, so it may match no rows."


def _closest(value: str, values: Sequence[str]) -> str | None:
    """Codes that differ in a digit are different things, and no slips."""

    def digits(text: str) -> str:
        return "".join(filter(str.isdigit, text))

    plain = {
        each.casefold().strip(): each for each in values[: 20 * _COMPARED] if digits(each) == digits(value)
    }
    close = get_close_matches(value.casefold().strip()[:100], plain, 1, _ALIKE)
    return plain[close[0]] if close else None


def _quoted(value: str) -> str:
    return exp.Literal.string(value[:100]).sql("duckdb")
