"""A collection: the small public file that clients and the server share."""

import hashlib
import json
import os
import tomllib
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictInt, ValidationError, field_validator, model_validator

from dither._internal.errors import InputError, require_format, suggest
from dither._internal.kinds.collect.trusted.methods import METHODS
from dither._internal.kinds.collect.trusted.methods.method import Method, Terms
from dither._internal.kinds.collect.trusted.values import as_text
from dither._internal.spec import Section, parse_amount, problems, show

FORMAT = 1
MAX_VALUES = 1_000_000
MAX_SHARED_CELLS = 65_536
_MAX_BYTES = 64_000_000
_UNBOUND = {"population", "reason", "sharing"}  # they change no report and no guarantee

PathLike = str | os.PathLike[str]
Text = Annotated[str, BeforeValidator(as_text)]
Count = Annotated[StrictInt, Field(ge=1, le=10**9)]
Bound = Annotated[Decimal, Field(ge=-(10**18), le=10**18)]

_HEADER = """\
# A Dither collection. Everything here is public, and every client gets a copy.
# Apart from population, reason and [sharing], any change makes it another collection,
# which clients' states and the server refuse to mix with this one.
"""


class SharingSpec(Section):
    """Who sends what about whom to whom, under which terms. The label quotes it."""

    sender: str | None = None
    information: str | None = None
    subjects: str | None = None
    recipients: str | None = None
    terms: str | None = None
    purpose: str | None = None
    region: str | None = None


