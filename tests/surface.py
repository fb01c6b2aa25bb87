"""The public surface, a line for each promise. `python tests/surface.py` adds what is new to fixtures/surface.txt."""

import dataclasses
import inspect
from importlib import import_module
from pathlib import Path

import pydantic
import typer
from fastapi import FastAPI

import dither
from dither._internal.advice.explanation import Explanation
from dither._internal.advice.forecast import Forecast, Step
from dither._internal.advice.review import Review
from dither._internal.advice.tradeoff import TradeOff
from dither._internal.cli import app
from dither._internal.core.release import Options, Tables
from dither._internal.kinds.trajectory.columns import Roles
from dither._internal.project import evaluation, planners, streams
from dither._internal.remote.client import RemotePlan, RemoteProject
from dither._internal.server.routes import api
from dither._internal.spec import ProjectSpec

SNAPSHOT = Path(__file__).parent / "fixtures" / "surface.txt"
MODULES = ["dither", "dither.client", "dither.collect", "dither.learn"]
RETURNED = {  # classes that are met as results, and are not imported by name
    "dither.check()": Review,
    "dither.connect()": RemoteProject,
    "dither.connect().query()": RemotePlan,
    "dither.explain()": Explanation,
    "dither.sample()": Tables,
    "Project.forecast()": Forecast,
    "Project.run()[]": Step,
    "Project.stream()": streams.Stream,
    "Project.stream().add()": streams.Step,
    "Project.tradeoff()": TradeOff,
}


def commands(command=None, path="dither"):
    """Every command and group, with the words that call it."""
    command = command or typer.main.get_command(app)
    yield path, command
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{path} {name}")


def _parameters(path, function, bound):
    for place, each in enumerate(list(inspect.signature(function).parameters.values())[bound:]):
        default = getattr(each.default, "__name__", repr(each.default))
        named = str(each.replace(annotation=each.empty, default=each.empty))
        position = f" at {place}" if each.kind is each.POSITIONAL_OR_KEYWORD else ""
        yield f"{path}({named}{'' if each.default is each.empty else '=' + default}){position}"


def _members(path, cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("dither")]
    names = {name for base in own for name in (*vars(base), *vars(base).get("__annotations__", ()))}
    for name in names:
        if not name.startswith(("_", "model_", "set_")):  # the last two are from Pydantic and scikit-learn
            yield f"{path}.{name}"
            if inspect.isroutine(member := getattr(cls, name, None)):
                yield from _parameters(f"{path}.{name}", member, bound=int(inspect.isfunction(member)))


def _python():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            yield (path := f"{module.__name__}.{name}")
            value = getattr(module, name)
            if not inspect.isclass(value):
                yield from _parameters(path, value, bound=0)
            elif issubclass(value, Exception):
                yield f"{path} is a {value.__base__.__name__}"
            else:
                yield from _members(path, value)
                made_by_users = module is not dither and not dataclasses.is_dataclass(value)
                if made_by_users and not issubclass(value, pydantic.BaseModel):
                    yield from _parameters(path, value, bound=0)
    for path, cls in RETURNED.items():
        yield from _members(path, cls)
    for kind, (folder, name) in planners.SYNTHETIC.items():
        options = getattr(import_module(f"dither._internal.kinds.{folder}.request"), name)
        common = [f"({field.name}=" for field in dataclasses.fields(Options)]
        for line in _parameters(f"dither.Project.synth[{kind}]", options, bound=1):
            yield from [] if any(start in line for start in common) else [line]
        scorer, bound = (Roles, 0) if kind == "trajectory" else (evaluation._SCORERS[kind], 4)
        yield from _parameters(f"dither.Project.evaluate[{kind}]", scorer, bound)


def _command_line():
    for path, command in commands():
        yield path
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        yield from (
            f"{path} argument {place}{' (required)' * each.required}" for place, each in enumerate(arguments)
        )
        for option in command.params:
            if option not in arguments:
                flags = (*option.opts, *option.secondary_opts)
                yield from (f"{path} {flag}{' (required)' * option.required}" for flag in flags)


def _fields(schemas):
    return (f"{name}.{field}" for name, schema in schemas.items() for field in schema.get("properties", ()))


def _http():
    service = FastAPI()
    service.include_router(api)
    document = service.openapi()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield f"{method.upper()} {path}"
            yield from (f"{method.upper()} {path} {each['name']}" for each in operation.get("parameters", ()))
    yield from _fields(document["components"]["schemas"])


def _project_file():
    schema = ProjectSpec.model_json_schema()
    return _fields({"ProjectSpec": schema, **schema["$defs"]})


def surface():
    parts = {"python": _python(), "command": _command_line(), "http": _http(), "dither.toml": _project_file()}
    return {f"{part}: {line}" for part, lines in parts.items() for line in lines}


def snapshot():
    return set(SNAPSHOT.read_text(encoding="utf-8").splitlines())


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(sorted(snapshot() | surface())) + "\n", encoding="utf-8")
