"""Proposing a schema for a new table. Only names, types and formats leave this module for the project file."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from dither._internal.files.database import Connection, connect
from dither._internal.files.read.cells import canonical_id
from dither._internal.files.read.column_types import TEXT, Readings, readings, setting
from dither._internal.files.read.databases.loose_types import expected_readings
from dither._internal.files.read.distinct_cells import distinct_cells
from dither._internal.files.read.identifiers import identity, likelier_units, names_a_person
from dither._internal.files.read.images import usual_shape
from dither._internal.files.read.origins import IMAGES, Files, Origin, readable
from dither._internal.files.read.proposed_layout import proposed_layout, with_totals
from dither._internal.files.read.raw_columns import Raw, RawColumn, open_raw, reading
from dither._internal.files.read.support import Owners, units_needed
from dither._internal.files.read.typed_columns import require_columns
from dither._internal.files.read.value_labels import with_dictionary
from dither._internal.notes import Note
from dither._internal.spec import NUMERIC, ColumnSpec, Layout, folded

_ISO_TYPES = (ColumnSpec(type="date"), ColumnSpec(type="timestamp"))


@dataclass(frozen=True)
class Proposal:
    layout: Layout
    columns: dict[str, ColumnSpec]
    notes: list[Note]


def propose_schema(
    origin: Origin,
    scratch: Path,
    given: Layout | None = None,
    id_column: str | None = None,
    owners: Owners | None = None,
    time: str | None = None,
) -> Proposal:
    """A layout that agrees with what is `given`, and every column's type.

    A table with `owners` is private. Then nothing is proposed that only a few units show, and the steward must
    answer any doubt about its header or its unit.
    """
    notes: list[Note] = []
    with reading(origin), connect(scratch, readable(origin)) as connection:
        if isinstance(origin, Files) and origin.format in IMAGES:
            return _images(open_raw(connection, origin, Layout(), scratch, "images"))
        layout = proposed_layout(origin, given or Layout(), id_column, notes)

        def opened(layout: Layout) -> Raw:
            return open_raw(connection, origin, layout, scratch, "raw", None, owners, id_column)

        layout, raw = with_totals(opened, layout, notes)
        columns = _gathered(connection, raw)
        key = next((title for title in columns if id_column and folded(title) == folded(id_column)), None)
        dated = _strings_with_dates(connection, columns) if raw.dictionaries else []
        columns |= {title: replace(columns[title], stored_as=None) for title in dated}
        needed = _weigh(connection, columns, key, owners)
        rare = [title for title, column in columns.items() if _is_stray(connection, column, needed)]
        columns = {title: column for title, column in columns.items() if title not in rare}
        found = _readings(connection, columns, needed, key)
        found |= {title: Readings([TEXT]) for title in dated if found[title].kinds[0] not in _ISO_TYPES}
        kinds = {title: _settled(title, each, found.values(), layout, notes) for title, each in found.items()}
        if raw.dictionaries:
            kinds = with_dictionary(connection, raw.dictionaries, kinds, key, owners, notes)
        for title in (title for title in columns if time and folded(title) == folded(time)):
            kinds[title] = _as_time(connection, columns[title], kinds[title])
        if key:
            if kinds[key].type != "integer":
                kinds[key] = ColumnSpec(type="text", label=kinds[key].label)
            notes += _rounded_ids(connection, key, columns[key])
        if owners and owners.kind == "row":
            notes += _empty_rows(connection, columns)
        if owners and owners.kind == "id" and key and kinds[key].type == "text":
            notes += _alike_ids(connection, key, columns[key])
        if owners and (
            owners.kind == "row"
            or (
                owners.kind == "id"
                and key
                and not names_a_person(key)
                and _never_repeats(connection, columns[key])
            )
        ):
            notes += _likelier_units(connection, columns, kinds)
        notes = [
            note for note in notes if not (time and note.text.startswith(f"{time!r} is read as numbers"))
        ]
        if renamed := ", ".join(map(repr, raw.parts[0].renamed[:10])):
            notes.append(Note(f"some columns have the name of an earlier one, and are numbered: {renamed}."))
        notes += _left_out([*raw.rare, *rare], needed) + _possibly_missing(found) + _read_as_truths(found)
    if isinstance(origin, Files) and origin.format != "json":
        layout = layout.model_copy(update={"width": raw.parts[0].width})
    notes = [*raw.notes, *(note._replace(text=f"{origin.name}: {note.text}") for note in notes)]
    return Proposal(layout, kinds, notes if owners else [note._replace(stops="") for note in notes])


def _images(raw: Raw) -> Proposal:
    shape = usual_shape(raw.shapes)
    columns = {
        "x": ColumnSpec(type="text", shape=shape),
        "y": ColumnSpec(type=raw.parts[0]["y"].stored_as or "text"),
    }
    note = Note(
        f"Images of other sizes are resampled to {list(shape)}. To choose another, set shape in dither.toml."
    )
    return Proposal(Layout(), columns, raw.notes + ([note] if set(raw.shapes) != {shape} else []))


def _gathered(connection: Connection, raw: Raw) -> dict[str, RawColumn]:
    """Create the relation `gathered` of all parts. Columns with neither a name nor a value are dropped."""
    first = raw.parts[0]
    titles = [
        title
        for title, column in first.columns.items()
        if column.named
        or connection.execute(f"FROM {first.relation} WHERE {column.sql} NOTNULL LIMIT 1").fetchone()
    ]
    selects = []
    for part in raw.parts:
        require_columns(part, titles, first.width, first.file)
        selects.append(
            f"SELECT {', '.join(f'{part[title].sql} AS c{i}' for i, title in enumerate(titles))} FROM {part.relation}"
        )
    kind = "VIEW" if all(column.stored_as for column in first.columns.values()) else "TABLE"
    connection.execute(f"CREATE {kind} gathered AS {' UNION ALL '.join(selects)}")
    columns = {}
    for i, title in enumerate(titles):
        stored = {part[title].stored_as for part in raw.parts}
        common = stored.pop() if len(stored) == 1 else "number" if stored == set(NUMERIC) else None
        wide = common == "integer" and any(part[title].wide for part in raw.parts)
        columns[title] = replace(first[title], sql=f"c{i}", stored_as=common, wide=wide)
    return _narrowed(connection, columns)


def _too_long(column: RawColumn) -> str:
    return f"{column.sql} NOTNULL AND TRY_CAST({column.sql} AS BIGINT) ISNULL"


def _narrowed(connection: Connection, columns: dict[str, RawColumn]) -> dict[str, RawColumn]:
    """A column stays `wide` only if some cell needs it."""
    tests = {title: f"bool_or({_too_long(column)})" for title, column in columns.items() if column.wide}
    wide = _passing(connection, tests)
    return columns | {title: replace(columns[title], wide=title in wide) for title in tests}


def _strings_with_dates(connection: Connection, columns: dict[str, RawColumn]) -> list[str]:
    """Clinical trials keep their dates in strings, as ISO 8601. Any other string stays text."""
    tests = {
        title: rf"bool_or(regexp_matches({column.sql}, '^\d{{4}}-\d\d?-\d'))"
        for title, column in columns.items()
        if column.stored_as == "text"
    }
    return _passing(connection, tests)


def _passing(connection: Connection, tests: dict[str, str]) -> list[str]:
    """The columns whose aggregate over `gathered` is true."""
    if not tests:
        return []
    found = connection.execute(f"SELECT {', '.join(tests.values())} FROM gathered").fetchall()[0]
    return [title for title, passes in zip(tests, found, strict=True) if passes]


def _weigh(
    connection: Connection, columns: dict[str, RawColumn], key: str | None, owners: Owners | None
) -> int:
    """Create the relation `weighed`, which adds each row's `unit` and `weight`. Returns the units that must agree."""
    if all(column.stored_as and column.named and not column.wide for column in columns.values()):
        return 1  # the file states its own schema
    if owners and owners.kind == "edge":
        key = next(iter(columns))  # one node has many edges
    if not (owners and key):
        connection.execute(
            "CREATE VIEW weighed AS SELECT *, row_number() OVER () AS unit, 1.0::DOUBLE AS weight FROM gathered"
        )
        sql = "SELECT count(*) FROM gathered"
    else:
        numbered = owners.numbered(connection, "gathered", columns[key].sql)
        kind = "VIEW" if all(column.stored_as for column in columns.values()) else "TABLE"
        connection.execute(
            f"""
            CREATE TABLE weights AS SELECT unit, 1 / count(*) AS weight FROM {numbered} GROUP BY unit;
            CREATE {kind} weighed AS FROM {numbered} JOIN weights USING (unit)
            """
        )
        sql = "SELECT count(*) FROM weights"
    return units_needed(connection.execute(sql).fetchall()[0][0]) if owners else 1


