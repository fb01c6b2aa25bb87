"""What each column of a table of trips is for, from the user's word or else from names and types, which are public."""

import re
from collections.abc import Collection
from dataclasses import dataclass, fields

from dither._internal.errors import InputError
from dither._internal.kinds.trajectory.clock import DAY
from dither._internal.kinds.trajectory.trusted.trip_rows import TripColumns
from dither._internal.spec import NUMERIC, TEMPORAL, TableSpec, find_name

_TYPES: dict[str, Collection[str]] = {
    "lat": NUMERIC,
    "lon": NUMERIC,
    "path": ("text",),
    "sequence": ("text", "integer"),
    "symbol": ("text", "integer"),
    "time": (*TEMPORAL, *NUMERIC),
}
_NAMES = {
    "lat": r"(\w+_)?lat(itude)?(_\w+)?",
    "lon": r"(\w+_)?(lon|lng|long|longitude)(_\w+)?",
    "path": r"polyline|geometry|geom|wkt|linestring|coordinates",
    "sequence": r"sequence|symbols|events|pages|clicks|clickstream|states",
    "symbol": r"(symbol|page|event|state|action|location|place|station|venue|item)(_?(id|name|type))?",
    "trip": r"tid|(trip|traj|trajectory|track|session|journey|ride|visit|case)(_?(id|no|number))?",
    "time": r"t|ts|seconds|epoch|(\w+_)?(time|timestamp|datetime)(_\w+)?",
    "order": r"(point_?)?(order|step|seq|position|pos|index|idx|turn|rank)(_?(id|no|number))?|point(_?(id|no))?",
}
_PARTS = {"day": DAY, "hour": 3600, "minute": 60, "second": 1}


@dataclass(frozen=True, kw_only=True)
class Roles:
    """The columns that the user named."""

    trip: str | None = None
    time: str | None = None
    order: str | None = None
    lat: str | None = None
    lon: str | None = None
    path: str | None = None
    symbol: str | None = None
    sequence: str | None = None
    separator: str | None = None


def trip_columns(name: str, table: TableSpec, roles: Roles) -> TripColumns:
    if table.public:
        raise InputError(f"{name} is public, so it can be shared as it is.")
    finder = _Finder(name, table, roles)
    trip = finder.named.get("trip") or finder.guess("trip")
    order = finder.named.get("order")
    time = finder.time() if "time" in finder.named or not order else ()
    order = order or finder.guess("order")
    place = finder.place(ordered=bool(time or order))
    if roles.separator is not None and not (roles.separator and "sequence" in place):
        raise InputError("--separator is the text between the symbols of a --sequence column.")
    columns = TripColumns(trip=trip, time=time, order=order, separator=roles.separator, **place)
    if columns.packed:
        if "order" in finder.named:
            raise InputError("Each row is a whole trip here, so there is nothing for --order to sort.")
        return TripColumns(trip=trip, time=time, separator=roles.separator, **place)
    if table.row_unit:
        raise InputError(
            f"Each row of {name} is a unit of its own, so no trip can span rows. "
            "Start a project with --unit and the column of the person or the trip."
        )
    if not columns.ordering:
        raise InputError(f"Nothing says in which order the points of {name} come. Name --time or --order.")
    return columns


class _Finder:
    def __init__(self, name: str, table: TableSpec, roles: Roles) -> None:
        self._name, self._table = name, table
        self.named = {
            role: find_name(title, table.columns, "column", name)
            for role, title in ((field.name, getattr(roles, field.name)) for field in fields(Roles))
            if title is not None and role != "separator"
        }
        for role, title in self.named.items():
            if not self._fits(role, title):
                raise InputError(
                    f"--{role} needs a column of type {' or '.join(sorted(_TYPES[role]))}, and {title} is "
                    f"{table.columns[title].type}. If that is wrong, correct it in dither.toml."
                )
            if role != "trip" and title == table.id_column:
                raise InputError(f"{title} identifies the unit, so it cannot be the --{role}.")
        if len(set(self.named.values())) < len(self.named):
            raise InputError("One column was named for two purposes. Give each its own.")
        self._free = [
            title for title in table.columns if title not in (table.id_column, *self.named.values())
        ]

    def _fits(self, role: str, title: str) -> bool:
        return role not in _TYPES or self._table.columns[title].type in _TYPES[role]

    def _matching(self, pattern: str, kinds: Collection[str] | None = None) -> list[str]:
        return [
            title
            for title in self._free
            if re.fullmatch(pattern, re.sub(r"\W+", "_", title.lower()).strip("_"))
            and (kinds is None or self._table.columns[title].type in kinds)
        ]

    def _one(self, role: str, found: list[str]) -> str | None:
        if len(found) > 1:
            raise InputError(
                f"{' or '.join(found)} could be the {role} in {self._name}. Choose with --{role}."
            )
        self._free = [title for title in self._free if title not in found]
        return next(iter(found), None)

    def guess(self, role: str) -> str | None:
        return self._one(role, self._matching(_NAMES[role], _TYPES.get(role)))

    def time(self) -> tuple[tuple[str, int], ...]:
        """One column, a date with a time of day, or numbered days, hours, minutes and seconds."""
        title = self.named.get("time") or self._one("time", self._matching(".*", ("timestamp",)))
        title = title or self.guess("time") or self._one("time", self._matching(".*", ("date",)))
        if title and self._table.columns[title].type != "date":
            return ((title, 1),)
        if title and (clock := self._one("time", self._matching(r"time(_of_day)?|clock", ("text",)))):
            return ((title, 1), (clock, 1))
        parts = [
            (found, factor)
            for part, factor in _PARTS.items()
            if not (title and part == "day")
            and (found := self._one("time", self._matching(f"{part}s?", NUMERIC)))
        ]
        return (*([(title, 1)] if title else []), *parts)

    def place(self, ordered: bool) -> dict[str, str]:
        forms = (("lat", "lon"), ("path",), ("sequence",), ("symbol",))
        asked = [form for form in forms if self.named.keys() & form]
        if len(asked) > 1:
            raise InputError("Give only one of --lat with --lon, --path, --symbol and --sequence.")
        for form in asked or forms:
            found = {role: title for role in form if (title := self.named.get(role) or self.guess(role))}
            if len(found) == len(form):
                return found
        if not asked and len(self._free) == 1 and self._fits("symbol", self._free[0]):
            return {"symbol" if ordered else "sequence": self._free[0]}
        raise InputError(
            f"Say where the trips of {self._name} go. With a row for each point, name --lat and --lon, or --symbol. "
            f"With a row for each trip, name --path or --sequence. Its columns are {', '.join(self._table.columns)}."
        )
