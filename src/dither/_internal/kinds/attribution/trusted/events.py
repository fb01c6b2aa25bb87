"""Playing the rows of an event log to a browser. No row can raise: one that a browser would reject does nothing."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any, TypeVar, get_origin

from pydantic import ValidationError

from dither._internal.errors import InputError
from dither._internal.kinds.attribution import arguments
from dither._internal.kinds.attribution.browser.options import (
    ConversionOptions,
    ImpressionOptions,
    Limits,
    Rejected,
    Values,
)
from dither._internal.kinds.attribution.browser.settings import Batch
from dither._internal.kinds.attribution.trusted.device import Device, Histogram
from dither._internal.spec import NUMERIC, ProjectSpec

MAX_EVENTS = 10_000
"""Of one browser. Each conversion looks at every saved impression, so later events are left out."""

Row = Mapping[str, Any]
Options = TypeVar("Options", bound=Values)

# Events at one time are played in this order.
_KINDS = (
    "disableapi",
    "enableapi",
    "clearbrowsinghistoryforattribution",
    "clearimpressionsforsite",
    "saveimpression",
    "measureconversion",
)
_ITEM = re.compile(r"""[^\s,;|\[\]"']+""")
_UNIX = datetime(1970, 1, 1)
_LAST_SECOND = 253_402_300_800  # of the year 9999


class _Clearing(Values):
    sites: tuple[str, ...] = ()
    forget_visits: bool = False


@dataclass(frozen=True)
class Report:
    site: str
    options: ConversionOptions
    histogram: Histogram
    at_risk: bool  # of a budget having held it back, judging by the conversions alone

    @property
    def batch(self) -> Batch:
        return self.site, self.options.histogram_size, self.options.epsilon, self.options.max_value


def _plain(name: object) -> str:
    """The same for `options.maxValue`, `max_value` and `Max Value`."""
    return re.sub(r"[\W_]", "", str(name).lower().removeprefix("options."))


@dataclass(frozen=True)
class EventLog:
    """Where a table keeps each of the draft's fields."""

    time: str
    columns: Mapping[str, str]

    @classmethod
    def of(cls, spec: ProjectSpec, table: str) -> "EventLog":
        fields = ["event", "site", "intermediary_site"]
        fields += [
            name for kind in (ImpressionOptions, ConversionOptions, _Clearing) for name in kind.model_fields
        ]
        declared, titles = spec.tables[table], dict[str, list[str]]()
        for title in declared.columns:
            titles.setdefault(_plain(title), []).append(title)
        found = {name: titles[_plain(name)] for name in [*fields, "seconds"] if _plain(name) in titles}
        if twice := [names for names in found.values() if len(names) > 1]:
            raise InputError(f"In {table}, {' and '.join(twice[0])} name the same field. Keep one of them.")
        if missing := [n for n in ("event", "site", "histogram_index", "histogram_size") if n not in found]:
            raise InputError(
                f"{table} has no column {', '.join(missing)}, so it is not a log of browser events. "
                "docs/attribution.md lists the columns."
            )
        columns = {name: title for name, (title,) in found.items()}
        if (seconds := columns.pop("seconds", None)) and not declared.time:
            return cls(arguments.column(spec, table, seconds, "A time in seconds", NUMERIC), columns)
        return cls(arguments.time_column(spec, table, None, 'time = "COLUMN" in dither.toml'), columns)

    def play(self, rows: Iterable[Row], device: Device, limits: Limits) -> Iterator[Report | str]:
        """One browser's reports, and for each row that does nothing, the reason."""
        events = []
        for row in rows:
            now, kind = _seconds(row[self.time]), _plain(row[self.columns["event"]])
            if now is None or kind not in _KINDS:
                yield "no time" if now is None else "an unknown event"
            else:
                cells = {
                    name: row[title] for name, title in self.columns.items() if row[title] not in (None, "")
                }
                events.append((now, _KINDS.index(kind), repr(cells), cells))
        events.sort(key=lambda event: event[:3])
        yield from [f"over {MAX_EVENTS:,} earlier events in one browser"] * (len(events) - MAX_EVENTS)
        for now, place, _, cells in events[:MAX_EVENTS]:
            try:
                if report := _call(device, limits, now, _KINDS[place], cells):
                    yield report
            except Rejected as error:
                yield f"a {error}"
            except ValidationError as error:
                yield f"a TypeError in {error.errors()[0]['loc'][0]}"


def _call(device: Device, limits: Limits, now: float, kind: str, cells: Row) -> Report | None:
    site = str(cells.get("site", ""))
    intermediary = str(cells["intermediary_site"]) if "intermediary_site" in cells else None
    match kind:
        case "saveimpression":
            device.save_impression(now, site, intermediary, _options(ImpressionOptions, cells))
        case "measureconversion":
            options = _options(ConversionOptions, cells)
            histogram = device.measure_conversion(now, site, intermediary, options)
            return Report(limits.site(site), options, histogram, device.at_risk)
        case "clearimpressionsforsite":
            device.clear_impressions(site)
        case "clearbrowsinghistoryforattribution":
            clearing = _options(_Clearing, cells)
            device.clear_history(now, clearing.sites, clearing.forget_visits)
        case _:
            device.enabled = kind == "enableapi"
    return None


def _options(kind: type[Options], cells: Row) -> Options:
    """A list is written as in JSON, or with spaces or punctuation between its items."""
    given = {
        field.alias: _ITEM.findall(str(cells[name])) if get_origin(field.annotation) is tuple else cells[name]
        for name, field in kind.model_fields.items()
        if name in cells
    }
    return kind.model_validate(given)


def _seconds(moment: Any) -> float | None:
    if isinstance(moment, date):
        instant = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
        return (instant - _UNIX).total_seconds()
    return None if moment is None or abs(moment) > _LAST_SECOND else float(moment)