def _is_stray(connection: Connection, column: RawColumn, needed: int) -> bool:
    """Whether a column has no name, and is there only because a few units have a cell in it."""
    if column.named:
        return False
    sql = f"SELECT count(DISTINCT unit) < {needed} FROM weighed WHERE {column.sql} NOTNULL"
    return bool(connection.execute(sql).fetchall()[0][0])


def _readings(
    connection: Connection, columns: dict[str, RawColumn], needed: int, key: str | None
) -> dict[str, Readings]:
    texts = {title: column.text for title, column in columns.items() if not column.stored_as}
    found = {}
    for title, seen in distinct_cells(connection, texts, needed, key):
        if (expected := columns[title].expected) and title != key:
            found[title] = expected_readings(seen, title, expected)
        else:
            found[title] = readings(seen, title, title == key)
    return {
        title: found.get(title) or _as_stored(connection, title, column, needed, title == key)
        for title, column in columns.items()
    }


def _as_stored(connection: Connection, title: str, column: RawColumn, needed: int, is_id: bool) -> Readings:
    if column.wide:
        sql = f"SELECT count(DISTINCT unit) >= {needed} FROM weighed WHERE {_too_long(column)}"
        if connection.execute(sql).fetchall()[0][0]:
            note = f'{title!r} is too long for an integer, so it is text. If it is an amount, set type = "number".'
            return Readings([TEXT], [] if is_id else [note])
    return Readings([ColumnSpec(type=column.stored_as or "text")])


