"""When two ids mean the same unit, and which columns look like ids of people."""

import re
from collections.abc import Collection, Mapping, Sequence

from dither._internal.files.database import Connection
from dither._internal.files.read.cells import MISSING, looks_missing, parsed
from dither._internal.files.read.distinct_cells import batches, stacked
from dither._internal.spec import PEOPLE, ColumnSpec

# The usual ids, which are spared the rest.
_AS_IT_IS = r"[1-9]\d*|[\w-]*[g-zG-Z][\w-]*|[0-9a-f]*[a-f][0-9a-f]*"
_UUID = r"\{?([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})\}?"
_CASELESS = r"[^@\s]+@[^@\s]+\.\w+|[0-9a-f]{16,}"  # e-mail addresses and hashes

_HOLDERS = f"{PEOPLE}|cust|kunden?|subject|household|account|device|uid|pid|ssn|mrn|e?mail|phone|login"
_SHORT_HOLDERS = "u?subj|pat|pt|resp|pers|indiv|hh|emp|bene|nhs"  # which alone may mean something else
_NUMBERED = "id|no|nr|num|number|nummer|key|identifier"
_PERSONAL = re.compile(
    rf"(.* )?(({_HOLDERS}) ?({_NUMBERED}|code|name|address|uuid|hash|ref)?|({_SHORT_HOLDERS}) ?({_NUMBERED}))"
    "|seqn|idcode|pidp|lopnr"  # as the large surveys and registers name it
)
_PERSONAL_LABEL = re.compile(rf"(.* )?({_HOLDERS}) (sequence |identification )?(id|number|identifier)( .*)?")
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


def likelier_units(
    connection: Connection, rows: str, texts: Mapping[str, str], labels: Mapping[str, str]
) -> dict[str, str]:
    """Which columns may be the id of someone with several rows, and why.

    `labels` has those to be tried, each with its variable label or none. `texts` has every column's SQL.
    """
    titles = list(labels)
    personal = {
        title for title in titles if names_a_person(title) or _PERSONAL_LABEL.fullmatch(_words(labels[title]))
    }
    waves = [title for title in texts if _WAVE.fullmatch(_words(title))]
    found: dict[str, str] = {}
    for some in batches(connection, rows, titles):
        cells = stacked([texts[title] for title in some])
        for wave in reversed(waves):
            found |= _panels(connection, f"SELECT {cells}, {texts[wave]} AS wave FROM {rows}", some, wave)
        found |= _repeating_people(connection, f"SELECT {cells} FROM {rows}", some, personal)
    likeliest = found.keys() & personal or found.keys()
    return {title: found[title] for title in titles if title in likeliest}


def _panels(connection: Connection, cells: str, titles: Sequence[str], wave: str) -> dict[str, str]:
    """The columns that may be ids of people who are each seen once in every wave."""
    sql = f"""
        SELECT place, count(*) AS n, count(DISTINCT cell) AS ids FROM ({cells}) WHERE cell NOTNULL GROUP BY place
        HAVING n = count(DISTINCT (cell, wave)) AND n >= 1.5 * ids AND ids >= greatest(50, count(DISTINCT wave))
    """
    return {
        title: f"{title!r} has {distinct:,} values in {count:,} rows, each at most once for each {wave!r}"
        for place, count, distinct in connection.execute(sql).fetchall()
        if not (_THINGS.search(words := _words(title := titles[place])) or _WAVE.fullmatch(words))
    }


def _repeating_people(
    connection: Connection, cells: str, titles: Sequence[str], personal: Collection[str]
) -> dict[str, str]:
    sql = f"""
        SELECT place, sum(n), count(*), max(n), avg(regexp_full_match(cell, '{_CODE}')::INT)
        FROM (SELECT place, cell, count(*) AS n FROM ({cells}) WHERE cell NOTNULL GROUP BY ALL)
        WHERE n = 1 OR NOT {looks_missing("cell", MISSING)} GROUP BY place HAVING max(n) > 1
    """
    found = {}
    for place, rows, distinct, most, coded in connection.execute(sql).fetchall():
        title, words = titles[place], _words(titles[place])
        if (_THINGS.search(words) and title not in personal) or words.startswith("type "):
            continue
        many = distinct >= min(100, rows / 20) and distinct > 2
        named = title in personal and distinct >= min(10, rows / 20)
        plausible = _ANY_ID.fullmatch(words) or (coded > 0.9 and distinct >= 100)
        if named or (plausible and many and rows > 1.05 * distinct):
            found[title] = (
                f"{title!r} has {distinct:,} values in {rows:,} rows, and one of them {most:,} times"
            )
    return found
