"""When two ids mean the same unit, and which columns look like ids of people."""

import re
from collections.abc import Mapping

from dither._internal.files.database import Connection
from dither._internal.files.read.cells import parsed
from dither._internal.spec import PEOPLE, ColumnSpec

# The usual ids, which are spared the rest.
_AS_IT_IS = r"[1-9]\d*|[\w-]*[g-zG-Z][\w-]*|[0-9a-f]*[a-f][0-9a-f]*"
_UUID = r"\{?([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})\}?"
_CASELESS = r"[^@\s]+@[^@\s]+\.\w+|[0-9a-f]{16,}"  # e-mail addresses and hashes

_HOLDERS = f"{PEOPLE}|cust|kunden?|subject|household|account|device|uid|pid|ssn|mrn|e?mail|phone|login"
_PERSONAL = re.compile(
    rf"(.* )?({_HOLDERS}) ?(id|no|nr|num|number|nummer|key|code|name|address|uuid|hash|ref)?"
)
_ANY_ID = re.compile(r"(.* )?(id|uuid|guid)|(full|screen|user) ?name|name|handle|author")
_CODE = r"[\w-]*(\d[\w-]*[a-zA-Z]|[a-zA-Z][\w-]*\d)[\w-]*|\S+@\S+"
_WAVE = re.compile(r"year|yr|wave|round|visit|period|time|month|week")
_THINGS = re.compile(
    "product|item|stock|sku|store|shop|page|category|country|region|state|county|geo|tract|city|zip|post|campaign|type"
)


def identity(value: str) -> str:
    """Text that is equal for two ids exactly if they name one unit.

    An id that spells an integer is that integer, so a table that reads `007` as 7 still means the same unit.
    Letter case is dropped only where it never matters; other ids, such as base-62 keys, depend on it.
    """
    written = f"CAST({value} AS VARCHAR)"
    return (
        f"CASE WHEN regexp_full_match({written}, '{_AS_IT_IS}') THEN {written} ELSE {_respelled(written)} END"
    )


def _respelled(written: str) -> str:
    text = f"nfc_normalize({written})"
    return rf"""
        coalesce(
            CAST({parsed(text, ColumnSpec(type="integer"))} AS VARCHAR),
            CASE WHEN regexp_full_match({text}, '\d+') THEN ltrim({text}, '0')
                WHEN regexp_full_match({text}, '{_UUID}', 'i')
                    THEN regexp_replace(lower({text}), '{_UUID}', '\1\2\3\4\5')
                WHEN regexp_full_match({text}, '{_CASELESS}', 'i') THEN lower({text})
                ELSE {text} END
        )
    """


def _words(title: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).lower()))


def names_a_person(title: str) -> bool:
    return bool(_PERSONAL.fullmatch(_words(title)))


def looks_like_panel(connection: Connection, rows: str, title: str, columns: Mapping[str, str]) -> str | None:
    """Why a column may be the id of people who are each seen once in every wave. `columns` has each one's SQL."""
    if _THINGS.search(_words(title)) or _WAVE.fullmatch(_words(title)):
        return None
    for wave in (name for name in columns if _WAVE.fullmatch(_words(name))):
        pairs = f"SELECT {columns[title]} AS id, {columns[wave]} AS wave FROM {rows} WHERE id NOTNULL"
        sql = f"SELECT count(*), count(DISTINCT (id, wave)), count(DISTINCT id), count(DISTINCT wave) FROM ({pairs})"
        ((count, unique, distinct, waves),) = connection.execute(sql).fetchall()
        if count == unique >= 1.5 * distinct and distinct >= max(50, waves):
            return f"{title!r} has {distinct:,} values in {count:,} rows, each at most once for each {wave!r}"
    return None


def looks_like_repeating_person(connection: Connection, title: str, values: str) -> str | None:
    """Why the column `value` of the query `values` may be the id of someone with several rows, if it may."""
    words = _words(title)
    rows, distinct, most, coded = connection.execute(
        rf"""
        SELECT sum(n), count(*), max(n), avg(regexp_full_match(value, '{_CODE}')::INT)
        FROM (SELECT CAST(value AS VARCHAR) AS value, count(*) AS n FROM ({values}) WHERE value NOTNULL GROUP BY ALL)
        """
    ).fetchall()[0]
    if (
        not rows
        or most < 2
        or (_THINGS.search(words) and not _PERSONAL.fullmatch(words))
        or words.startswith("type ")
    ):
        return None
    many = distinct >= min(100, rows / 20) and distinct > 2
    personal = _PERSONAL.fullmatch(words) and distinct >= min(10, rows / 20)
    plausible = _ANY_ID.fullmatch(words) or (coded > 0.9 and distinct >= 100)
    if personal or (plausible and many and rows > 1.05 * distinct):
        return f"{title!r} has {distinct:,} values in {rows:,} rows, and one of them {most:,} times"
    return None
