"""The public settings of a simulation: the browsers' limits, and the queries whose reports are added up."""

import json
import tomllib
from fractions import Fraction
from pathlib import Path
from typing import Self

from pydantic import Field, ValidationError, model_validator

from dither._internal.errors import InputError
from dither._internal.files.read import text_lines
from dither._internal.kinds.attribution.browser.options import (
    MAX_EPSILON,
    Limits,
    Positive,
    Rejected,
    Values,
    noise_scale,
)
from dither._internal.spec import problems

MAX_QUERIES = 1000
MAX_CELLS = 1_000_000
_MAX_BYTES = 1_000_000

Batch = tuple[str, int, float, int]
"""What the reports that are added together have in common: site, histogram size, epsilon and largest value."""


class Query(Values):
    name: str | None = Field(default=None, min_length=1, max_length=200)
    site: str
    histogram_size: Positive
    epsilon: float = Field(default=1, ge=1e-6, le=MAX_EPSILON)
    max_value: Positive = 1

    @property
    def title(self) -> str:
        return self.name or self.site

    @property
    def batch(self) -> Batch:
        return self.site, self.histogram_size, self.epsilon, self.max_value

    @property
    def scale(self) -> Fraction:
        return noise_scale(self.epsilon, self.max_value)


class Settings(Limits):
    queries: tuple[Query, ...] = Field(min_length=1, max_length=MAX_QUERIES)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for query in self.queries:
            try:
                site = self.site(query.site)
            except Rejected:
                raise ValueError(
                    f"{query.site[:80]!r} is not a site. Write one such as shop.example"
                ) from None
            if site != query.site:
                raise ValueError(
                    f"browsers know {query.site!r} as {site!r}. Write that, or list its suffix in publicSuffixes"
                )
            if query.histogram_size > self.max_histogram_size:
                raise ValueError(f"the histogramSize of {query.title!r} is above maxHistogramSize")
        if len({query.batch for query in self.queries}) < len(self.queries):
            raise ValueError(
                "two queries would add up the same reports, and a report is used once. Remove one"
            )
        if len({query.title for query in self.queries}) < len(self.queries):
            raise ValueError("two queries have the same name or site. Give each a name of its own")
        if sum(query.histogram_size for query in self.queries) > MAX_CELLS:
            raise ValueError(f"the histograms have over {MAX_CELLS:,} cells, which is the limit")
        return self


def read_settings(path: Path) -> Settings:
    """From TOML, or from JSON if the file's name says so."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(
                f"{path.name} has over {_MAX_BYTES:,} bytes, the limit for settings. Is it the log?"
            )
        text = "".join(text_lines.lines(path, text_lines.detect_encoding(path)))
        written = json.loads(text) if path.suffix.lower() == ".json" else tomllib.loads(text)
        if isinstance(written, dict):
            written.pop("$comment", None)
        return Settings.model_validate(written)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except ValidationError as error:
        raise InputError(f"In {path.name}: {'; '.join(problems(error)[:5])}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"Cannot read the settings in {path.name}: {error}. Write them as TOML or JSON."
        ) from None
