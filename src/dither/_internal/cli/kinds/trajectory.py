"""The options for synthetic trips."""

from typing import Annotated, Any, NamedTuple

from dither._internal.cli.options import option


def _option(flag: str, words: str, metavar: str = "COLUMN") -> Any:
    return option(flag, metavar, f"For trips: {words[0].lower()}{words[1:]}")


class Columns(NamedTuple):
    trip: Annotated[str | None, _option("--trip", "Tells a unit's trips apart.")] = None
    time: Annotated[str | None, _option("--time", "When each point was reached.")] = None
    order: Annotated[str | None, _option("--order", "Sorts a trip's points.")] = None
    lat: Annotated[str | None, _option("--lat", "Latitude.")] = None
    lon: Annotated[str | None, _option("--lon", "Longitude.")] = None
    path: Annotated[str | None, _option("--path", "A whole trip's coordinates, as JSON or WKT.")] = None
    symbol: Annotated[str | None, _option("--symbol", "A place, page or event in each row.")] = None
    sequence: Annotated[str | None, _option("--sequence", "A whole trip's symbols.")] = None
    separator: Annotated[str | None, _option("--separator", "Between a sequence's symbols.", "TEXT")] = None


class Synth(NamedTuple):
    region: Annotated[
        str | None, _option("--region", "A public region; declaring it saves budget.", "W,S,E,N")
    ] = None
    alphabet: Annotated[str | None, _option("--alphabet", "The public list of symbols.", "A,B,C")] = None
