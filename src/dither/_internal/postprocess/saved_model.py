"""A fitted model as a file, from which more synthetic data can be drawn for free.

It holds only noised or public values, and is JSON: reading one runs no code.
"""

import json
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, ValidationError

from dither._internal.core.release import Labelled
from dither._internal.errors import InputError, require_format

FORMAT = 1
_MAX_BYTES = 200_000_000


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(what)


def fits_64_bits(number: int) -> bool:
    return -(2**63) <= number < 2**63


def _array(values: Any, kinds: str, dtype: type) -> NDArray[Any]:
    array = np.asarray(values)
    require(array.ndim and (array.dtype.kind in kinds or not array.size), "a list of numbers is malformed")
    require((np.abs(array) < 1e100).all(), "a number is out of range")
    return array.astype(dtype)


_AS_LIST = PlainSerializer(lambda array: array.tolist())
Wholes = Annotated[NDArray[np.int64], PlainValidator(lambda values: _array(values, "i", np.int64)), _AS_LIST]
Reals = Annotated[NDArray[np.float64], PlainValidator(lambda values: _array(values, "if", float)), _AS_LIST]


class Saved(Stored):
    format: Literal[1] = 1
    seed: int = Field(ge=0)  # for drawing only; it has nothing to do with the noise
    labelled: list[Labelled] = Field(default=[], exclude=True)  # added from the label, when it is saved

    @classmethod
    def of(cls, content: Any, source: str) -> Self:
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise _not_a_model(source, error.errors()[0]["msg"]) from None

    @classmethod
    def parse(cls, text: str | bytes, source: str) -> Self:
        return cls.of(_content(text, source), source)

    def generator(self, seed: int | None) -> np.random.Generator:
        return np.random.default_rng(self.seed if seed is None else seed)


def new_seed(generator: np.random.Generator) -> int:
    """For a `Saved`. Any reader of JSON holds it exactly."""
    return int(generator.integers(2**53))


def read_model(path: str | PathLike[str]) -> dict[str, Any]:
    """The content of a model's file, for `Saved.of`."""
    try:
        if Path(path).stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is larger than any model that Dither saves.")
        return _content(Path(path).read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _content(text: str | bytes, source: str) -> dict[str, Any]:
    try:
        content = json.loads(text)
        json.dumps(content, ensure_ascii=False).encode()  # fails on escapes that are not text
    except (ValueError, RecursionError):
        raise _not_a_model(source, "it is not JSON") from None
    if not isinstance(content, dict):
        raise _not_a_model(source, "it is not a JSON object")
    if isinstance(version := content.get("format"), int):
        require_format(source, version, FORMAT)
    return content


def _not_a_model(source: str, reason: str) -> InputError:
    return InputError(f"{source} is not a model that Dither saved ({reason}). Save it again.")
