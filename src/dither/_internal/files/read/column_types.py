"""Which types a column of text cells could have."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from dither._internal.files.database import literal
from dither._internal.files.read import cells
from dither._internal.files.read.distinct_cells import SAMPLE, Cells, fits
from dither._internal.spec import NUMERIC, SERIAL, ColumnSpec

TEXT = ColumnSpec(type="text")

_INTEGER = ColumnSpec(type="integer")
_NUMBER = ColumnSpec(type="number")
_BOOLEAN = ColumnSpec(type="boolean")
_PLAIN_INTEGER = r"0|-?[1-9]\d{0,17}"
_PLAIN_NUMBER = r"-?(0|[1-9]\d{0,17})(\.\d+)?([eE][+-]\d\d)?"
_SURE_DECIMAL = (
    r"-?(\d+\.(\d?|\d{3,})[1-9]|\d+\.[1-9]0|0\.\d*[1-9])"  # where 1.234 could be a thousand and more
)
# As V57 is beside 250.01, and 12B beside 12. It shows that the digits beside it are codes too.
_LETTERED = r"[\w./-]*(\d[\w./-]*[A-Za-z]|[A-Za-z][\w./-]*\d)[\w./-]*"
_MARKS = ("NULL", "N/A", "n/a", "NA", "NaN", "nan", "<NA>", "?")
_THIRD_ANSWERS = ("unknown", "none", "refused", "declined", "withheld")
_TOLERANCE = 0.98  # the share of filled cells that must fit, unless only a few units have the others
_YEARS_AHEAD = 15  # as far as the usual expiry or due date lies
_YOUNG = 30  # years of age

_DAYS = (
    *(
        f"{a}{mark}{b}{mark}{year}"
        for mark in "/-"
        for year in ("%Y", "%y")
        for a, b in (("%d", "%m"), ("%m", "%d"))
    ),
    *("%d.%m.%Y", "%d.%m.%y", "%Y/%m/%d", "%Y.%m.%d"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
    *("%d %b %y", "%d%b%y", "%d/%b/%Y", "%a, %d %b %Y", "%A, %B %d, %Y"),
)
_MOMENTS = ("%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y")  # where the year follows the clock
_DATE_LIKE = re.compile(r"\d+([-/.])\w+\1\d\d|.*[a-z]{3}.*\d{4}|\d\d? ?[a-z]{3} ?\d\d", re.IGNORECASE)
_DATE_NAME = re.compile(r"date|day$|datum|birth|dob$|_on$|(^|_)at$|timestamp|created|updated", re.IGNORECASE)
_BIRTH_NAME = re.compile(r"birth|born|dob|bday|geb(urt|oren)|naiss|nacim|nasc", re.IGNORECASE)
_DIAGNOSIS_NAME = re.compile(
    r"((primary|secondary|principal|main|admitting)[ _]?)?"
    r"(icd[-_ ]?(9|10)?([-_ ]?cm)?|diag(nos[ie]s?)?|dx|dgns|proc(edure)?)([ _]?(code|cd))?[ _]?\d*",
    re.IGNORECASE,
)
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
    answers: Sequence[str] = ()  # the words that are read as true and false, if they are others


def readings(seen: Cells, title: str, is_id: bool) -> Readings:
    """Nothing is proposed that only a few units show.

    An id is text unless its cells, or all but those of so few units, are integers.
    """
    if _DIAGNOSIS_NAME.fullmatch(title) and seen.many(r"regexp_full_match(cell, '\d{2,3}\.\d\d?')"):
        return Readings(
            [TEXT], marks=[cell for cell, _, _ in seen.sample if cell in _MARKS]
        )  # 250.1 is not 250.10
    # Plain numbers need no trial of the other types.
    if seen.many("true") and not seen.any(f"NOT regexp_full_match(cell, '{_PLAIN_INTEGER}')"):
        return Readings([_INTEGER], _disguised_dates(seen, title, _INTEGER))
    if (
        not is_id
        and seen.many(f"regexp_full_match(cell, '{_SURE_DECIMAL}')")
        and not seen.any(f"NOT regexp_full_match(cell, '{_PLAIN_NUMBER}')")
    ):
        return Readings([_NUMBER], _disguised_dates(seen, title, _NUMBER), shows_convention=True)
    marks = [cell for cell, _, _ in seen.sample if cell in _MARKS and not is_id]
    if not is_id and (boolean := _boolean(seen, title)):
        return boolean
    if not seen.many("true"):
        note = (
            f"too few units have a value in {title!r} to tell its type, so it is text. If not, set its type."
        )
        return Readings([TEXT], ([note] if seen.filled else []), marks)
    candidates = [
        kind for kind in _candidates(seen) if not is_id or (kind.type == "integer" and not kind.symbol)
    ]
    plausible = [kind for kind, share in seen.fit(candidates, sampled=True).items() if share > 0.5]
    fit = seen.fit(plausible)
    best = max(fit, key=fit.__getitem__, default=None)
    if not best or (fit[best] < (1 if is_id else _TOLERANCE) and seen.many(f"NOT {fits(best)}")):
        return Readings([TEXT], [] if is_id else _nearly(title, fit), marks)
    chosen, *others = [
        kind for kind in fit if fit[kind] == fit[best] or not seen.many(f"{fits(best)} AND NOT {fits(kind)}")
    ]
    if _is_code(seen, chosen):
        return Readings([TEXT])
    rivals = [k for k in others if seen.many(f"{cells.parsed('cell', chosen)} <> {cells.parsed('cell', k)}")]
    if is_id and rivals:  # in 17.000 or 17,000 the mark is for thousands, as an id has no decimals
        return Readings([rivals[0] if seen.many(r"regexp_matches(cell, '\.\d{3}$')") else chosen])
    kinds = [_widened(seen, kind, is_id) for kind in (chosen, *rivals[:1])]
    marked = chosen.type not in NUMERIC or seen.many(r"regexp_matches(cell, '\d[.,]\d')")
    notes = (
        _misfits(seen, title, kinds[0], best if fit[best] > fit[chosen] else TEXT) if fit[chosen] < 1 else []
    )
    kinds, century = _in_century(seen, title, kinds)
    notes += century + _disguised_dates(seen, title, chosen)
    return Readings(kinds, notes, shows_convention=marked and not rivals)


def _misfits(seen: Cells, title: str, kind: ColumnSpec, instead: ColumnSpec = TEXT) -> list[str]:
    """A note on the cells that this type will read as missing."""
    odd, total = seen.misfits(kind)
    if not odd:
        return []
    return [
        f"{odd:,} of {total:,} cells of {title!r} do not fit the type {kind.type} and are read as missing. "
        f"To keep them, set {setting(instead)}."
    ]


def _is_code(seen: Cells, kind: ColumnSpec) -> bool:
    """Codes and telephone numbers keep their spelling, and a float would round one that is too long for an integer."""
    if kind.type not in NUMERIC:
        return False
    as_number = kind.model_copy(update={"type": "number"})
    if seen.many(f"CASE WHEN regexp_full_match(cell, '{_LETTERED}') THEN NOT {fits(as_number)} END"):
        return True
    if kind.type == "integer":
        return seen.many(r"regexp_full_match(cell, '0\d+|[+]\d{9,}')")
    is_padded = seen.many(r"regexp_full_match(cell, '0\d+|0\d\d+\.\d+')")  # as 038.9 is, and 05.50 is not
    return is_padded or not seen.many(r"NOT regexp_full_match(cell, '-?\d+')")


def setting(kind: ColumnSpec) -> str:
    """The column as it is written in dither.toml."""
    stated = kind.model_dump(exclude_defaults=True) | (
        {"decimal": kind.decimal} if kind.type == "number" else {}
    )
    return (
        "{ "
        + ", ".join(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in stated.items())
        + " }"
    )


def _boolean(seen: Cells, title: str) -> Readings | None:
    """`true` and `false` allow some odd cells. A third answer beside yes and no keeps all three as text."""
    words: dict[str, float] = defaultdict(float)
    for cell, weight, gap in seen.sample:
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
    return Readings([_BOOLEAN], _misfits(seen, title, _BOOLEAN), answers=(yes, no) if yes != "true" else ())


def _candidates(seen: Cells) -> list[ColumnSpec]:
    filled = seen.filled

    def mostly(pattern: re.Pattern[str]) -> bool:
        return 2 * sum(n for cell, n in filled.items() if pattern.match(cell)) > sum(filled.values())

    if not mostly(re.compile(r"\D{0,22}\d")):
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
    commas = any("," in cell or "." in cell for cell in filled) or len(filled) >= SAMPLE / 2
    kinds = [
        ColumnSpec(type=kind, decimal=decimal, symbol=symbol)
        for decimal in (".", ",")
        for kind in ("integer", "number")
        if commas or decimal == "."
    ]
    if mostly(_DATE_LIKE):
        kinds += [ColumnSpec(type=kind, format=day) for kind in ("date", "timestamp") for day in _DAYS]
        kinds += [ColumnSpec(type="timestamp", format=moment) for moment in _MOMENTS]
    return kinds


def _widened(seen: Cells, kind: ColumnSpec, is_id: bool) -> ColumnSpec:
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


def _in_century(seen: Cells, title: str, kinds: list[ColumnSpec]) -> tuple[list[ColumnSpec], list[str]]:
    """A year of two digits is in 1969 to 2068, unless that puts many births in the future or other dates far in it."""
    if "%y" not in (kinds[0].format or ""):
        return kinds, []
    this_year, is_birth = date.today().year, _BIRTH_NAME.search(title)
    latest = this_year if is_birth else this_year + _YEARS_AHEAD
    past = [kind.model_copy(update={"first_year": this_year - 99}) for kind in kinds]
    if not seen.many(f"year({cells.parsed('cell', kinds[0])}) > {latest}"):
        years = "1969 to 2068"
    elif is_birth:
        first = this_year - 99 - (_YOUNG if _are_elders(seen, past[0], this_year) else 0)
        kinds, years = (
            [kind.model_copy(update={"first_year": first}) for kind in kinds],
            f"{first} to {first + 99}",
        )
    else:
        return [TEXT], [
            f"{title!r} is left as text, as its years have two digits, and 55 could be 1955 or 2055. In dither.toml, "
            f"set it to {' or '.join(map(setting, past))}, with the first_year of their hundred years."
        ]
    return kinds, [
        f"{title!r} has two-digit years, which are read as {years}. If they start elsewhere, set first_year."
    ]


def _are_elders(seen: Cells, past: ColumnSpec, this_year: int) -> bool:
    """Where there are children and people of 90, but no young adults, the children were born a century earlier."""

    def many(youngest: int, oldest: int) -> bool:
        return seen.many(f"{this_year} - year({cells.parsed('cell', past)}) BETWEEN {youngest} AND {oldest}")

    return many(0, 9) and many(90, 99) and not many(_YOUNG - 10, _YOUNG + 10)


def _disguised_dates(seen: Cells, title: str, kind: ColumnSpec) -> list[str]:
    if kind.type in NUMERIC and _DATE_NAME.search(title):
        for form, pattern in ((SERIAL, r"[1-5]\d{4}([.,]\d+)?"), ("%Y%m%d", r"(19|20)\d\d[01]\d[0-3]\d")):
            if not seen.any(f"NOT regexp_full_match(cell, '{pattern}')"):
                dated = ColumnSpec(type="date" if kind.type == "integer" else "timestamp", format=form)
                return [f"{title!r} is read as numbers, but may hold dates. If so, set {setting(dated)}."]
    return []
