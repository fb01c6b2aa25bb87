"""Reading the small TOML and YAML files that describe deployments and policies."""

import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, PlainSerializer, PlainValidator, ValidationError

from dither._internal.advice.spans import Span
from dither._internal.errors import InputError, suggest
from dither._internal.spec import parse_amount

YAML_SUFFIXES = (".yaml", ".yml")
SUFFIXES = (".toml", *YAML_SUFFIXES)
_MAX_BYTES = 200_000
_MAX_DEPTH = 20

Model = TypeVar("Model", bound=BaseModel)


def _parsed(parse: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A parser's refusal as one of the problems that `validated` lists together."""

    def validate(value: Any) -> Any:
        try:
            return parse(value)
        except InputError as error:
            raise ValueError(error) from None

    return validate


def _amount(name: str) -> BeforeValidator:
    return BeforeValidator(_parsed(lambda value: float(parse_amount(name, value))))


Epsilon = Annotated[float, _amount("epsilon")]
Rho = Annotated[float, _amount("rho")]
Delta = Annotated[float, _amount("delta")]
Duration = Annotated[Span, PlainValidator(_parsed(lambda text: Span.parse(str(text)))), PlainSerializer(str)]


def keyword(value: Any) -> Any:
    """For a field that takes one of a few words, in any letter case."""
    return value.strip().lower() if isinstance(value, str) else value


class _Loader(yaml.BaseLoader):
    """Leaves every scalar as text for the model to read, so that `no` is no boolean and `1:30` no number."""

    def construct_scalar(self, node: Any) -> Any:
        return None if node.style is None and node.value in ("", "~", "null") else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            keys = [key.value for key, _ in node.value]
            raise yaml.YAMLError(f"{max(mapping, key=keys.count)!r} is given twice")
        return {key: value for key, value in mapping.items() if value is not None}


def _yaml(text: str) -> Any:
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if isinstance(event, yaml.AliasEvent):
            raise yaml.YAMLError("aliases (*name) are not read, so write the value out")
        if depth > _MAX_DEPTH:
            raise RecursionError
    return yaml.load(text, _Loader)


def read_document(path: Path) -> dict[str, Any]:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    if suffix not in SUFFIXES:
        raise InputError(f"Cannot tell what format {path.name} has. End it in {' or '.join(SUFFIXES)}.")
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is over {_MAX_BYTES // 1000} kB, the most that is read. Shorten it.")
        text = path.read_text(encoding="utf-8-sig")
        content = tomllib.loads(text) if suffix == ".toml" else _yaml(text)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply. Flatten it.") from None
    except (ValueError, yaml.YAMLError) as error:
        kind, problem = "TOML" if suffix == ".toml" else "YAML", " ".join(str(error).split())
        problem = problem.replace('in "<unicode string>", ', "at ")[:300]
        raise InputError(f"{path} is not valid {kind}: {problem}. Correct that.") from None
    if not isinstance(content, dict) or not content:
        raise InputError(f"{path} holds no settings. It should have one key and value on each line.")
    return content


def validated(model: type[Model], content: Mapping[str, Any], heading: str, flags: bool = False) -> Model:
    """The model, or one error that lists every problem under its key, or under its option if `flags`."""
    try:
        return model.model_validate(content)
    except ValidationError as error:
        problems = []
        for item in error.errors()[:20]:
            key, problem = ".".join(map(str, item["loc"]))[:80], item["msg"].removeprefix("Value error, ")
            if item["type"] == "extra_forbidden":
                problem = "no such key. " + suggest(key, model.model_fields) * (len(item["loc"]) == 1)
            elif item["type"] not in ("value_error", "missing"):
                problem += f", not {str(item['input'])[:40]!r}."
            key = f"--{key.replace('_', '-')}" if flags and key else key
            problems.append(f"{key}: {problem}".strip() if key else problem)
        raise InputError(("\n  " if len(problems) > 1 else " ").join([heading, *problems]).strip()) from None
