"""Which types a column of text cells could have."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from dither._internal.files.database import Connection, literal
from dither._internal.files.read import cells
from dither._internal.spec import NUMERIC, SERIAL, ColumnSpec

TEXT = ColumnSpec(type="text")

_INTEGER = ColumnSpec(type="integer")
_BOOLEAN = ColumnSpec(type="boolean")
_PLAIN_INTEGER = r"0|-?[1-9]\d{0,17}"
_MARKS = ("NULL", "N/A", "n/a", "NA", "NaN", "nan", "<NA>", "?")
_THIRD_ANSWERS = ("unknown", "none", "refused", "declined", "withheld")
_CODES = 5  # distinct values with letters, which show that the digits beside them are codes too
_TOLERANCE = 0.98  # the share of filled cells that must fit, unless only a few units have the others
_ENOUGH = 1000  # distinct cells that are looked at before the rows are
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


@dataclass(frozen=True)
class _Cells:
    """The table `seen`: each distinct cell, its rows `n` and its `weight`.

    A unit has a weight of 1 in all, so that one with many rows does not decide what is usual.
    """

    connection: Connection
    needed: int  # units that must agree on anything

    @classmethod
    def of(cls, connection: Connection, values: str, needed: int, is_id: bool) -> "_Cells":
        connection.execute(
            f"""
            CREATE OR REPLACE TABLE seen AS
            SELECT *, {cells.looks_missing("cell", cells.MISSING if is_id else cells.MISSING_NUMBER)} AS gap FROM (
                SELECT cell, count(*) AS n, sum(weight) AS weight FROM ({values}) WHERE cell NOTNULL GROUP BY cell
            );
            CREATE OR REPLACE VIEW holders AS {values}
            """
        )
        return cls(connection, needed)

    def many(self, test: str, distinct: int = 1, gaps: bool = False) -> bool:
        """Whether enough units have a filled cell that passes the test, with so many distinct ones among them."""
        passing = f"FROM seen WHERE {'true' if gaps else 'NOT gap'} AND ({test})"
        # Weights can only undercount the units, and need no pass over the rows.
        ((found, rows, weight),) = self.connection.execute(
            f"SELECT count(*), coalesce(sum(n), 0), coalesce(sum(weight), 0) FROM ({passing} LIMIT {_ENOUGH})"
        ).fetchall()
        if found < distinct or rows < self.needed:
            return False
        if weight >= self.needed:
            return True
        sql = f"SELECT count(DISTINCT unit) FROM holders SEMI JOIN ({passing}) USING (cell)"
        return bool(self.connection.execute(sql).fetchall()[0][0] >= self.needed)

    def fit(self, source: str, kinds: Collection[ColumnSpec]) -> dict[ColumnSpec, float]:
        """The share of filled cells that each type can read."""
        if not kinds:
            return {}
        shares = (f"sum(weight) FILTER ({_fits(kind)}) / sum(weight)" for kind in kinds)
        row = self.connection.execute(f"SELECT {', '.join(shares)} FROM {source} WHERE NOT gap").fetchall()[0]
        return {kind: round(share or 0.0, 12) for kind, share in zip(kinds, row, strict=True)}

    def misfits(self, title: str, kind: ColumnSpec, instead: ColumnSpec = TEXT) -> list[str]:
        """A note on the cells that this type will read as missing."""
        sql = f"SELECT sum(n) FILTER (NOT {_fits(kind)}), sum(n) FROM seen WHERE NOT gap"
        ((odd, total),) = self.connection.execute(sql).fetchall()
        if not odd:
            return []
        return [
            f"{odd:,} of {total:,} cells of {title!r} do not fit the type {kind.type} and are read as missing. "
            f"To keep them, set {setting(instead)}."
        ]


def _fits(kind: ColumnSpec) -> str:
    return f"({cells.parsed('cell', kind)} NOTNULL)"


def readings(connection: Connection, title: str, values: str, needed: int, is_id: bool) -> Readings:
    """`values` is a query of `cell`, `unit` and `weight`. Nothing is proposed that fewer than `needed` units show.

    An id is text unless its cells, or all but those of so few units, are integers.
    """
    seen = _Cells.of(connection, values, needed, is_id)
    # The more units have a cell, the likelier it is to be in the sample.
    sample = f"(FROM seen ORDER BY gap DESC, hash(cell) / weight LIMIT {_SAMPLE})"
    counted = connection.execute(f"SELECT left(cell, 100), weight, gap FROM {sample}").fetchall()
    filled = {cell: weight for cell, weight, gap in counted if not gap}
    marks = [cell for cell, _, _ in counted if cell in _MARKS and not is_id]
    if not is_id and (boolean := _boolean(seen, title, counted)):
        return boolean
    if not seen.many("true"):
        note = (
            f"too few units have a value in {title!r} to tell its type, so it is text. If not, set its type."
        )
        return Readings([TEXT], ([note] if filled else []), marks)
    # Plain integers need no trial of the other types.
    if not connection.execute(
        f"FROM seen WHERE NOT (gap OR regexp_full_match(cell, '{_PLAIN_INTEGER}'))"
    ).fetchone():
        return Readings([_INTEGER], _disguised_dates(title, _INTEGER, filled))
    candidates = [
        kind
        for kind in _candidates(seen, filled)
        if not is_id or (kind.type == "integer" and not kind.symbol)
    ]
    plausible = [kind for kind, share in seen.fit(sample, candidates).items() if share > 0.5]
    fit = seen.fit("seen", plausible)
    best = max(fit, key=fit.__getitem__, default=None)
    if not best or (fit[best] < (1 if is_id else _TOLERANCE) and seen.many(f"NOT {_fits(best)}")):
        return Readings([TEXT], [] if is_id else _nearly(title, fit), marks)
    chosen, *others = [
        kind
        for kind in fit
        if fit[kind] == fit[best] or not seen.many(f"{_fits(best)} AND NOT {_fits(kind)}")
    ]
    if _is_code(seen, chosen):
        return Readings([TEXT])
    rivals = [k for k in others if seen.many(f"{cells.parsed('cell', chosen)} <> {cells.parsed('cell', k)}")]
    if is_id and rivals:  # in 17.000 or 17,000 the mark is for thousands, as an id has no decimals
        return Readings([rivals[0] if seen.many(r"regexp_matches(cell, '\.\d{3}$')") else chosen])
    kinds = [_widened(seen, kind, is_id) for kind in (chosen, *rivals[:1])]
    marked = chosen.type not in NUMERIC or seen.many(r"regexp_matches(cell, '\d[.,]\d')")
    misfits = (
        seen.misfits(title, kinds[0], best if fit[best] > fit[chosen] else TEXT) if fit[chosen] < 1 else []
    )
    return Readings(
        kinds, misfits + _disguised_dates(title, chosen, filled), shows_convention=marked and not rivals
    )


def _is_code(seen: _Cells, kind: ColumnSpec) -> bool:
    """Codes and telephone numbers keep their spelling, and a float would round one that is too long for an integer."""
    if kind.type == "integer":
        lettered = rf"regexp_full_match(cell, '\w*\d\w*') AND NOT {_fits(kind)}"
        return seen.many(r"regexp_full_match(cell, '0\d+|[+]\d{9,}')") or seen.many(lettered, _CODES)
    if kind.type != "number":
        return False
    lettered = (
        rf"regexp_full_match(cell, '[A-Za-z]+\d[\d.]*') AND NOT {_fits(kind)}"  # as V57 is beside 250.01
    )
    return not seen.many(r"NOT regexp_full_match(cell, '\d+')") or seen.many(lettered, _CODES)


def setting(kind: ColumnSpec) -> str:
    """The column as it is written in dither.toml."""
    stated = kind.model_dump(exclude_defaults=True) | (
        {"decimal": kind.decimal} if kind.type == "number" else {}
    )
    return "{ " + ", ".join(f'{key} = "{value}"' for key, value in stated.items()) + " }"


def _boolean(seen: _Cells, title: str, counted: list[tuple[str, float, bool]]) -> Readings | None:
    """`true` and `false` allow some odd cells. A third answer beside yes and no keeps all three as text."""
    words: dict[str, float] = defaultdict(float)
    for cell, weight, gap in counted:
        if not gap or cell.lower() == "n":
            words[cell.lower()] += weight
    truths, total = [*cells.TRUTHS, *cells.TRUTHS.values()], sum(words.values())
    if 2 * sum(words.get(word, 0) for word in truths if word.isalpha()) <= total:
        return None

    def many(*spellings: str) -> bool:
        return any(word in words or word in _THIRD_ANSWERS for word in spellings) and seen.many(
            cells.among("lower(cell)", spellings), gaps=True
        )

    # A whole word shows what the column is, even if the other answer is rare. A letter could be anything.
    pairs = [
        (yes, no)
        for yes, no in cells.TRUTHS.items()
        if yes.isalpha() and (many(yes, no) if yes in ("true", "yes") else many(yes) and many(no))
    ]
    if not pairs:
        return None
    (yes, no), other = pairs[0], f"NOT {cells.among('lower(cell)', truths)}"
    if words["true"] + words["false"] < _TOLERANCE * total and (seen.many(other) or many(*_THIRD_ANSWERS)):
        return None
    note = f'{title!r} is read as true and false. To keep "{yes}" and "{no}" as written, set type = "text".'
    return Readings([_BOOLEAN], [note] if yes != "true" else seen.misfits(title, _BOOLEAN))


def _candidates(seen: _Cells, filled: Mapping[str, float]) -> list[ColumnSpec]:
    def mostly(pattern: re.Pattern[str]) -> bool:
        return 2 * sum(n for cell, n in filled.items() if pattern.match(cell)) > sum(filled.values())

    if not mostly(re.compile(r"\D{0,12}\d")):
        return []
    if mostly(re.compile(r"\d{4}-\d\d?-\d")):
        return [ColumnSpec(type="date"), ColumnSpec(type="timestamp")]
    symbols: dict[str, float] = defaultdict(float)
    for cell, weight in filled.items():
        if found := _SYMBOL.fullmatch(cell):
            symbols[found[found.lastindex or 0]] += weight
    # A plain 0 often stands among amounts that have a symbol.
    amounts = sum(weight for cell, weight in filled.items() if cell != "0")
    usual = (symbol for symbol, weight in symbols.items() if 2 * weight > amounts)
    symbol = next((symbol for symbol in usual if seen.many(f"contains(cell, {literal(symbol)})")), None)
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


def _widened(seen: _Cells, kind: ColumnSpec, is_id: bool) -> ColumnSpec:
    """Where 5 is written as 5.0, 5.5 may come later."""
    if kind.type == "integer" and not is_id and seen.many(f"contains(cell, '{kind.decimal}')"):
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
