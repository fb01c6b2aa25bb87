"""From the arguments of an attribution report to its checked, canonical rules."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from datetime import date, timedelta
from typing import cast, get_args

from dither._internal.core.release import Options
from dither._internal.errors import InputError
from dither._internal.kinds.attribution import arguments
from dither._internal.kinds.attribution.trusted.credit import Model
from dither._internal.kinds.attribution.trusted.journeys import DAY, Click, Journeys, Log
from dither._internal.spec import NUMERIC, Days, ProjectSpec, find_name, folded

MEASURES = {
    "conversions": ("SUM", "conversions"),
    "value": ("SUM", "value"),
    "unattributed": ("SUM", "unattributed"),
    "impressions": ("SUM", "impressions"),
    "clicks": ("SUM", "clicks"),
    "reach": ("COUNT", "impressions"),
    "frequency": ("AVG", "impressions"),
}
"""Each column of a report, as an aggregate of one of the amounts in `Journeys`."""

_HALF_LIFE = "7d"


@dataclass(frozen=True)
class Report:
    journeys: Journeys
    measures: list[str]

    @property
    def identity(self) -> list[object]:
        rules = asdict(self.journeys) | {"days": self.journeys.days and str(self.journeys.days)}
        return [{name: rule for name, rule in rules.items() if rule is not None}, self.measures]

    def __str__(self) -> str:
        rules, spelled = self.journeys, arguments.spelled
        parts = [
            f"{', '.join(self.measures)}{' by ' if rules.by else ''}{', '.join(rules.by)}: {rules.model} credit for "
            f"{rules.conversions.table} ({rules.conversions.time}) to {rules.touches.table} ({rules.touches.time})",
            f"lookback {spelled(rules.lookback)}",
        ]
        if rules.half_life:
            parts.append(f"half-life {spelled(rules.half_life)}")
        if rules.click:
            parts.append(
                f"clicks are {rules.click.column}" + (f" = {rules.click.mark}" if rules.click.mark else "")
            )
            parts.append(
                f"view lookback {'none' if rules.view_lookback is None else spelled(rules.view_lookback)}"
            )
        if rules.value:
            parts.append(f"value is {rules.value}")
        if rules.days:
            parts.append(f"during {rules.days}")
        return ", ".join(parts)


@dataclass(frozen=True)
class AttributionOptions(Options):
    """Plan a report of the conversions that each group of impressions earned, with other `measures` on request."""

    impressions: str
    conversions: str
    _: KW_ONLY
    by: str | Sequence[str] = ()
    model: str = "last-touch"
    lookback: str = "7d"
    measures: str | Sequence[str] = ()
    value: str | None = None
    click: str | None = None
    view_lookback: str | None = None
    half_life: str | None = None
    impression_time: str | None = None
    conversion_time: str | None = None

    def report(self, spec: ProjectSpec) -> Report:
        """The service passes any JSON value here, so each is checked, and no file that one names is opened."""
        days = None if self.during is None else Days.parse(self.during)
        ours, theirs = (
            arguments.private_table(spec, self.impressions),
            arguments.private_table(spec, self.conversions),
        )
        if ours == theirs:
            raise InputError(f"Each row of {ours} would take credit for itself. Name two different tables.")
        touches = Log(ours, arguments.time_column(spec, ours, self.impression_time, "--impression-time"))
        converted = Log(
            theirs, arguments.time_column(spec, theirs, self.conversion_time, "--conversion-time")
        )
        chosen = cast(Model, find_name(arguments.text(self.model, "--model"), get_args(Model), "model"))
        window = arguments.duration(self.lookback, "--lookback")
        rules = Journeys(
            touches=touches,
            conversions=converted,
            by=arguments.names(self.by, "--by", spec.tables[ours].columns, "column", ours),
            model=chosen,
            lookback=window,
            view_lookback=_view_lookback(self.view_lookback, self.click, window),
            half_life=_half_life(self.half_life, chosen),
            click=None if self.click is None else _click(spec, ours, arguments.text(self.click, "--click")),
            value=None
            if self.value is None
            else arguments.column(spec, theirs, self.value, "--value", NUMERIC),
            days=days,
        )
        wanted = _measures(self.measures, rules)
        _check_groups(spec, rules, wanted)
        for log in (touches, converted):
            if spec.tables[log.table].columns[log.time].type == "date" and (
                window % DAY or (rules.view_lookback or 0) % DAY
            ):
                raise InputError(
                    f"{log.time!r} in {log.table} holds dates, so give a lookback in whole days, as 1d."
                )
        return Report(rules, wanted)


def days_read(spec: ProjectSpec, rules: Journeys) -> Days | None:
    """The days to ask of the gate: those counted, and those before them whose touches can still earn credit."""
    declared = all(spec.tables[log.table].time == log.time for log in (rules.touches, rules.conversions))
    if not rules.days or not (declared or spec.unit.period):
        return None
    reach = timedelta(-(-max(rules.lookback, rules.view_lookback or 0) // DAY))
    earliest = date(1000, 1, 1)
    if period := spec.unit.period:  # earlier periods belong to other units, and would be charged for nothing
        earliest = Days.of(rules.days.numbers(period)[0], period).first
    return Days(max(rules.days.first - reach, earliest), rules.days.last)


def _view_lookback(given: object, click: object, lookback: int) -> int | None:
    if given is None:
        return lookback
    if click is None:
        raise InputError(
            "--view-lookback sets impressions apart from clicks. Say which are clicks with --click."
        )
    return None if given == "none" else arguments.duration(given, "--view-lookback, if not none,")


def _half_life(given: object, model: Model) -> int | None:
    if model != "time-decay":
        if given is not None:
            raise InputError(
                f"--half-life has no meaning for {model} credit. Use it with --model time-decay."
            )
        return None
    if not (length := arguments.duration(_HALF_LIFE if given is None else given, "--half-life")):
        raise InputError(
            "--half-life must be a second or more. For no weight on older touches, use last-touch."
        )
    return length


def _click(spec: ProjectSpec, table: str, given: str) -> Click:
    name, equals, mark = given.partition("=")
    if not equals or given in spec.tables[table].columns:
        return Click(
            arguments.column(spec, table, given, "--click without =VALUE", ("boolean", "integer")), None
        )
    if not mark.strip():
        raise InputError("--click needs the value that marks a click, as in --click event=click.")
    return Click(
        arguments.column(spec, table, name, "--click", ("text", "integer", "boolean")), mark.strip().lower()
    )


def _measures(given: object, rules: Journeys) -> list[str]:
    asked = {"conversions", *arguments.names(given, "--measures", MEASURES, "measure")}
    if "value" in asked and not rules.value:
        raise InputError("The measure value needs the column to add up. Name it with --value.")
    if "clicks" in asked and not rules.click:
        raise InputError("The measure clicks needs to know which rows are clicks. Say so with --click.")
    if "unattributed" in asked and rules.by:
        raise InputError("An unattributed conversion has no touch, and so no group. Ask for it without --by.")
    return [name for name in MEASURES if name in asked or (name == "value" and rules.value)]


def _check_groups(spec: ProjectSpec, rules: Journeys, measures: list[str]) -> None:
    taken = {name + end for name in measures for end in ("", "_low", "_high")}
    for name in rules.by:
        if name == spec.tables[rules.touches.table].id_column:
            raise InputError(
                f"Each group of {name!r} would belong to one {spec.unit.name}, and none could be released. "
                "Group by a column such as the campaign."
            )
        if folded(name) in taken:
            raise InputError(
                f"The report needs the name {name!r} for a measure. Rename that column in the file."
            )