class Collection(Section):
    format: Literal[1]
    name: str = Field(min_length=1, max_length=200)
    method: str
    epsilon: Decimal | None = Field(default=None, allow_inf_nan=True)
    reports: Count  # the most that one client ever sends
    per_day: Count | None = None
    remember: Annotated[StrictInt, Field(ge=1, le=1000)] | None = None  # values with a lasting answer
    trust: Literal["local", "shuffle", "two-aggregator"] = "local"
    min_batch: Count | None = None
    delta: Decimal | None = Field(default=None, allow_inf_nan=True)
    salt: str = Field(pattern="^[0-9a-f]{16,64}$")
    population: Count | None = None  # how many reports are expected, for the label's forecast of accuracy
    reason: str | None = None
    bounds: tuple[Bound, Bound] | None = None
    other: Text | None = None  # the listed value that all unlisted ones count as
    values: tuple[Text, ...] | None = Field(default=None, min_length=1, max_length=MAX_VALUES)
    settings: dict[str, Any] = Field(default_factory=dict)
    sharing: SharingSpec = SharingSpec()

    @classmethod
    def read(cls, path: PathLike) -> "Collection":
        file = Path(path).expanduser()
        try:
            with file.open("rb") as opened:
                raw = opened.read(_MAX_BYTES + 1)
            if len(raw) > _MAX_BYTES:
                raise InputError(f"{file} is over {_MAX_BYTES // 10**6} MB, too large for a collection.")
            content = tomllib.loads(raw.decode("utf-8-sig"), parse_float=Decimal)
        except OSError as error:
            raise InputError(
                f"Cannot read {file}: {error.strerror}. Name a file that `dither collect new` wrote."
            ) from None
        except UnicodeError:
            raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
        except (ValueError, ArithmeticError, RecursionError) as error:
            raise InputError(
                f"{file} is not valid TOML: {str(error)[:200]}. Correct that, or name a collection's file."
            ) from None
        if isinstance(version := content.get("format"), int):
            require_format(file, version, FORMAT)
        return cls._checked(content, f"{file} is not a valid collection:")

    @classmethod
    def _checked(cls, content: Mapping[str, Any], heading: str) -> "Collection":
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            found = [problem.removeprefix("project: ")[:300] for problem in problems(error)[:20]]
            raise InputError(("\n  " if found[1:] else " ").join([heading, *found])) from None

    def write(self, path: PathLike) -> None:
        """Never over a file, since reports already sent can be read only with the collection that made them."""
        target, created = Path(path).expanduser(), False
        try:
            with target.open("x", encoding="utf-8") as file:
                created = True
                file.write(self._toml())
        except FileExistsError:
            raise InputError(
                f"{path} exists, and reports made with it need it as it is. Choose another name."
            ) from None
        except OSError as error:
            if created:
                target.unlink(missing_ok=True)
            raise InputError(f"Cannot write {path}: {error.strerror}. Write somewhere else.") from None

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Checked anew. Pydantic's copy would keep the old noise and id under the new settings."""
        return self.model_validate(self.model_dump() | dict(update or {}))

    def __repr__(self) -> str:
        return (
            f"<Collection {self.name!r} ({self.id}): {self._method.title} at epsilon {show(self._method.once)} a "
            f"report, and {show(self._cap)} in all for a client that sends {self.reports:,}>"
        )

    __str__ = __repr__

    @field_validator("values")
    @classmethod
    def _distinct(cls, values: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if values and "" in values:
            raise ValueError("one is empty. Leave it out: a missing value counts as one that is not listed.")
        if values and len(set(values)) < len(values):
            raise ValueError(f"{Counter(values).most_common(1)[0][0][:60]!r} is listed twice. Keep one.")
        return values

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        kind = method_named(self.method)
        if unknown := sorted(self.settings.keys() - set(kind.settings)):
            advice = suggest(unknown[0], kind.settings) if kind.settings else "It has none."
            raise ValueError(f"{self.method} has no setting {unknown[0][:40]!r}. {advice}")
        if missing := [name for name in kind.settings if name not in self.settings]:
            raise ValueError(f"{self.method} needs the settings {', '.join(missing)}. Add them.")
        if any(type(value) not in (int, Decimal, str) for value in self.settings.values()):
            raise ValueError("each setting is a number or text.")
        if getattr(self, needless := "values" if kind.domain == "number" else "bounds"):
            raise ValueError(f"{self.method} takes no {needless}. Leave them out.")
        if self.bounds and not float(self.bounds[1]) - float(self.bounds[0]) > 1e-100:
            raise ValueError("the first bound must be below the second.")
        if self.other is not None and (kind.domain != "listed" or self.other not in (self.values or ())):
            raise ValueError("`other` names one of the values, for a method that has a list of them.")
        if self.remember and self.remember > self.reports:
            raise ValueError("remember is more than reports. Lower it, or let clients send more reports.")
        self._check_trust(self._method)
        return self

    def _check_trust(self, method: Method) -> None:
        if self.trust == "local":
            if self.min_batch is not None or self.delta is not None:
                raise ValueError("min_batch and delta go with a trust of shuffle or two-aggregator.")
            return
        if self.min_batch is None or self.min_batch < 2 or not self.delta:
            raise ValueError(f"{self.trust} needs a min_batch of 2 or more, and a delta above 0.")
        parse_amount("delta", self.delta)
        if self.remember:
            raise ValueError(
                "reports made from a remembered answer can be linked from batch to batch, so a crowd does not "
                "hide them. Leave out remember, or trust nobody with local."
            )
        if self.trust == "two-aggregator" and method.cells > MAX_SHARED_CELLS:
            raise ValueError(
                f"a share would hold {method.cells:,} numbers, and the limit is {MAX_SHARED_CELLS:,}. "
                "Use fewer values, hashes or buckets, or shuffle instead."
            )

    @cached_property
    def _method(self) -> Method:
        epsilon = None if self.epsilon is None else parse_amount("epsilon", self.epsilon)
        bounds = self.bounds and (float(self.bounds[0]), float(self.bounds[1]))
        terms = Terms(epsilon, self.values or (), self.other, bounds, self.salt, self.settings)
        return METHODS[self.method](terms)

    def _loss(self, reports: int, answers: int) -> Fraction:
        """What a client has lost with nobody trusted, after so many reports from so many remembered answers.

        Fresh reports are independent, so their epsilons add. Reports from one answer are not, and can together
        reveal more than that sum, but never more than the answer does.
        """
        if self.remember and reports > 1:
            return answers * self._method.forever
        return reports * self._method.once

    @property
    def _cap(self) -> Fraction:
        """The most that a client can ever lose, with nobody trusted."""
        return self._loss(self.reports, self.remember or 0)

    @cached_property
    def _digest(self) -> str:
        """SHA-256 of all that bears on reports or on the guarantee, however the file is laid out."""
        stated = self.model_dump(exclude=_UNBOUND, exclude_none=True)
        stated |= {f"settings.{name}": value for name, value in stated.pop("settings").items()}
        digest = hashlib.sha256()
        for name, given in sorted(stated.items()):
            for item in given if isinstance(given, tuple) else [given]:
                text = item if isinstance(item, str) else _plain(item)
                digest.update(f"{name}={len(text.encode())}:{text}\n".encode())
        return digest.hexdigest()

    @property
    def id(self) -> str:
        """What each report names its collection by."""
        return self._digest[:16]

    def _toml(self) -> str:
        stated = self.model_dump(exclude_none=True)
        settings, sharing = stated.pop("settings"), stated.pop("sharing")
        sections = {"": stated, "\n[settings]\n": settings, "\n[sharing]\n": sharing}
        return _HEADER + "".join(
            heading + "".join(f"{name} = {_written(value)}\n" for name, value in pairs.items())
            for heading, pairs in sections.items()
            if pairs
        )


def method_named(name: str) -> type[Method]:
    if name not in METHODS:
        raise ValueError(f"there is no method {name[:40]!r}. {suggest(name, METHODS)}")
    return METHODS[name]


def _plain(number: int | Decimal) -> str:
    """Without an exponent or needless zeros."""
    text = f"{Decimal(number):f}" if number and abs(Decimal(number)) > Decimal("1e-200") else "0"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def _written(value: Any) -> str:
    """As TOML, which spells text as JSON does. A million values would take tomlkit minutes."""
    if isinstance(value, tuple):
        items = list(map(_written, value))
        return f"[{', '.join(items)}]" if len(items) < 8 else "[\n    " + ",\n    ".join(items) + ",\n]"
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return _plain(value)