def _convention(kind: ColumnSpec) -> str:
    return kind.decimal if kind.type in NUMERIC else (kind.format or "")[:3]


def _settled(
    title: str, own: Readings, all_columns: Collection[Readings], layout: Layout, notes: list[Note]
) -> ColumnSpec:
    """A column that can be read in two ways follows the file's other columns, and is otherwise left as text."""
    notes += map(Note, own.notes)
    if len(own.kinds) == 1:
        return own.kinds[0]
    shown = {_convention(other.kinds[0]) for other in all_columns if other.shows_convention}
    usual, rival = own.kinds
    if len(agreeing := [kind for kind in own.kinds if _convention(kind) in shown]) == 1:
        return agreeing[0]
    if usual.type == "number" and layout.delimiter == ",":
        return usual  # 1.234, in a file whose commas cannot be decimal ones
    cause = (
        "a day and a month can swap" if usual.format else "a mark can be a decimal or a thousands separator"
    )
    if (usual.type == "integer" and layout.delimiter == ",") or (
        usual.type == "number" and layout.delimiter != ";"
    ):
        taken = "thousands" if usual.type == "integer" else "decimals"
        notes.append(Note(f"in {title!r}, {cause}. It is read as {taken}; if not, set {setting(rival)}."))
        return usual
    options = f"{setting(usual)} or {setting(rival)}"
    notes.append(Note(f"{title!r} is left as text, as {cause}. In dither.toml, set it to {options}."))
    return TEXT


def _as_time(connection: Connection, column: RawColumn, kind: ColumnSpec) -> ColumnSpec:
    """The steward has said that these are times, so whole numbers such as 20260314 are dates."""
    fits = f"SELECT avg((try_strptime({column.text}, '%Y%m%d') NOTNULL)::INT) FROM gathered"
    is_date = kind.type == "integer" and (connection.execute(fits).fetchall()[0][0] or 0) > 0.5
    return ColumnSpec(type="date", format="%Y%m%d") if is_date else kind


