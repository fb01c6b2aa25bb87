"""Which types a column of text cells could have."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from dither._internal.files import cells
from dither._internal.files.database import Connection
from dither._internal.spec import NUMERIC, SERIAL, ColumnSpec

TEXT = ColumnSpec(type="text")

_INTEGER = ColumnSpec(type="integer")
_PLAIN_INTEGER = r"0|-?[1-9]\d{0,17}"
_MARKS = ("NULL", "N/A", "n/a", "NA", "NaN", "nan", "<NA>", "?")
_THIRD_ANSWERS = ("unknown", "none", "refused", "declined", "withheld")
_CODES = 5  # distinct values with letters, which show that the digits beside them are codes too
_TOLERANCE = 0.98  # the share of filled cells that must fit, so that one odd row does not decide a type
_ENOUGH = 20  # cells, among which one may always be odd
_SAMPLE = 500  # distinct values on which every type is tried

_DAYS = (
    *(
        f"{a}{mark}{b}{mark}{year}"
        for mark in "/-"
        for year in ("%Y", "%y")
        for a, b in (("%d", "%m"), ("%m", "%d"))
    ),
    *("%d.%m.%Y", "%d.%m.%y", "%Y/%m/%d", "%Y.%m.%d"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
)
_DATE_LIKE = re.compile(r"\d+([-/.])\w+\1\d\d|.*[a-z]{3}.*\d{4}", re.IGNORECASE)
_DATE_NAME = re.compile(r"date|day$|datum|birth|dob$|_on$|_at$", re.IGNORECASE)
_SYMBOL = re.compile(
    r"[-+(]?([A-Z]{0,2}[$€£¥₹]|[A-Z]{3}(?= ))\s?[-\d].*|[-+(]?\d[\d.,\s]*?(?:\s?([$€£¥₹%])|\s([^\d\s()]{1,7}))\)?"
)


@dataclass(frozen=True)
class Readings:
    """The types that fit best. If there are several, they disagree about some cell."""

    kinds: Sequence[ColumnSpec]
    notes: Sequence[str] = ()
    marks: Sequence[str] = ()  # values of a text column that may be meant as missing
    shows_convention: bool = False  # its cells prove the decimal mark, or whether days come first


def readings(connection: Connection, title: str, values: str, is_id: bool) -> Readings:
    """`values` is a query of one column of cells. An id gets a type that every cell fits."""
    connection.execute(
        f"""
        CREATE OR REPLACE TABLE seen AS
        SELECT *, {cells.looks_missing("cell", cells.MISSING if is_id else cells.MISSING_NUMBER)} AS gap
        FROM (SELECT cell, count(*) AS n FROM ({values}) t(cell) WHERE cell NOTNULL GROUP BY ALL)
        """
    )
    sample = f"(FROM seen ORDER BY gap DESC, hash(cell) LIMIT {_SAMPLE})"
    counted = connection.execute(f"SELECT left(cell, 100), n, gap FROM {sample}").fetchall()
    if not is_id and (boolean := _boolean(title, counted)):
        return boolean
    filled = Counter({cell: n for cell, n, gap in counted if not gap})
    # Plain integers need no trial of the other types.
    if filled and not _any(connection, f"NOT regexp_full_match(cell, '{_PLAIN_INTEGER}')"):
        return Readings([_INTEGER], _disguised_dates(title, _INTEGER, filled))
    candidates = [
        kind for kind in _candidates(filled) if not is_id or (kind.type == "integer" and not kind.symbol)
    ]
    plausible = [kind for kind, share in _fit(connection, sample, candidates).items() if share > 0.5]
    fit = _fit(connection, "seen", plausible)
    best = max(fit.values(), default=0)
    (total,) = connection.execute("SELECT coalesce(sum(n), 0) FROM seen WHERE NOT gap").fetchall()[0]
    odd = round((1 - best) * total)
    if not fit or odd > (0 if is_id else max((1 - _TOLERANCE) * total, total >= _ENOUGH)):
        return Readings(
            [TEXT],
            [] if is_id else _nearly(title, fit),
            marks=[c for c, _, _ in counted if c in _MARKS and not is_id],
        )
    chosen, *others = [kind for kind, share in fit.items() if share == best]
    if chosen.type == "integer" and _any(connection, r"regexp_full_match(cell, '0\d+|[+]\d{9,}')"):
        return Readings([TEXT])  # a code or a telephone number, which keeps its spelling
    lettered = rf"regexp_full_match(cell, '\w*\d\w*') AND {cells.parsed('cell', chosen)} ISNULL"
    if chosen.type == "integer" and _any(connection, lettered, _CODES):
        return Readings([TEXT])
    if chosen.type == "number" and not _any(connection, r"NOT regexp_full_match(cell, '\d+')"):
        return Readings([TEXT])  # a code too long for an integer, which a float would round
    rivals = [
        k for k in others if _any(connection, f"{cells.parsed('cell', chosen)} <> {cells.parsed('cell', k)}")
    ]
    if is_id and rivals:  # in 17.000 or 17,000 the mark is for thousands, as an id has no decimals
        return Readings([rivals[0] if _any(connection, r"regexp_matches(cell, '\.\d{3}$')") else chosen])
    kinds = [_widened(connection, kind, is_id) for kind in (chosen, *rivals[:1])]
    marked = chosen.type not in NUMERIC or _any(connection, r"regexp_matches(cell, '\d[.,]\d')")
    misfits = [
        f"{odd:,} of {total:,} cells of {title!r} do not fit the type {chosen.type} and are read as missing."
    ]
    return Readings(
        kinds,
        misfits * bool(odd) + _disguised_dates(title, chosen, filled),
        shows_convention=marked and not rivals,
    )


def setting(kind: ColumnSpec) -> str:
    """The column as it is written in dither.toml."""
    stated = kind.model_dump(exclude_defaults=True) | (
        {"decimal": kind.decimal} if kind.type == "number" else {}
    )
    return "{ " + ", ".join(f'{key} = "{value}"' for key, value in stated.items()) + " }"


def _boolean(title: str, counted: list[tuple[str, int, bool]]) -> Readings | None:
    """`true` and `false` allow a few odd cells. A third answer beside yes and no keeps all three as text."""
    words: Counter[str] = Counter()
    for cell, n, gap in counted:
        if not gap or cell.lower() == "n":
            words[cell.lower()] += n
    if words and words["true"] + words["false"] >= _TOLERANCE * words.total():
        return Readings([ColumnSpec(type="boolean")])
    pair = next(
        ((yes, no) for yes, no in cells.TRUTHS.items() if yes.isalpha() and words[yes] and words[no]), None
    )
    answers = any(cell.lower() in _THIRD_ANSWERS for cell, _, _ in counted)
    if not pair or answers or not set(words) <= {*cells.TRUTHS, *cells.TRUTHS.values()}:
        return None
    note = f'{title!r} is read as true and false. To keep "{pair[0]}" and "{pair[1]}" as written, set type = "text".'
    return Readings([ColumnSpec(type="boolean")], [note] * (pair[0] != "true"))


def _candidates(filled: Counter[str]) -> list[ColumnSpec]:
    def mostly(pattern: re.Pattern[str]) -> bool:
        return 2 * sum(n for cell, n in filled.items() if pattern.match(cell)) > filled.total()

    if not mostly(re.compile(r"\D{0,12}\d")):
        return []
    if mostly(re.compile(r"\d{4}-\d\d?-\d")):
        return [ColumnSpec(type="date"), ColumnSpec(type="timestamp")]
    symbols = Counter(found[found.lastindex or 0] for cell in filled if (found := _SYMBOL.fullmatch(cell)))
    symbol = next((symbol for symbol, n in symbols.most_common(1) if 2 * n > len(filled)), None)
    commas = any("," in cell or "." in cell for cell in filled) or len(filled) >= _SAMPLE / 2
    kinds = [
        ColumnSpec(type=kind, decimal=decimal, symbol=symbol)
        for decimal in (".", ",")
        for kind in ("integer", "number")
        if commas or decimal == "."
    ]
    if mostly(_DATE_LIKE):
        kinds += [ColumnSpec(type=kind, format=day) for kind in ("date", "timestamp") for day in _DAYS]
    return kinds


def _fit(connection: Connection, source: str, kinds: Collection[ColumnSpec]) -> dict[ColumnSpec, float]:
    """The share of filled cells that each type can read."""
    if not kinds:
        return {}
    shares = (f"sum(n) FILTER ({cells.parsed('cell', kind)} NOTNULL) / sum(n)" for kind in kinds)
    row = connection.execute(f"SELECT {', '.join(shares)} FROM {source} WHERE NOT gap").fetchall()[0]
    return {kind: share or 0.0 for kind, share in zip(kinds, row, strict=True)}


def _any(connection: Connection, test: str, at_least: int = 1) -> bool:
    found = connection.execute(f"SELECT 1 FROM seen WHERE NOT gap AND {test} LIMIT {at_least}").fetchall()
    return len(found) == at_least


def _widened(connection: Connection, kind: ColumnSpec, is_id: bool) -> ColumnSpec:
    """Where 5 is written as 5.0, 5.5 may come later."""
    if kind.type == "integer" and not is_id and _any(connection, f"contains(cell, '{kind.decimal}')"):
        return kind.model_copy(update={"type": "number"})
    return kind


def _nearly(title: str, fit: dict[ColumnSpec, float]) -> list[str]:
    if not fit:
        return []
    nearest = max(fit, key=fit.__getitem__)
    return [
        f"{title!r} is read as text, as only {int(100 * fit[nearest])}% of it fits {nearest.type}. "
        f"To read the rest as missing, set {setting(nearest)}."
    ]


def _disguised_dates(title: str, kind: ColumnSpec, filled: Collection[str]) -> list[str]:
    if "%y" in (kind.format or ""):
        return [f"{title!r} has two-digit years, which are read as 1969 to 2068."]
    if kind.type in NUMERIC and _DATE_NAME.search(title):
        for form, pattern in ((SERIAL, r"[1-5]\d{4}([.,]\d+)?"), ("%Y%m%d", r"(19|20)\d\d[01]\d[0-3]\d")):
            if all(re.fullmatch(pattern, cell) for cell in filled):
                dated = ColumnSpec(type="date" if kind.type == "integer" else "timestamp", format=form)
                return [f"{title!r} is read as numbers, but may hold dates. If so, set {setting(dated)}."]
    return []
