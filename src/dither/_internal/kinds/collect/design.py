"""Starting a collection: choosing its method, and writing out every setting so that no default can change it."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from dither._internal.errors import InputError
from dither._internal.kinds.collect.collection import FORMAT, Collection, method_named
from dither._internal.kinds.collect.trusted.methods import METHODS
from dither._internal.kinds.collect.trusted.methods.listed import list_size
from dither._internal.kinds.collect.trusted.methods.method import Terms
from dither._internal.kinds.collect.trusted.values import as_text
from dither._internal.spec import DEFAULT_DELTA, Amount, parse_amount, show

_HEADING = "That is not a valid collection:"
_LONGEST_UNARY = 4096  # bits; beyond this, hashing is nearly as accurate and far shorter
_AS_GOOD = 1.02  # a ratio of variances that is not worth a longer report
_REMEMBERED = 2


def new_collection(
    name: str,
    *,
    epsilon: Amount | None = None,
    values: Iterable[object] | None = None,
    other: object = None,
    bounds: Sequence[Amount] | None = None,
    method: str | None = None,
    reports: int = 1,
    per_day: int | None = None,
    remember: int | None = None,
    trust: str = "local",
    min_batch: int | None = None,
    delta: Amount | None = None,
    settings: Mapping[str, Amount] | None = None,
    population: int | None = None,
    reason: str | None = None,
) -> Collection:
    """A collection in which one report costs `epsilon`, and a client sends at most `reports` of them.

    Give the public `values` to count, the `bounds` of a number to average, or a `method` for any text.
    """
    if isinstance(values, str):
        raise InputError("Give the values as a list, such as ['yes', 'no'], and not as one text.")
    if isinstance(bounds, str) or not isinstance(bounds, Iterable | None):
        raise InputError("Give the bounds as two numbers, such as (0, 100).")
    listed = None if values is None else tuple(map(as_text, values))
    loss = None if epsilon is None else parse_amount("epsilon", epsilon)
    given = {key: _setting(key, value) for key, value in (settings or {}).items()}
    salt = secrets.token_hex(16)
    terms = Terms(loss, listed or (), None if other is None else as_text(other), None, salt, given)
    try:
        method = method or _chosen(terms, bounds is not None)
        given = method_named(method).defaults(terms) | given
    except ValueError as error:
        raise InputError(f"{_HEADING} {error}") from None
    if method == "rappor" and trust == "local" and remember is None and reports != 1:
        remember = _REMEMBERED
    if delta is None and trust != "local":
        delta = DEFAULT_DELTA
    content = {
        "format": FORMAT,
        "name": name,
        "method": method,
        "epsilon": loss and show(loss, down=True, digits=17),
        "reports": reports,
        "per_day": per_day,
        "remember": remember or None,
        "trust": trust,
        "min_batch": min_batch,
        "delta": None if delta is None else show(parse_amount("delta", delta), down=True, digits=17),
        "salt": salt,
        "population": population,
        "reason": reason and as_text(reason),
        "bounds": None if bounds is None else tuple(map(str, bounds)),
        "other": terms.other,
        "values": listed,
        "settings": given,
    }
    return Collection._checked(content, _HEADING)


def _setting(name: str, value: Amount) -> Any:
    if name == "alphabet":
        return value
    try:
        number = Decimal(str(value))
        return int(number) if abs(number) < 10**9 and number == int(number) else number
    except ArithmeticError:
        raise InputError(f"The setting {name[:40]} must be a number, not {str(value)[:40]!r}.") from None


def _chosen(terms: Terms, bounded: bool) -> str:
    """For a list: the method with the shortest report, among those with nearly the least variance."""
    if bounded:
        return "histogram" if "buckets" in terms.settings else "mean"
    if not terms.values:
        raise ValueError(
            "it does not say what clients report. Give the values to count or the bounds of a number, "
            "or for any text the method sketch or words."
        )
    names = ["response", "hadamard", "hashing", *(["unary"] if list_size(terms) <= _LONGEST_UNARY else [])]
    built = {name: METHODS[name](replace(terms, settings=METHODS[name].defaults(terms))) for name in names}
    least = min(method.noise for method in built.values())
    good = [name for name in names if built[name].noise <= _AS_GOOD * least]
    return min(good, key=lambda name: (name != "response", built[name].width))