def _rounded_ids(connection: Connection, title: str, column: RawColumn) -> list[Note]:
    """Rounding gives several units one id."""
    # A spreadsheet shows six digits. A float keeps 16, and is written with an exponent once it has lost some.
    rounded = rf"regexp_full_match({column.text}, '-?\d\.(\d{{1,5}}E\+\d\d|\d+[eE]\+(1[6-9]|[2-9]\d))')"
    (count,) = connection.execute(f"SELECT count_if({rounded}) FROM gathered").fetchall()[0]
    text = (
        f"a spreadsheet or a floating-point type has rounded {count or 0:,} ids in {title!r}, as in 1.23457E+11. "
        "Export them as text."
    )
    return [Note(text, serious=True, stops="the ids have been rounded")] if count else []


def _empty_rows(connection: Connection, columns: dict[str, RawColumn]) -> list[Note]:
    """Rows with no value at all. A text file's are left out, but in other formats they may be somebody's."""
    if len(columns) < 2:
        return []
    cells = ", ".join(f"nullif({column.text}, '')" for column in columns.values())
    ((count,),) = connection.execute(f"SELECT count_if(coalesce({cells}) ISNULL) FROM gathered").fetchall()
    text = f"{count or 0:,} row(s) have no value at all, and each counts as a unit. If they are nobody's, remove them."
    return [Note(text, serious=True)] if count else []


def _never_repeats(connection: Connection, column: RawColumn) -> bool:
    sql = f"SELECT count({column.sql}) = count(DISTINCT {column.sql}) FROM gathered"
    return bool(connection.execute(sql).fetchall()[0][0])


def _likelier_units(
    connection: Connection, columns: dict[str, RawColumn], kinds: dict[str, ColumnSpec]
) -> list[Note]:
    advice = (
        "If it names people, each has several rows and would be protected far less than the label says. Use"
    )
    texts = {title: column.text for title, column in columns.items()}
    possible = [title for title in columns if kinds[title].type in ("text", *NUMERIC)]
    labels = {title: kinds[title].label or "" for title in possible}
    return [
        Note(f"{why}. {advice} --unit {shlex.quote(title)} instead.", True, f"{title!r} may be the real unit")
        for title, why in likelier_units(connection, "gathered", texts, labels).items()
    ]


def _alike_ids(connection: Connection, title: str, column: RawColumn) -> list[Note]:
    ids = f"(SELECT {canonical_id('cell')} AS id FROM (SELECT DISTINCT {column.text} AS cell FROM gathered))"
    plain = f"(SELECT {identity('id')} AS plain FROM {ids})"
    sql = f"SELECT count(DISTINCT plain) - count(DISTINCT strip_accents(lower(plain))) FROM {plain}"
    ((alike,),) = connection.execute(sql).fetchall()
    text = (
        f"{alike:,} ids in {title!r} differ from another only in letter case or accents, and count as different units. "
        "If they are the same person, each is protected less than the label says: spell them alike first."
    )
    return [Note(text, serious=True, stops="some ids differ only in letter case or accents")] if alike else []


def _left_out(titles: list[str], needed: int) -> list[Note]:
    named = ", ".join(repr(title[:80]) for title in titles[:10]) + (" and more" if len(titles) > 10 else "")
    text = (
        f"fewer than {needed} units have {named}. Names are public, so such a column is left out. If its name tells "
        'nothing of anyone, add it to the table\'s columns in dither.toml, as "NAME" = { type = "text" }.'
    )
    return [Note(text)] if titles else []


def _read_as_truths(found: dict[str, Readings]) -> list[Note]:
    titles = [repr(title) for title, each in found.items() if each.answers]
    words = " and ".join(
        f'"{word}"' for word in next((each.answers for each in found.values() if each.answers), ())
    )
    named = ", ".join(titles[:10]) + (" and more" if len(titles) > 10 else "")
    text = (
        f"{named} {'are' if len(titles) > 1 else 'is'} read as true and false. "
        f'To keep {words} as written, set type = "text".'
    )
    return [Note(text)] if titles else []


def _possibly_missing(found: dict[str, Readings]) -> list[Note]:
    marks = ", ".join(sorted({f'"{mark}"' for each in found.values() for mark in each.marks}))
    titles = ", ".join(repr(title) for title, each in found.items() if each.marks)
    text = f"in {titles}, {marks} is a value like any other. If it means no value, set missing = [{marks}]."
    return [Note(text)] if marks else []
